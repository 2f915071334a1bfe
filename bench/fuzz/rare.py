"""How long `fuzz` and `run` take to find each rare bug, on one core and from an empty corpus."""

import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SEEDS = range(1, 6)
FUZZ_SECONDS = 60
LEAST_RATIO = 10


def twinstep(build: str, *words: str) -> tuple[list[str], bool, float]:
    """The targets, whether there was a finding, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        flags = [
            "--module",
            f"{build}/modules/planted.so",
            "--corpus",
            folder,
            "--json",
            str(report),
        ]
        subprocess.run([f"{build}/bin/twinstep", *words, *flags], stdout=subprocess.DEVNULL)
        result = json.loads(report.read_text())
    names = [target["name"] for target in result["targets"]]
    return names, bool(result.get("findings")), result.get("seconds", 0)


def main(build: str, run_seconds: int = 60) -> int:
    def search(verb: str, target: str, limit: int) -> list[float]:
        def once(seed: int) -> float:
            flags = [
                f"--seed={seed}",
                f"--for={limit}",
                "--jobs=1",
                "--fail-fast",
                "--device=emulator",
            ]
            _, found, seconds = twinstep(build, verb, target, *flags)
            return min(seconds, limit) if found else limit

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(once, SEEDS))

    ratios = []
    slowest = 0.0
    print(f"seconds on the seeds 1 to 5; a run that finds nothing counts as {run_seconds} s")
    for target in twinstep(build, "list", "rare/*")[0]:
        fuzzed, ran = search("fuzz", target, FUZZ_SECONDS), search("run", target, run_seconds)
        slowest = max(slowest, *fuzzed)
        ratios.append(statistics.median(ran) / statistics.median(fuzzed))
        times = [" ".join(f"{seconds:5.1f}" for seconds in each) for each in (fuzzed, ran)]
        print(f"{target:30} fuzz {times[0]}   run {times[1]}   {ratios[-1]:.0f} times", flush=True)
    print(f"slowest fuzz: {slowest:.1f} s; median of the ratios: {statistics.median(ratios):.0f}")
    return 0 if slowest < FUZZ_SECONDS and statistics.median(ratios) >= LEAST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
