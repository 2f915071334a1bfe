"""Each planted bug is found, shrunk to its smallest sizes, stored and replayed."""

import re
import shlex
import subprocess
from pathlib import Path

from driver import BUILD, PLANTED, SOURCE, TWINSTEP, ProgramTest

SMALLEST = {
    "always_four_elements": ("out-of-bounds", {"R": 1, "N": 1}),
    "bias_correction_late": ("mismatch", {"N": 1}),
    "gradient_overwritten": ("mismatch", {"B": 1, "In": 1, "Out": 1}),
    "groups_rounded_down": ("mismatch", {"R": 1, "N": 33}),
    "maximum_starts_at_zero": ("mismatch", {"R": 1, "N": 1}),
    "mean_counts_ignored_rows": ("mismatch", {"B": 2, "C": 2}),
    "tail_rows_read": ("out-of-bounds", {"R": 1, "N": 1}),
}


class PlantedTest(ProgramTest):
    def test_every_planted_bug_is_listed_here(self):
        listed = self.report("list", "planted/*", "--module", PLANTED, code=0)["targets"]
        self.assertCountEqual(
            [target["name"] for target in listed], [f"planted/{name}" for name in SMALLEST]
        )

    def test_each_shrinks_to_its_smallest_sizes_on_any_seed(self):
        for seed in (1, 2, 3):
            report = self.report("run", "planted/*", "--module", PLANTED, "--seed", seed, code=1)
            found = sorted(
                (f["target"], f["kind"], sorted(f["dims"].items())) for f in report["findings"]
            )
            expected = [
                (f"planted/{name}", kind, sorted({**dims, "steps": 1}.items()))
                for name, (kind, dims) in SMALLEST.items()
            ]
            self.assertEqual(found, expected, f"seed {seed}")

    def test_each_report_is_as_pinned_and_its_replay_command_works(self):
        for name in SMALLEST:
            with self.subTest(name):
                report = self.check(PLANTED, f"planted/{name}", "--fail-fast", code=1, cases=200)
                printed = report["text"].replace(str(BUILD), "build").replace(f"{SOURCE}/", "")
                printed = re.sub(r"-[0-9a-f]{8}\.h5", "-HASH.h5", printed.split("\n\n")[0])
                pinned = Path(__file__).parent / "reports" / f"{name}.txt"
                self.assertEqual(printed + "\n", pinned.read_text())

                program, *replay = shlex.split(report["findings"][0]["replay"])
                self.assertEqual(program, str(TWINSTEP))
                self.twinstep(*replay, code=1)
                passed = self.report(*replay, "--target", f"correct/{name}", code=0)
                self.assertEqual(passed["targets"][0]["passed"], 1)

    def test_the_corrected_kernels_pass(self):
        for target in self.check(PLANTED, "correct/*", code=0, cases=200)["targets"]:
            self.assertGreaterEqual(target["passed"], 190, target)

    def test_the_documented_nvcc_command_builds_a_working_module(self):
        page = (SOURCE / "docs" / "targets.md").read_text()
        commands = re.search(r"```sh\n(nvcc .*?)```", page, re.DOTALL).group(1)
        commands = commands.replace("$TWINSTEP/build", str(BUILD)).replace("$TWINSTEP", str(SOURCE))
        (self.folder / "step.cu").write_text((SOURCE / "examples" / "linear_probe.cu").read_text())
        script = commands.replace("nvcc", '"${CUDACXX:-nvcc}"').replace(
            " run ", " run --seed 1 --cases 20 "
        )
        result = subprocess.run(
            ["bash", "-ec", script], cwd=self.folder, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("linear_probe_fused: 20 cases", result.stdout)
