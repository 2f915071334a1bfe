"""How soon a default run finds each planted bug, on several seeds."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SEEDS = range(1, 6)


def twinstep(build: Path, *words: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--module", f"{build}/modules/planted.so", "--json", "report.json"]
        subprocess.run(
            [f"{build}/bin/twinstep", *words, *flags], cwd=folder, stdout=subprocess.DEVNULL
        )
        return json.loads((Path(folder) / "report.json").read_text())


def main(build: Path) -> int:
    print(f"{'bug':<40}{'found':>6}{'most cases':>12}{'most seconds':>14}  kinds")
    missed = 0
    for name in sorted(each["name"] for each in twinstep(build, "list", "planted/*")["targets"]):
        reports = [twinstep(build, "run", name, "--fail-fast", f"--seed={seed}") for seed in SEEDS]
        kinds = [report["findings"][0]["kind"] for report in reports if report["findings"]]
        cases = max(report["targets"][0]["cases"] for report in reports)
        seconds = max(report["seconds"] for report in reports)
        figures = f"{len(kinds):>6}{cases:>12}{seconds:>14.1f}"
        print(f"{name:<40}{figures}  {', '.join(sorted(set(kinds)))}", flush=True)
        missed += len(SEEDS) - len(kinds)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
