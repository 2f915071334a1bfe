// The generators reach the cases that bugs need, and only cases that the contract allows.
#include <generators/cases.hpp>
#include <oracles/evaluate.hpp>

#include "support/models.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace twinstep::testing {
namespace {

using Values = std::vector<double>;

/// Counts the cases that show each named trait.
class Census {
 public:
  Census(const Body& body, Contract contract, int cases,
         const std::function<void(Census&, const Case&)>& inspect) {
    if (contract.calls.empty()) contract.calls = {CallKind::forward_backward};
    const CaseGenerator generator(
        {[&](const ChoiceValues& wishes) { return model_of(body, wishes); },
         contract,
         {{"sm_count", 108}},
         {},
         evaluate,
         true});
    for (int seed = 0; seed < cases; ++seed) inspect(*this, generator.draw(seed).value());
    for (const auto& [trait, count] : counts_) EXPECT_GE(count, 3) << trait;
  }
  void note(const std::string& trait, bool shown) { counts_[trait] += shown ? 1 : 0; }

 private:
  std::map<std::string, int> counts_;
};

Values first(const Case& subject, const char* name) {
  return to_doubles(subject.calls[0].inputs.at(name));
}

TEST(Steering, ReachesTheEdgesOfOpsBehindANormalization) {
  const Body body = [](Reference& r) {
    const Tensor hidden = layer_norm(linear(r.input("x", {4, 8}), r.param("w1", {8, 8})), {8});
    const Tensor logits = linear(hidden, r.param("w2", {6, 8}), r.param("b2", {6}));
    r.output("logits", logits);
    r.output("clamped", clamp_max(logits, 5e4));
    r.loss(cross_entropy(logits, r.labels("labels", {4}, 6)));
  };
  Census(body, {}, 1500, [](Census& census, const Case& subject) {
    const Arrays results =
        evaluate(make_stage(subject.model, CallKind::evaluate), subject.calls[0].inputs);
    const Values logits = to_doubles(results.at("logits"));
    const auto [low, high] = std::minmax_element(logits.begin(), logits.end());
    census.note("all very negative", *high < -1e4);
    census.note("on both sides of the clamp", *low < 5e4 && *high > 5e4 && *high < 2e5);
    const double loss = to_doubles(results.at("loss"))[0];
    census.note("confident and right", loss > 1e-6 && loss < 0.02);
  });
}

TEST(Values, ReachOddRowsTiesAndTheEndsOfTheFormat) {
  Census(
      [](Reference& r) {
        r.output("y", clamp(r.input("x", {6, 8}), -0.75, 2));
      },
      {}, 1000,
      [](Census& census, const Case& subject) {
        const Values x = first(subject, "x");
        const auto is_flat = [&](int row) {
          return std::count(&x[8 * row], &x[8 * row] + 8, x[8 * row]) == 8;
        };
        census.note("a zero row beside another", is_flat(0) && x[0] == 0 && !is_flat(1));
        census.note("a constant row beside another", is_flat(0) && x[0] != 0 && !is_flat(1));
        census.note("on a bound", std::count(x.begin(), x.end(), -0.75) > 0);
        census.note("huge", std::abs(x[0]) > 1e10);
        census.note("tiny", x[0] != 0 && std::abs(x[0]) < 1e-10);
      });
}

TEST(Values, StayInTheirRangeAfterRoundingAndKeepTheirStructure) {
  Contract contract;
  contract.dtypes = {f16, bf16};
  const Body body = [](Reference& r) {
    r.output("y", r.input("p", {16}, {0.001, 0.999}) * r.mask("mask", {4, 16}) +
                      r.masked_input("scores", {16}));
    r.offsets("offsets", 4, r.dim("T", 0, 20));
    r.permutation("order", 9);
  };
  Census(body, contract, 300, [](Census& census, const Case& subject) {
    for (const double p : first(subject, "p")) ASSERT_TRUE(p >= 0.001 && p <= 0.999) << p;
    const Values offsets = first(subject, "offsets");
    ASSERT_TRUE(std::is_sorted(offsets.begin(), offsets.end()));
    ASSERT_EQ((Values{offsets.front(), offsets.back()}),
              (Values{0, find_choice(subject.choices, "T")->value}));
    ASSERT_THAT(first(subject, "order"),
                ::testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
    const Values mask = first(subject, "mask");
    const Values scores = first(subject, "scores");
    census.note("an empty sequence among others", offsets[1] == offsets[2] && offsets.back() > 8);
    census.note("no tokens at all", offsets.back() == 0);
    census.note("one row all hidden", std::count(&mask[0], &mask[16], 0) == 16 &&
                                          std::count(mask.begin(), mask.end(), 1) > 0);
    census.note("-inf first", std::isinf(scores.front()) && std::isfinite(scores.back()));
  });
}

TEST(Sizes, AreTallOrWideButNeverBothAndTheSmCountGoesDownToOne) {
  const Body body = [](Reference& r) {
    r.output("y", -r.input("x", {r.dim("R", 1, 100000), r.dim("N", 1, 100000)}));
  };
  Census(body, {}, 150, [](Census& census, const Case& subject) {
    const Extents& shape = subject.calls[0].inputs.at("x").shape;
    ASSERT_LE(element_count(shape), 1 << 21);
    census.note("tall", shape[0] > 65535);
    census.note("wide", shape[1] > 65535);
    census.note("one SM", subject.sm_count == 1);
  });
}

TEST(Layouts, CoverWhatTheContractAcceptsAndNothingElse) {
  Contract contract;
  contract.strides = {{"x", Strides::any}, {"y", Strides::outer}};
  contract.alignment = {{"y", 16}};
  contract.may_alias = {{"x.grad", "y.grad"}};
  const Body body = [](Reference& r) { r.output("y", -r.requires_grad(r.input("x", {3, 4, 5}))); };
  Census(body, contract, 400, [](Census& census, const Case& subject) {
    Layouts layouts = subject.calls[0].layouts;
    ASSERT_FALSE(layouts.contains("y.grad"));
    const Extents& x = layouts["x"].strides;
    const Extents& y = layouts["y"].strides;
    ASSERT_EQ(layouts["x"].offset, 0);
    ASSERT_EQ(layouts["y"].offset % 16, 0);
    ASSERT_TRUE(y.empty() || (y[0] % 4 == 0 && y[0] > 0 && y[1] % 4 == 0 && y[1] > 0 && y[2] == 1));
    census.note("misaligned", layouts["y"].offset > 0);
    census.note("in place", layouts["x.grad"].alias == "y.grad");
    census.note("permuted", !y.empty() && y[0] < y[1]);
    if (x.empty()) return;
    census.note("transposed", x[1] == 1);
    census.note("past 2^31", furthest_offset({3, 4, 5}, x) > INT32_MAX);
    census.note("broadcast", x[0] == 0);
    const Values values = first(subject, "x");
    ASSERT_TRUE(x[0] != 0 || std::equal(values.begin(), values.begin() + 20, values.begin() + 40));
  });
}

TEST(Calls, ChangeRatesAndSizesSplitBatchesAndInjectOverflows) {
  Contract contract;
  contract.calls = {CallKind::forward_backward, CallKind::update, CallKind::evaluate};
  contract.dynamic = {"*"};
  contract.micro_batches = "B";
  contract.constraints = {"B % 2 == 0"};
  const Body body = [](Reference& r) {
    const Dim width = r.dim("N", 1, 8);
    r.loss(mean(r.input("x", {r.dim("B", 1, 32), width}) * r.param("w", {width})));
    r.scale_loss(r.hyper("loss_scale", 8, {1, 64}));
    r.optimizer(sgd().momentum());
  };
  Census(body, contract, 200, [](Census& census, const Case& subject) {
    double due = first(subject, "step")[0];
    for (const Call& call : subject.calls) {
      ASSERT_TRUE(!call.inputs.contains("step") || to_doubles(call.inputs.at("step"))[0] == due);
      due += call.kind == CallKind::update && !call.overflow ? 1 : 0;
      ASSERT_TRUE(call.step == 1 || !call.inputs.contains("momentum"));
      census.note("another rate", call.inputs.contains("lr") &&
                                      call.inputs.at("lr") != subject.calls[0].inputs.at("lr"));
      census.note("an overflow before the last step",
                  call.overflow && call.step < subject.calls.back().step);
      if (call.kind == CallKind::update) continue;
      const Extents& shape = call.inputs.at("x").shape;
      ASSERT_EQ(shape[1], find_choice(subject.choices, "N")->integer());
      ASSERT_EQ(shape[0] % 2, 0);
      census.note("another batch size", shape != subject.calls[0].inputs.at("x").shape);
      if (call.parts.empty()) continue;
      ASSERT_EQ(std::accumulate(call.parts.begin(), call.parts.end(), 0L), shape[0]);
      for (const std::int64_t part : call.parts) ASSERT_EQ(part % 2, 0);
      census.note("uneven parts", call.parts[0] != call.parts[1]);
    }
  });
}

}  // namespace
}  // namespace twinstep::testing
