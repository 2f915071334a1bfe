"""Composed targets as they run: plain forms, kernels at fault, and intermediates."""

import os
from unittest import mock

from driver import BUILD, COMPOSITIONS, EDITED_KERNELS, ProgramTest, marked_line
from edits.kernels import BUGS


class BundledTest(ProgramTest):
    def test_the_steps_and_their_unfused_forms_pass(self):
        targets = ["gpt2", "llama", "unfused/gpt2", "unfused/llama"]
        report = self.report("run", *targets, "--cases", 8, "--seed", 1, "--set", "L=1", code=0)
        self.assertGreater(sum(target["passed"] for target in report["targets"]), 28)
        self.assertRegex(report["text"], r"\n  \*\.grad +\d")

    def test_three_tiles_of_attention_pass_in_both_widths(self):
        for width, dtype in ((32, "fp32"), (64, "bf16")):
            flags = ["--set", "T=150", "--set", f"D={width}", "--dtype", dtype, "--seed", 1]
            self.twinstep("run", "kernel/attention*", "--cases", 3, *flags, code=0)

    def test_every_kernel_passes_by_itself(self):
        report = self.report("run", "kernel/*", "--cases", 30, "--seed", 1, code=0)
        self.assertEqual(len(report["targets"]), 19)

    def test_the_example_passes(self):
        self.twinstep(
            "run",
            "--module",
            BUILD / "modules" / "composed.so",
            "--cases",
            100,
            "--seed",
            1,
            code=0,
        )


class PlainFormsTest(ProgramTest):
    def test_every_op_runs_on_the_device_in_both_directions(self):
        report = self.check(COMPOSITIONS, "unfused/plain_forms", code=0, cases=1000)
        self.assertGreater(report["targets"][0]["passed"], 950)

    def test_views_and_dropout_run_as_they_are_captured(self):
        for target in ("in_place_through_views", "plain_dropout"):
            self.assertEqual(self.check(COMPOSITIONS, target, code=0)["targets"][0]["passed"], 20)

    def test_misuse_is_refused_with_its_line(self):
        for name, message in {
            "address": "put this code in a TWINSTEP_KERNEL",
            "shape": "kernel/twice: 'y' is [",
            "stale": "keep a copy with store()",
        }.items():
            self.refused(
                "run",
                f"misuse/{name}",
                "--module",
                COMPOSITIONS,
                saying=[message, "(compositions.cu:"],
            )


class CulpritTest(ProgramTest):
    def test_a_bug_in_any_kernel_of_a_deep_bf16_step_is_put_down_to_that_kernel(self):
        pins = [word for pin in ("L=4", "H=1", "D=32", "F=8") for word in ("--set", pin)]
        trusted = self.report("verify", "gpt2", *pins, code=0)["verifications"][0]["kernels"]
        for kernel in trusted:
            name = kernel.partition("/")[2]
            with self.subTest(name), mock.patch.dict(os.environ, PLANTED_KERNEL=name):
                self.assertIn(name, BUGS)
                flags = [*pins, "--dtype", "bf16", "--fail-fast"]
                finding = self.only_finding(EDITED_KERNELS, "gpt2", *flags)
                self.assertEqual(finding["culprit"], kernel)
                self.assertRegex(finding["called_at"], r"(step|update)\.cpp:\d+$")
                alone = self.report(
                    "replay", finding["reproducer"], "--module", EDITED_KERNELS, code=1
                )
                self.assertEqual(alone["targets"][0]["name"], kernel)
                self.twinstep("replay", finding["reproducer"], code=0)
        self.assertEqual(len(trusted), 13)

    def test_a_fault_on_the_device_names_its_kernel_and_the_call(self):
        finding = self.only_finding(COMPOSITIONS, "calls_overruns")
        self.assertEqual(
            (finding["kind"], finding["culprit"]), ("out-of-bounds", "kernel/overruns")
        )
        self.assertEqual(finding["locations"], [marked_line("compositions.cu", "scale")])
        self.assertTrue(finding["called_at"].endswith(marked_line("compositions.cu", "call")))

    def test_a_kernels_workspace_is_checked_as_a_temporary_is(self):
        finding = self.only_finding(COMPOSITIONS, "calls_short_of_workspace")
        self.assertEqual(finding["kind"], "out-of-bounds")
        self.assertIn("staging", finding["title"])

    def test_a_backward_kernel_may_take_the_output_alone(self):
        for target in ("saves_the_output", "kernel/squash_backward"):
            self.check(COMPOSITIONS, target, code=0, cases=100)
        self.assertEqual(
            self.only_finding(COMPOSITIONS, "saves_the_input")["kind"], "not-equivalent"
        )

    def test_a_wrong_value_from_plain_ops_has_the_line_that_wrote_it(self):
        finding = self.only_finding(COMPOSITIONS, "loses_bits")
        self.assertEqual(finding["locations"], [marked_line("compositions.cu", "narrow")])

    def test_the_printed_line_excuses_a_kernel_and_all_that_follows_from_it(self):
        (self.folder / "known").write_text(
            self.only_finding(COMPOSITIONS, "calls_thrice")["known_line"]
        )
        for target in ("calls_thrice", "kernel/thrice"):
            self.assertEqual(
                self.check(COMPOSITIONS, target, "--known", "known", code=4)["findings"], []
            )

    def test_a_kernels_stored_finding_belongs_to_the_targets_that_call_it(self):
        fuzz = ["--module", COMPOSITIONS, "--cases", 20]
        for status in ("new", "open"):
            (finding,) = self.report("fuzz", "calls_thrice", *fuzz, code=1)["findings"]
            self.assertEqual((finding["target"], finding["status"]), ("calls_thrice", status))
        self.twinstep("fuzz", "same_graph", *fuzz, code=0)

    def test_run_reports_a_wrong_graph_once(self):
        self.assertEqual(self.only_finding(COMPOSITIONS, "rough_base")["kind"], "not-equivalent")


class IntermediatesTest(ProgramTest):
    def test_the_first_wrong_value_is_named_though_its_memory_is_overwritten(self):
        self.check(COMPOSITIONS, "hands_over", code=0)
        early = self.only_finding(COMPOSITIONS, "wrong_before_handing_over")
        self.assertEqual((early["wrong_tensors"], early["kernel"]), (["doubled"], "scale"))
        late = self.only_finding(COMPOSITIONS, "wrong_after_handing_over")
        self.assertEqual(late["wrong_tensors"], ["y"])
        self.assertIn("up to doubled are right", late["detail"])
