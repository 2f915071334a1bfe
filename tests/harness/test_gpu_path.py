"""The code that runs where there is a GPU, with a pretended driver and the stand-ins as its
libraries. It says nothing about real hardware."""

import os
from unittest import mock

from driver import BUILD, FIXTURES, MISBEHAVING, PLANTED, ProgramTest

LIBRARIES = f"{FIXTURES / 'driver'}:{BUILD / 'lib/twinstep/stand-ins'}"

NOTES_ITS_ARCHITECTURES = """
#include <twinstep/twinstep.hpp>
#if __CUDA_ARCH__ == 900
#warning built for sm_90
#endif
TWINSTEP_REFERENCE(same, r) { r.output("y", r.input("x", {1})); }
TWINSTEP_TARGET(idle, "same").evaluate([](twinstep::Step&) {});
"""


def gpu(capability=80, driver=0, mode=0):
    """`driver` is its version less the toolkit's."""
    return mock.patch.dict(
        os.environ,
        LD_LIBRARY_PATH=LIBRARIES,
        PRETENDED_GPU=f"{capability} {driver} {mode}",
        TWINSTEP_CHECKS="none",
    )


class GpuPathTest(ProgramTest):
    def test_opaque_and_composed_steps_pass_and_are_timed(self):
        with gpu():
            report = self.report("run", "mlp", "gpt2", "--cases", 4, "--seed", 1, code=0)
            self.assertEqual((report["device"], report["device_name"]), ("gpu", "Pretended GPU"))
            (timed,) = self.report("bench", "mlp", "--set", "B=2", "--seed", 1, code=0)[
                "benchmarks"
            ]
        self.assertEqual(set(timed["milliseconds"]), {"forward_backward", "update"})

    def test_a_finding_replays_on_the_emulator_and_guards_catch_a_stray_write(self):
        with gpu(mode=3):
            finding = self.only_finding(PLANTED, "planted/groups_rounded_down")
            self.assertEqual(self.only_finding(MISBEHAVING, "overruns")["kind"], "out-of-bounds")
        self.twinstep("replay", finding["reproducer"], "--module", PLANTED, code=1)

    def test_only_the_rows_of_a_tensor_with_a_huge_stride_take_memory(self):
        huge = ["--set", "x.layout=huge", "--set", "R=64"]
        with gpu():
            self.check(PLANTED, "correct/offset_in_32_bits", *huge, code=0, cases=300)
            self.check(PLANTED, "planted/offset_in_32_bits", *huge, "--fail-fast", code=1)

    def test_auto_passes_over_a_gpu_that_cannot_run_our_kernels_and_says_why(self):
        for capability, driver, reason in (
            (75, 0, "older than sm_80"),
            (80, -1000, "the driver supports CUDA"),
            (90, 10, None),
        ):
            with gpu(capability, driver):
                report = self.report("run", "mlp", "--cases", 0, code=4)
            self.assertEqual(report["device"], "emulator" if reason else "gpu")
            self.assertIn(reason or "Pretended GPU", report["text"])
        with gpu(75):
            forced = self.report("run", "mlp", "--cases", 0, "--device", "gpu", code=4)
        self.assertEqual(forced["device"], "gpu")

    def test_a_static_runtime_would_hide_launch_errors_and_is_refused(self):
        with gpu():
            module = FIXTURES / "static_runtime.so"
            self.refused("run", "--module", module, "--device", "gpu", saying=["-cudart shared"])

    def test_a_source_is_also_built_for_the_gpu_that_is_there(self):
        (self.folder / "step.cu").write_text(NOTES_ITS_ARCHITECTURES)
        with gpu(90):
            self.assertIn(
                "built for sm_90", self.twinstep("list", "--module", "step.cu", code=0).stderr
            )
