"""The training example, and cases that are made of its tensors."""

import os
import re
import subprocess
from unittest import mock

from driver import BUILD, EDITED_KERNELS, FIXTURES, ProgramTest

TRAIN = BUILD / "bin" / "train_gpt2"


def losses(printed):
    return [float(number) for number in re.findall(r"loss (\S+)", printed)]


class TrainingTest(ProgramTest):
    def test_the_loss_follows_the_oracles_down(self):
        expected = losses(subprocess.check_output([FIXTURES / "oracle_training", "40"], text=True))
        self.assertLess(expected[-1], 0.55 * expected[0])
        for dtype, distance in (("fp32", 1e-3), ("bf16", 0.04)):
            actual = losses(self.twinstep("exec", "--", TRAIN, dtype, 40, code=0).stdout)
            self.assertEqual(len(actual), 40)
            self.assertLess(
                max(abs(loss - expected[step]) for step, loss in enumerate(actual)), distance
            )

    def test_the_example_links_none_of_the_harness(self):
        symbols = subprocess.check_output(["nm", "-C", TRAIN], text=True)
        self.assertIn("twinstep::Trainer::update", symbols)
        for foreign in ("twinstep::emulator", "twinstep::judge_call", "H5", "Eigen", " rc::"):
            self.assertNotIn(foreign, symbols)

    @mock.patch.dict(os.environ, PLANTED_KERNEL="confident_classifier")
    def test_a_bug_that_only_a_trained_model_meets_is_dumped_imported_and_shrunk(self):
        for steps, code in ((2, 0), (60, 1)):
            train = [FIXTURES / "train_edited_gpt2", "bf16", steps, "classifier", "dumps"]
            self.twinstep("exec", "--", *train, code=0)
            imported = self.report("import", "dumps/classifier-1.safetensors", code=code)
        self.assertEqual(imported["findings"][0]["dims"], {"R": 96, "V": 32})

        replay = [imported["imported"], "--shrink"]
        (shrunk,) = self.report("replay", *replay, "--module", EDITED_KERNELS, code=1)["findings"]
        self.assertEqual((shrunk["dims"], shrunk["wrong_tensors"]), ({"R": 1, "V": 2}, ["loss"]))
        self.twinstep("replay", *replay, code=0)
