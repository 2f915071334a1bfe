"""Runs clang-tidy once on each C++ file named on standard input, on all cores."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands_for(files: list[Path], build: Path) -> list[dict[str, str]]:
    """One command for each file. clang-tidy would run all of them, and some files have three."""
    known: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        known.setdefault(Path(entry["file"]).resolve(), entry)
    missing = [str(file) for file in files if file not in known]
    if missing:
        sys.exit(f"no CMake target compiles these, so they cannot be linted: {', '.join(missing)}")
    return [known[file] for file in files]


def main(clang_tidy: str, build: Path) -> int:
    files = [Path(line).resolve() for line in sys.stdin.read().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(commands_for(files, build)))

        def is_clean(file: Path) -> bool:
            # The compiler's own warnings are the build's business, and the flags are GCC's.
            command = [clang_tidy, "-p", folder, "--quiet", "--extra-arg=-w", str(file)]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = sum(pool.map(is_clean, files))
    print(f"clang-tidy: {clean} of {len(files)} files are clean")
    return 0 if clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
