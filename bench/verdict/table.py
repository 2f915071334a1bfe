"""Runs bench_verdict on every correct target, and prints the bugs caught and the false alarms."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RULES = ["twinstep", "allclose", "assert_close", "FlashAttention's rule"]


def main(build: Path, cases: int) -> None:
    module = build / "modules" / "planted.so"
    listing = subprocess.check_output(
        [build / "bin" / "twinstep", "list", "correct/*", "mlp", "--module", module, "--json", "-"],
        text=True,
    )
    names = [target["name"] for target in json.loads(listing[listing.index("\n{") :])["targets"]]

    def measure(name: str) -> list[int]:
        line = subprocess.check_output([build / "bin" / "bench_verdict", module, str(cases), name])
        return [int(word) for word in line.split()[1:]]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows = dict(zip(names, pool.map(measure, names), strict=True))
    judged, bugs = (sum(row[column] for row in rows.values()) for column in (0, 1))
    print(f"{bugs} planted bugs; {len(rows)} correct targets, on {judged:,} cases in all\n")
    print("| Rule | Bugs caught | Correct targets that it fails | Cases with a false alarm |")
    print("|---|---|---|---|")
    misses = []
    for index, rule in enumerate(RULES):
        missed = [name.split("/")[-1] for name, row in rows.items() if row[1] > row[2 + 2 * index]]
        alarms = [row[3 + 2 * index] for row in rows.values()]
        failed = f"{sum(count > 0 for count in alarms)} of {len(rows)}"
        share = f"{sum(alarms):,} ({sum(alarms) / judged:.1%})"
        print(f"| {rule} | {bugs - len(missed)} of {bugs} | {failed} | {share} |")
        misses.append(f"{rule} misses: {', '.join(missed) or 'none'}")
    print("", *misses, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
