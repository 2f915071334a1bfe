"""`bench` on the emulator."""

from driver import COMPOSITIONS, ProgramTest


class BenchTest(ProgramTest):
    def test_the_counts_are_those_worked_out_by_hand_and_no_time_is_given(self):
        report = self.report(
            "bench", "along_rows", "--against", "down_columns", "--module", COMPOSITIONS, code=0
        )
        rows, columns = (each["kernels"] for each in report["benchmarks"])
        alike = {"launches": 1, "bytes": 2 * 32 * 32 * 4, "operations": 32 * 32}
        self.assertEqual(rows, [{"name": "scale", **alike, "uncoalesced": 0, "bank_conflicts": 0}])
        self.assertEqual(
            columns, [{"name": "by_columns", **alike, "uncoalesced": 32, "bank_conflicts": 32 * 31}]
        )
        self.assertEqual(report["benchmarks"][0]["milliseconds"], {})

    def test_an_allocation_moves_nothing_and_a_size_may_leave_its_domain(self):
        bench = ["bench", "same_graph", "--module", COMPOSITIONS, "--set", "N=1024"]
        total = self.report(*bench, code=0)["benchmarks"][0]["total"]
        # The kernel, exp, and the copy into y each read and write every element.
        self.assertEqual((total["launches"], total["bytes"]), (3, 3 * 2 * 1024 * 4))

    def test_each_fused_step_moves_less_than_half_of_what_its_unfused_form_does(self):
        pins = [word for pin in ("B=1", "T=32", "L=1", "V=64", "F=64") for word in ("--set", pin)]
        for target in ("gpt2", "llama"):
            report = self.report("bench", target, "--against", f"unfused/{target}", *pins, code=0)
            fused, unfused = (each["total"]["bytes"] for each in report["benchmarks"])
            self.assertLess(2 * fused, unfused)

    def test_a_faulty_target_gets_no_counts(self):
        report = self.report("bench", "calls_overruns", "--module", COMPOSITIONS, code=1)
        self.assertEqual(report["benchmarks"], [])
