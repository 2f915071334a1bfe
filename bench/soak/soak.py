"""Many cases on correct targets, where any finding is a false alarm or a bug of our own.

A shard is one run of one target in one dtype. Its report is kept, so a soak that is stopped goes on
where it was. A finished soak replays every finding that any soak in its folder has stored.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

CASES_PER_SHARD = 2000
TARGETS = ["mlp", "correct/*", "linear_probe_fused", "bigram_flat"]
MODULES = ["planted", "linear_probe", "flat_buffer"]
COUNTS = ["cases", "failed", "errors", "inconclusive", "skipped"]


class Soak:
    def __init__(self, build: Path, folder: Path) -> None:
        self.build, self.folder = build, folder
        folder.mkdir(parents=True, exist_ok=True)

    def twinstep(self, report: Path, *words: str) -> dict[str, Any]:
        modules = [f"--module={self.build}/modules/{name}.so" for name in MODULES]
        command = [f"{self.build}/bin/twinstep", *words, *modules, "--json", str(report)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode in (2, 130) or not report.exists():
            report.unlink(missing_ok=True)
            sys.exit(result.stderr or "interrupted")
        if result.returncode in (1, 3):
            print(result.stdout, flush=True)
        document: dict[str, Any] = json.loads(report.read_text())
        return document

    def pairs(self) -> list[tuple[str, str]]:
        listed = self.twinstep(self.folder / "list.json", "list", *TARGETS)["targets"]
        return [(each["name"], dtype) for each in listed for dtype in each["contract"]["dtypes"]]

    def shard(self, target: str, dtype: str, seed: int) -> dict[str, Any]:
        report = self.folder / "shards" / f"{target.replace('/', '-')}-{dtype}-{seed}.json"
        flags = f"--dtype {dtype} --seed {seed} --cases {CASES_PER_SHARD} --jobs 1".split()
        if not report.exists():
            self.twinstep(report, "run", target, *flags, f"--corpus={self.folder}")
        counts: dict[str, Any] = json.loads(report.read_text())["targets"][0]
        return counts


def print_table(results: list[dict[str, Any]]) -> Counter[str]:
    groups: dict[str, Counter[str]] = {}
    for result in results:
        for name in (result["name"], "all"):
            groups.setdefault(name, Counter()).update({key: result[key] for key in COUNTS})
    print(
        f"{'target':<42}{'cases':>10}{'failed':>8}{'errors':>8}{'inconclusive':>14}{'skipped':>9}"
    )
    for name, counts in sorted(groups.items(), key=lambda entry: (entry[0] == "all", entry[0])):
        shares = "{:>14.1%}{:>9.1%}".format(*(counts[key] / counts["cases"] for key in COUNTS[3:]))
        print(f"{name:<42}{counts['cases']:>10,}{counts['failed']:>8}{counts['errors']:>8}{shares}")
    return groups["all"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--cases", type=int, default=1_000_000, help="at least this many in all")
    parser.add_argument("--first-seed", type=int, default=1, help="another gives fresh cases")
    parser.add_argument("--folder", type=Path, help="for reports and findings (BUILD/soak)")
    options = parser.parse_args()
    soak = Soak(options.build, options.folder or options.build / "soak")

    # Each round has a seed of its own, and one shard for each target and dtype.
    pairs = soak.pairs()
    rounds = -(-options.cases // (CASES_PER_SHARD * len(pairs)))
    shards = [(*pair, options.first_seed + index) for index in range(rounds) for pair in pairs]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        total = print_table(list(pool.map(lambda shard: soak.shard(*shard), shards)))

    standing = 0
    if (soak.folder / "findings").exists():
        replayed = soak.twinstep(
            soak.folder / "replay.json", "replay", str(soak.folder / "findings")
        )
        standing = len(replayed["findings"])
        stored = sum(each["cases"] for each in replayed["targets"])
        print(f"{standing} of {stored} stored findings still fail")
    return 1 if standing or total["errors"] else 0


if __name__ == "__main__":
    sys.exit(main())
