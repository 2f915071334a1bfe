"""The verbs that run whole programs: exec and doctor."""

import shutil

from driver import BUILD, FIXTURES, ProgramTest, marked_line

PROGRAM = FIXTURES / "program"


class ExecTest(ProgramTest):
    def test_a_clean_program_keeps_its_output_and_exit_code(self):
        result = self.twinstep("exec", "--", PROGRAM, 7, "--seed", "its own", code=7)
        self.assertEqual(result.stdout, "last 31 on sm_80\n")
        self.assertIn("3 kernels launched; it exited with 7\nno findings (emulator", result.stderr)
        self.assertIn(
            "sm_90", self.twinstep("exec", "--gpu-model", "h100", "--", PROGRAM, 0, code=0).stdout
        )

    def test_a_fault_is_a_finding_with_its_line(self):
        (finding,) = self.report("exec", "--", PROGRAM, "overrun", code=1)["findings"]
        self.assertEqual(finding["kind"], "out-of-bounds")
        self.assertEqual(finding["locations"], [marked_line("program.cu", "fill")])

    def test_a_program_behind_a_script_is_checked_too(self):
        self.twinstep("exec", "--", "sh", "-c", '"$0" race; true', PROGRAM, code=1)

    def test_known_findings_and_narrower_checks_let_a_race_pass(self):
        self.twinstep("exec", "--", PROGRAM, "race", code=1)
        self.twinstep("exec", "--checks", "bounds", "--", PROGRAM, "race", code=0)
        result = self.twinstep("exec", "--kernels", "fil?", "--", PROGRAM, "race", code=0)
        self.assertIn("1 outside --kernels fil? had bounds checks only", result.stderr)
        (self.folder / "known.txt").write_text("race collide # any winner will do\n")
        report = self.report("exec", "--known", "known.txt", "--", PROGRAM, "race", code=0)
        self.assertGreater(report["known"][0]["count"], 0)

    def test_the_launch_limit_says_what_went_unchecked(self):
        result = self.twinstep("exec", "--max-launches", 3, "--", PROGRAM, "race", code=0)
        self.assertIn(
            "stopped it before collide, and all from there on went unchecked", result.stderr
        )

    def test_a_timeout_ends_a_kernel_that_never_finishes(self):
        (finding,) = self.report("exec", "--timeout", "2s", "--", PROGRAM, "spin", code=1)[
            "findings"
        ]
        self.assertEqual(finding["kind"], "hang")

    def test_programs_that_cannot_be_checked_are_named(self):
        self.refused("exec", "--", "./absent", saying=["cannot run ./absent"])
        self.refused("exec", "--", FIXTURES / "static_runtime.so", saying=["-cudart shared"])
        self.assertIn("nothing was checked", self.twinstep("exec", "--", "true", code=0).stderr)

    def test_doctor_passes_in_a_moved_copy_and_fails_when_a_part_is_missing(self):
        shutil.copytree(BUILD / "lib" / "twinstep", self.folder / "lib" / "twinstep")
        (self.folder / "bin").mkdir()
        program = shutil.copy(BUILD / "bin" / "twinstep", self.folder / "bin")
        output = self.twinstep("doctor", code=0, program=program).stdout
        self.assertRegex(
            output, r"ok +emulator +the 22 bundled targets pass .*\nok +exec .*\nskipped gpu"
        )
        (self.folder / "lib" / "twinstep" / "twinstep_probe").unlink()
        self.assertRegex(
            self.twinstep("doctor", code=3, program=program).stdout, "FAILED .*probe is missing"
        )
