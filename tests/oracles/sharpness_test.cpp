// The tests that go beyond the plain envelope: exactness, bias, ties, and contracts that promise
// more.
#include <oracles/chance.hpp>

#include "support/trial.hpp"

#include <bit>
#include <cmath>

namespace twinstep::testing {
namespace {

using ::testing::HasSubstr;

void long_dot(Reference& r) { r.output("y", matmul(r.input("a", {4096}), r.input("b", {4096}))); }
void chain(Reference& r) {
  r.output("y", r.input("x", {4000}) * sigmoid(r.input("g", {4000})) + r.input("z", {4000}));
}

/// To bf16: `noise` is added to the 16 bits that are cut off.
double cut(double value, std::uint32_t noise = 0) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(value)) + noise) &
                              0xFFFF0000);
}

TEST(Exactness, OneDroppedTermFailsOnSmallIntegersThoughTheEnvelopeHidesIt) {
  Trial trial(long_dot, bf16);
  EXPECT_NE(trial.judge({trial.exact()[0] + 1}).verdict, Verdict::fail);
  for (const char* name : {"a", "b"}) trial.set(name, [](double x) { return std::round(x); });
  ASSERT_LT(std::abs(trial.exact()[0]), 255);
  EXPECT_NE(trial.judge(trial.exact()).verdict, Verdict::fail);
  EXPECT_THAT(trial.judge({trial.exact()[0] + 1}).difference.value().note, HasSubstr("exact"));
}

TEST(Exactness, IsNotDemandedOfAMeanOrOfWhatTheFormatCannotHold) {
  Trial average([](Reference& r) { r.output("y", mean(r.input("x", {64}))); }, f32);
  average.set("x", [](double x) { return std::round(x) + 2; });
  EXPECT_EQ(average.judge_scaled(1 + 0x1p-22).verdict, Verdict::pass);
  // The sum, 257, may be stored as 256 before 1 is subtracted.
  Trial stored([](Reference& r) { r.output("y", sum(r.input("x", {257})) - 1); }, bf16);
  stored.set("x", [](double) { return 1; });
  EXPECT_EQ(stored.judge({255}).verdict, Verdict::pass);
  stored.arithmetic.rounds = Rounds::outputs;
  EXPECT_EQ(stored.judge({255}).verdict, Verdict::fail);
}

TEST(Exactness, AllowsAnyGroupingOfAdditionsInSixteenBits) {
  Trial trial(
      [](Reference& r) {
        r.output("y", r.input("a", {1}) + r.input("b", {1}) + r.input("c", {1}));
      },
      bf16);
  trial.inputs = {{"a", array_of({1}, {1}, bf16)},
                  {"b", array_of({1}, {1}, bf16)},
                  {"c", array_of({1}, {256}, bf16)}};
  EXPECT_EQ(trial.judge({256}).verdict, Verdict::pass);
}

TEST(Exactness, HoldsBehindAKinkWhereverNothingTies) {
  const Model model = model_of([](Reference& r) {
    r.output("y", relu(r.input("x", {2000, 2}) + r.param("b", {2})));
  });
  Values x(4000, 1.0);
  x[1] = 0;
  Values upstream(4000);
  for (std::size_t i = 0; i < upstream.size(); ++i) upstream[i] = i % 4 < 2 ? 1 : -1;
  const Arrays inputs{{"x", array_of({2000, 2}, x, bf16)},
                      {"b", array_of({2}, {0, 0}, bf16)},
                      {"y.grad", array_of({2000, 2}, upstream, bf16)}};
  const auto fails = [&](const Values& gradient) {
    const Arrays actual{{"y", inputs.at("x")}, {"b.grad", array_of({2}, gradient, f32)}};
    return judge_call(model, CallKind::forward_backward, {}, inputs, actual, {bf16, {}, {}})
        .fails();
  };
  EXPECT_FALSE(fails({0, -1}));
  EXPECT_FALSE(fails({0, 0}));
  EXPECT_TRUE(fails({1, -1}));
}

TEST(WholeNumbers, AreComparedExactlyAndTiesOfAnInputGoToEven) {
  Trial trial(
      [](Reference& r) { r.output("y", where(round(r.input("x", {2}) / 3) <= 7, 1.0, 2.0)); }, f32);
  trial.inputs["x"] = array_of({2}, {21.1, 0.1}, f32);
  EXPECT_EQ(trial.judge({2, 1}).verdict, Verdict::fail);
  Trial ties([](Reference& r) { r.output("y", round(r.input("x", {2}))); }, f32);
  ties.inputs["x"] = array_of({2}, {2.5, 9.1}, f32);
  EXPECT_EQ(ties.judge({2, 9}).verdict, Verdict::pass);
  EXPECT_EQ(ties.judge({3, 9}).verdict, Verdict::fail);
}

TEST(BinaryCrossEntropy, IsJudgedAtAProbabilityOfOne) {
  Trial trial(
      [](Reference& r) { r.output("y", binary_cross_entropy(r.input("p", {1}), zeros({1}))); },
      f32);
  trial.inputs["p"] = array_of({1}, {1}, f32);
  EXPECT_EQ(trial.judge({100}).verdict, Verdict::pass);
  EXPECT_EQ(trial.judge({16}).verdict, Verdict::fail);
}

TEST(Bias, TruncationFailsAlsoAfterSeveralRoundings) {
  const Trial trial(chain, bf16);
  Values values = trial.exact();
  EXPECT_EQ(trial.judge(values).verdict, Verdict::pass);
  for (double& value : values) value = cut(value);
  EXPECT_EQ(trial.judge(values).verdict, Verdict::fail);
}

TEST(RoundsOnlyOutputs, TheWrongNeighbourOfOneElementFails) {
  Trial trial(chain, bf16);
  Values values = to_doubles(trial.stored(trial.exact()));
  trial.arithmetic.rounds = Rounds::outputs;
  EXPECT_EQ(trial.judge(values).verdict, Verdict::pass);
  values[7] += std::copysign(ulp(format_of(bf16), values[7]), values[7] - trial.exact()[7]);
  EXPECT_EQ(trial.judge(values).difference.value().index, Extents{7});
  trial.arithmetic.rounds = Rounds::anywhere;
  EXPECT_EQ(trial.judge(values).verdict, Verdict::pass);
}

TEST(Sums, AreHeldToTheirDeclaredDepthAndAccumulator) {
  Trial trial([](Reference& r) { r.output("y", sum(r.input("x", {8192}, {0, 1}))); }, f32);
  EXPECT_EQ(trial.judge_scaled(1.0001).verdict, Verdict::pass);
  trial.arithmetic.longest_serial_sum = 32;
  EXPECT_EQ(trial.judge_scaled(1.0001).verdict, Verdict::fail);

  Trial narrow([](Reference& r) { r.output("y", sum(r.input("x", {32}, {0, 1}))); }, bf16);
  EXPECT_EQ(narrow.judge_scaled(1.05).verdict, Verdict::fail);
  narrow.arithmetic.sums_in_storage = {"y"};
  EXPECT_EQ(narrow.judge_scaled(1.05).verdict, Verdict::pass);
}

TEST(Noticed, IsTheScaleErrorAtWhichAnOutputStartsToFail) {
  for (const DType precision : {f32, f16, bf16}) {
    const Trial trial(chain, precision);
    const double noticed = trial.judge(trial.exact()).noticed.value();
    EXPECT_EQ(trial.judge_scaled(1 + 2 * noticed).verdict, Verdict::fail);
    EXPECT_EQ(trial.judge_scaled(1 + noticed / 4).verdict, Verdict::pass);
  }
}

TEST(StochasticRounding, MustPickANeighbourAndPickItAtTheRightRate) {
  Trial trial(chain, bf16);
  trial.arithmetic.stochastic = {"y"};
  std::mt19937 random(1);
  Values values = trial.exact();
  for (double& value : values) value = cut(value, random() % 0x10000);
  EXPECT_EQ(trial.judge(values).verdict, Verdict::pass);
  values[3] += 2 * ulp(format_of(bf16), values[3]);
  EXPECT_EQ(trial.judge(values).difference.value().index, Extents{3});
  EXPECT_THAT(trial.judge(trial.exact()).difference.value().note,
              HasSubstr("not rounded stochastically"));
}

Verdict judge_gradient(Tensor (*function)(Tensor), const Values& x, const Values& gradient) {
  const auto count = std::ssize(x);
  const Model model = model_of([&](Reference& r) { r.loss(sum(function(r.param("x", {count})))); });
  const Arrays inputs{{"x", array_of({count}, x, f32)}};
  const Arrays actual{
      {"loss", convert(evaluate(make_stage(model, CallKind::evaluate), inputs).at("loss"), f32)},
      {"x.grad", array_of({count}, gradient, f32)}};
  return judge_call(model, CallKind::forward_backward, {}, inputs, actual, {})
      .outputs.back()
      .verdict;
}

TEST(Kinks, AnySlopeBetweenTheTwoSidesPassesThereAndNowhereElse) {
  using Function = Tensor (*)(Tensor);
  for (const Function function : std::initializer_list<Function>{
           [](Tensor x) { return relu(x); }, [](Tensor x) { return clamp(x, 0, 5); },
           [](Tensor x) { return minimum(maximum(x, 0), 5); },
           [](Tensor x) { return where(x > 0, x, 0 * x); }}) {
    for (const double slope : {0.0, 0.5, 1.0})
      EXPECT_EQ(judge_gradient(function, {-1, 0, 2}, {0, slope, 1}), Verdict::pass) << slope;
    EXPECT_EQ(judge_gradient(function, {-1, 0, 2}, {0.01, 1, 1}), Verdict::fail);
  }
  // A jump is no kink: its side is part of the function.
  EXPECT_EQ(
      judge_gradient([](Tensor x) { return where(x > 0, x + 1, 0 * x); }, {-1, 0, 2}, {0, 1, 1}),
      Verdict::fail);
}

TEST(Ties, AnyOneWinnerPassesAndAllAtOnceFail) {
  const auto largest = [](Tensor x) { return amax(x); };
  const Values tied(200, 3.0);
  for (const int winner : {0, 77, 199}) {
    Values gradient(200);
    gradient[winner] = 1;
    EXPECT_EQ(judge_gradient(largest, tied, gradient), Verdict::pass) << winner;
  }
  EXPECT_EQ(judge_gradient(largest, tied, Values(200, 1.0)), Verdict::fail);
  EXPECT_EQ(judge_gradient(largest, {3, 1, 3}, {0, 1, 0}), Verdict::fail);
  EXPECT_EQ(judge_gradient([](Tensor x) { return topk(x, 2).values; }, {3, 3, 1, 3}, {0, 1, 0, 1}),
            Verdict::pass);
}

Array mask_of(std::uint64_t seed, double rate, std::int64_t period = 4096) {
  std::mt19937_64 random(seed);
  Values kept(4096);
  for (std::int64_t i = 0; i < 4096; ++i)
    kept[i] = i >= period ? kept[i - period] : std::bernoulli_distribution(1 - rate)(random);
  return array_of({32, 128}, kept, u8);
}

TEST(Masks, PassIfTheyAreRandomAtTheRateAndFailIfNot) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const double rate = static_cast<double>(seed) / 100;
    EXPECT_FALSE(check_mask(mask_of(seed, rate), rate));
    EXPECT_FALSE(check_independence(mask_of(seed, rate), mask_of(seed + 100, rate), "it"));
  }
  EXPECT_THAT(check_mask(mask_of(1, 0.9), 0.1).value().title, HasSubstr("wrong rate"));
  EXPECT_THAT(check_mask(mask_of(1, 0.5, 384), 0.5).value().detail, HasSubstr("384 apart"));
  const Array whole = mask_of(1, 0.1);
  EXPECT_THAT(check_independence(slice(whole, 0, 9, 23), whole, "it").value().detail,
              HasSubstr("shifted by 1152"));
  EXPECT_THAT(check_independence(mask_of(1, 0.1), mask_of(1, 0.1), "it").value().detail,
              HasSubstr("4096 of 4096"));
}

}  // namespace
}  // namespace twinstep::testing
