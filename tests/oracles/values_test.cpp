// Forward results. The pinned numbers come from PyTorch 2.16 in fp64.
#include <oracles/evaluate.hpp>

#include "support/models.hpp"

namespace twinstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Values = std::vector<double>;

const Array weights = array_of({3}, {1.5, -0.5, 0.25});

struct Operands {
  Tensor x, w, labels;
};

void expect_result(Tensor (*function)(Operands), const Values& expected) {
  const Model model = model_of([&](Reference& r) {
    r.output("out",
             function({r.input("x", {2, 3}), r.input("w", {3}), r.labels("labels", {2}, 3)}));
  });
  const Arrays inputs{{"x", array_of({2, 3}, {0.5, -1.25, 2, 0, 3, -0.75})},
                      {"w", weights},
                      {"labels", array_of({2}, {2, 1}, i32)}};
  EXPECT_THAT(to_doubles(evaluate(make_stage(model, CallKind::evaluate), inputs).at("out")),
              Pointwise(DoubleNear(1e-13), expected));
}

TEST(Values, OfCompositeOpsAgreeWithPyTorch) {
  expect_result([](Operands o) { return gelu(o.x); },
                {0.345731230637007, -0.132062217083569, 1.95449973610364, 0, 2.99595030590511,
                 -0.169970514282651});
  expect_result([](Operands o) { return gelu(o.x, Approximate::tanh); },
                {0.345714009825144, -0.132285797030285, 1.95459769408777, 0, 2.99636260791823,
                 -0.17003944483438});
  expect_result([](Operands o) { return silu(o.x); },
                {0.311229665600927, -0.278375173531636, 1.76159415595576, 0, 2.8577223804673,
                 -0.240615975618455});
  expect_result([](Operands o) { return softmax(o.x, 0); },
                {0.622459331201855, 0.0140636270432455, 0.939913349825992, 0.377540668798145,
                 0.985936372956754, 0.0600866501740076});
  expect_result([](Operands o) { return layer_norm(o.x, {3}, o.w, o.w); },
                {1.59411810397963, 0.12745402653084, 0.548040662602149, 0.80563624776695,
                 -1.19436375223305, 0.0185454159223167});
  expect_result([](Operands o) { return rms_norm(o.x, {3}, o.w); },
                {0.538815889504361, 0.449013241253634, 0.359210593002907, 0, -0.840168034706087,
                 -0.105021004338261});
  expect_result([](Operands o) { return var(o.x, 1); }, {2.64583333333333, 3.9375});
  expect_result([](Operands o) { return cross_entropy(o.x, o.labels); }, {0.15168224151918});
  expect_result(
      [](Operands o) {
        return cross_entropy(o.x, o.labels, CrossEntropyOptions().ignore_index(1));
      },
      {0.232621983102033});
  expect_result(
      [](Operands o) {
        return cross_entropy(o.x, o.labels, CrossEntropyOptions().reduction(Reduction::sum));
      },
      {0.303364483038359});
}

TEST(Values, OfViewsAndProductsLandInTheRightPlaces) {
  expect_result([](Operands o) { return o.x.transpose(0, 1).flatten(); },
                {0.5, 0, -1.25, 3, 2, -0.75});
  expect_result([](Operands o) { return o.x.transpose(0, 1) + o.labels; },
                {2.5, 1, 0.75, 4, 4, 0.25});
  expect_result([](Operands o) { return o.x.narrow(1, 1, 2) * o.x.select(1, 0).unsqueeze(1); },
                {-0.625, 1, 0, 0});
  expect_result([](Operands o) { return matmul(o.x, o.w); }, {1.875, -1.6875});
  expect_result(
      [](Operands o) {
        return matmul(o.w.expand({2, 3}), o.x.transpose(0, 1));
      },
      {1.875, -1.6875, 1.875, -1.6875});
  expect_result([](Operands o) { return embedding(o.labels, o.x.transpose(0, 1)); },
                {2, -0.75, -1.25, 3});
  expect_result([](Operands o) { return amin(o.x, 0) + sum(o.x >= 0.5); }, {3, 1.75, 2.25});
}

Values after_three_steps(const Optimizer& optimizer) {
  const Model model = model_of([&](Reference& r) {
    r.loss(sum(pow(r.param("w", {3}), 3)));
    r.optimizer(optimizer);
  });
  Arrays state = random_inputs(model, 0);
  for (const Port& port : model.ports) {
    if (port.role == Role::state) state[port.name] = array_of({3}, {0, 0, 0});
  }
  state["w"] = weights;
  for (const double step : {1, 2, 3}) {
    state["step"] = array_of({}, {step});
    for (auto& [name, values] : evaluate(make_stage(model, CallKind::step), state))
      state[name] = values;
  }
  return to_doubles(state.at("w"));
}

TEST(Values, OfOptimizersAgreeWithPyTorch) {
  EXPECT_THAT(
      after_three_steps(adamw().lr(0.125).betas(0.75, 0.875).eps(0.0625).weight_decay(0.25)),
      Pointwise(DoubleNear(1e-13),
                Values{1.01165317533244, -0.794723286766817, 0.0138638699112912}));
  EXPECT_THAT(
      after_three_steps(sgd().lr(0.125).momentum(0.75).dampening(0.5).weight_decay(0.25)),
      Pointwise(DoubleNear(1e-13), Values{-0.699483314921963, -0.853098130945, 0.146919613005593}));
  EXPECT_THAT(after_three_steps(sgd().lr(0.125).momentum(0.75).nesterov()),
              Pointwise(DoubleNear(1e-13),
                        Values{-0.941402484960804, -1.8031577928665, 0.129706406209594}));
}

TEST(Values, OfVectorisedFunctionsAgreeWithTheCLibraryOnEveryInstructionSet) {
  Values points{0, 1e-300, -1e-9, 800, -800, HUGE_VAL, -HUGE_VAL, std::nan("")};
  for (int i = -4000; i <= 4000; ++i) points.push_back(i * 0.00173);
  const auto count = static_cast<std::int64_t>(points.size());
  const Model model = model_of([&](Reference& r) {
    const Tensor x = r.input("x", {count});
    r.output("erf", erf(x));
    r.output("tanh", tanh(x));
    r.output("exp", exp(x));
    r.output("log", log(x));
    r.output("sqrt", sqrt(x));
    r.output("sigmoid", sigmoid(x));
  });
  const std::map<std::string, double (*)(double)> exact{
      {"erf", std::erf},   {"tanh", std::tanh},
      {"exp", std::exp},   {"log", std::log},
      {"sqrt", std::sqrt}, {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }}};
  for (const std::string& set : instruction_sets()) {
    use_instruction_set(set);
    for (const auto& [name, array] :
         evaluate(make_stage(model, CallKind::evaluate), {{"x", array_of({count}, points)}})) {
      const Values results = to_doubles(array);
      for (std::size_t i = 0; i < points.size(); ++i) {
        const double expected = exact.at(name)(points[i]);
        ASSERT_THAT(results[i],
                    ::testing::NanSensitiveDoubleNear(
                        expected, std::isfinite(expected) ? 1e-14 * std::abs(expected) : 0))
            << set << " " << name << " " << points[i];
      }
    }
  }
}

TEST(Values, AnIndexOutOfRangeIsRefusedWithItsLine) {
  const Model model = model_of([](Reference& r) {
    r.output("y", embedding(r.labels("t", {1}, 9), r.input("e", {2, 1})));
  });
  const Arrays inputs{{"t", array_of({1}, {5}, i32)}, {"e", array_of({2, 1}, {1, 2})}};
  EXPECT_THAT(
      usage_error([&] { evaluate(make_stage(model, CallKind::evaluate), inputs); }),
      HasSubstr("index 5 on an axis of size 2; make its labels fit that size (values_test.cpp:"));
}

}  // namespace
}  // namespace twinstep::testing
