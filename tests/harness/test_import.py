"""`import`, on files that NumPy and h5py write."""

import json
import struct
import unittest

from driver import COMPOSITIONS, ProgramTest

try:
    import h5py
    import numpy
except ImportError:
    h5py = None


@unittest.skipIf(h5py is None, "it needs h5py")
class ImportTest(ProgramTest):
    ROWS = ["--module", COMPOSITIONS, "--target", "along_rows"]

    def rows(self, *shape):
        return numpy.random.default_rng(1).standard_normal(shape).astype("float32")

    def save(self, **tensors):
        for name, values in tensors.items():
            numpy.save(self.folder / name, values)
        return [f"{name}.npy" for name in tensors]

    def save_safetensors(self, **tensors):
        header, body = {}, b""
        for name, values in tensors.items():
            offsets = [len(body), len(body) + values.nbytes]
            header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
            body += values.tobytes()
        text = json.dumps(header).encode()
        (self.folder / "all.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + body)
        return ["all.safetensors"]

    def save_hdf5(self, **tensors):
        with h5py.File(self.folder / "all.h5", "w") as file:
            file.update(tensors)
        return ["all.h5"]

    def test_each_format_gives_a_case_outside_the_domain_and_its_results_are_judged(self):
        x = self.rows(70, 3)
        wrong = 2 * x
        wrong[69, 1] = 0
        for save in (self.save, self.save_safetensors, self.save_hdf5):
            good = self.report("import", *save(x=x, y=2 * x), *self.ROWS, code=0)
            self.assertEqual(good["targets"][0]["passed"], 1)
            self.twinstep("replay", good["imported"], "--module", COMPOSITIONS, code=0)
            (finding,) = self.report("import", *save(x=x, y=wrong), *self.ROWS, code=1)["findings"]
            self.assertEqual(
                (finding["dims"], finding["difference"]["index"]), ({"R": 70, "N": 3}, [69, 1])
            )

    def test_byte_order_column_order_and_file_names_do_not_matter(self):
        x = self.rows(4, 5)
        self.save(first=numpy.asfortranarray(x), second=(2 * x).astype(">f8"))
        report = self.report("import", "x=first.npy", "y=second.npy", *self.ROWS, code=0)
        self.assertEqual(report["targets"][0]["passed"], 1)

    def test_inputs_alone_are_stored_and_not_judged(self):
        result = self.twinstep(
            "import", *self.save(x=self.rows(2, 2)), *self.ROWS, "-o", "case.h5", code=0
        )
        self.assertIn("nothing was judged", result.stdout)
        self.twinstep("replay", "case.h5", "--module", COMPOSITIONS, code=0)

    def test_a_case_too_large_for_the_oracle_is_judged_in_slices(self):
        x, weight, bias = self.rows(2048, 512), self.rows(1024, 512), self.rows(1024)
        y = x @ weight.T + bias
        files = [*self.save(x=x, weight=weight, bias=bias, y=y), "--target", "kernel/linear_bias"]
        self.assertIn("only slices were judged", self.twinstep("import", *files, code=0).stdout)
        y[-1, -1] += 1
        self.save(y=y)
        (finding,) = self.report("import", *files, code=1)["findings"]
        self.assertEqual(finding["difference"]["index"], [2047, 1023])

    def test_tensors_that_make_no_case_are_refused(self):
        x = self.rows(2, 3)
        for tensors, message in (
            ({"y": x}, "no file holds 'x'"),
            ({"x": x, "y": x.T}, "but must be [R, N]"),
            ({"x": x, "yy": x}, "did you mean 'y'?"),
            ({"x": x.astype("complex64")}, "not supported"),
        ):
            self.refused("import", *self.save(**tensors), *self.ROWS, saying=[message])
        self.refused("import", *self.save(x=x), saying=["add --target"])

    def test_damaged_files_are_refused(self):
        for save in (self.save, self.save_safetensors, self.save_hdf5):
            (name,) = save(x=self.rows(8, 8))
            whole = (self.folder / name).read_bytes()
            for length in (0, 7, 20, len(whole) - 1):
                (self.folder / name).write_bytes(whole[:length])
                self.refused("import", name, *self.ROWS, saying=[f"cannot import {name}"])
