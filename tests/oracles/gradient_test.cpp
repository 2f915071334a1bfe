// Every vjp rule against central differences, on generated shapes.
#include <oracles/evaluate.hpp>

#include "support/models.hpp"

#include <numeric>
#include <set>

namespace twinstep::testing {
namespace {

/// Inputs whose gradients are checked, over three drawn sizes.
struct Inputs {
  Reference& r;
  Dim a = r.dim("a", 1, 4);
  Dim b = r.dim("b", 1, 4);
  Dim c = r.dim("c", 1, 5);
  int count = 0;

  Tensor operator()(const Shape& shape, Range range = Range::any()) {
    return r.param("p" + std::to_string(count++), shape, range);
  }
  Tensor x() { return (*this)({a, b, c}); }
  Tensor positive() { return (*this)({a, b, c}, {0.5, 2}); }
};

using Function = Tensor (*)(Inputs&);

const std::map<std::string, Function> functions{
    {"add",
     [](Inputs& in) {
       return in.x() + in({in.b, 1});
     }},
    {"subtract", [](Inputs& in) { return in({in.c}) - in.x(); }},
    {"multiply",
     [](Inputs& in) {
       return in({in.a, 1, in.c}) * in({in.b, 1}) * in({});
     }},
    {"divide", [](Inputs& in) { return in({in.c}) / in.positive(); }},
    {"pow", [](Inputs& in) { return pow(in.positive(), in({in.c})) + pow(in.x(), 3.0); }},
    {"extremes", [](Inputs& in) { return maximum(in.x(), in({in.c})) * minimum(in.x(), 0.1); }},
    {"abs", [](Inputs& in) { return -abs(in.x()); }},
    {"roots", [](Inputs& in) { return sqrt(in.positive()) + rsqrt(in.positive()); }},
    {"exp_log", [](Inputs& in) { return exp(in.x()) + log(in.positive()); }},
    {"saturating", [](Inputs& in) { return erf(in.x()) + tanh(in.x()) + sigmoid(in.x()); }},
    {"trigonometry", [](Inputs& in) { return sin(in.x()) * cos(in.x()); }},
    {"where",
     [](Inputs& in) {
       return where(in.r.labels("mask", {in.b, in.c}, 2), in.x(), in({in.c}));
     }},
    {"fan_out",
     [](Inputs& in) {
       const Tensor x = in.x();
       return x * x + x * sum(x);
     }},
    {"sum",
     [](Inputs& in) {
       return sum(in.x(), {0, 2});
     }},
    {"mean", [](Inputs& in) { return mean(in.x(), 1, true); }},
    {"var", [](Inputs& in) { return var(in.x(), -1, 0); }},
    {"amax",
     [](Inputs& in) {
       return amax(in.x(), {1, 2}) * amin(in.x());
     }},
    {"logsumexp",
     [](Inputs& in) {
       return logsumexp(in.x(), {0, -1});
     }},
    {"permute",
     [](Inputs& in) {
       return in.x().permute({2, 0, 1}).reshape({-1, in.b});
     }},
    {"expand",
     [](Inputs& in) {
       return in({in.b, 1}).expand({in.a, -1, in.c});
     }},
    {"narrow",
     [](Inputs& in) {
       return in({in.a, in.b + 2, in.c}).narrow(1, 1, in.b).select(-1, -1);
     }},
    {"matmul",
     [](Inputs& in) {
       return matmul(in({in.a, 1, in.b, in.c}), in({2, in.c, in.a}));
     }},
    {"matmul_transposed",
     [](Inputs& in) {
       return matmul(in.x().transpose(1, 2), in({in.a, 3, in.b}).transpose(1, 2));
     }},
    {"matmul_vectors", [](Inputs& in) { return matmul(in({in.a}), matmul(in.x(), in({in.c}))); }},
    {"linear",
     [](Inputs& in) {
       return linear(in.x(), in({in.a, in.c}), in({in.a}));
     }},
    {"embedding",
     [](Inputs& in) {
       return embedding(in.r.labels("tokens", {in.a, 3}, in.b), in({in.b, in.c}));
     }},
    {"clamp", [](Inputs& in) { return clamp(in.x(), in({in.c}) - 1, 0.5); }},
    {"cumsum", [](Inputs& in) { return cumsum(in.x(), 1); }},
    {"cat",
     [](Inputs& in) {
       return cat({in.x(), in({in.a, 2, in.c})}, 1);
     }},
    {"index_add",
     [](Inputs& in) {
       return index_add(in.x(), 1, in.r.labels("i", {3}, in.b), in({in.a, 3, in.c}));
     }},
    {"topk",
     [](Inputs& in) {
       return topk(in({in.a, in.b + 1}), 2).values;
     }},
    {"softplus", [](Inputs& in) { return softplus(2 * in.x()); }},
    {"binary_cross_entropy",
     [](Inputs& in) { return binary_cross_entropy(in.positive() / 2.5, in.x()); }},
    {"binary_with_logits",
     [](Inputs& in) {
       return binary_cross_entropy_with_logits(in.x(), in.x(), {}, Reduction::none, in({in.c}));
     }},
    {"own_vjp",
     [](Inputs& in) {
       const Tensor x = in.x();
       const Tensor w = in({in.c});
       const Tensor y = with_vjp(exp(x * w), {x, w}, [&](Tensor g) {
         const Tensor inner = g * exp(x * w);
         return std::vector{inner * w, sum(inner * x, {0, 1})};
       });
       return y * y + x;
     }},
    {"relu", [](Inputs& in) { return relu(in.x()); }},
    {"gelu", [](Inputs& in) { return gelu(2 * in.x()); }},
    {"gelu_tanh", [](Inputs& in) { return gelu(2 * in.x(), Approximate::tanh); }},
    {"silu", [](Inputs& in) { return silu(2 * in.x()); }},
    {"softmax",
     [](Inputs& in) {
       return softmax(masked_fill(in.x(), arange(in.b).unsqueeze(1) > 1, -HUGE_VAL), 1);
     }},
    {"attention",
     [](Inputs& in) {
       const Tensor scores = matmul(in.x(), in.x().transpose(1, 2)) / sqrt(in.c);
       const Tensor future = arange(in.b) > arange(in.b).unsqueeze(1);
       return matmul(softmax(masked_fill(scores, future, -HUGE_VAL), -1), in({in.a, in.b, 3}));
     }},
    {"log_softmax", [](Inputs& in) { return log_softmax(in.x(), -1); }},
    {"layer_norm",
     [](Inputs& in) {
       return layer_norm(in.x(), {in.b, in.c}, in({in.b, in.c}), in({in.b, in.c}), 0.01);
     }},
    {"rms_norm", [](Inputs& in) { return rms_norm(in.x(), {in.c}, in({in.c}), 0.01); }},
    {"cross_entropy",
     [](Inputs& in) {
       return cross_entropy(in.x(), in.r.labels("y", {in.a, in.c}, in.b));
     }},
    {"cross_entropy_ignoring",
     [](Inputs& in) {
       return cross_entropy(in({in.a, in.c}), in.r.labels("y", {in.a}, in.c),
                            CrossEntropyOptions().ignore_index(0).reduction(Reduction::none));
     }},
};

Model model_for(Function function, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto size = [&] { return static_cast<double>(1 + random() % 5); };
  return model_of(
      [&](Reference& r) {
        Inputs inputs{r};
        r.output("out", function(inputs));
      },
      {{"a", size()}, {"b", size()}, {"c", size()}});
}

double weighted_output(const Model& model, const Arrays& inputs) {
  const std::vector<double> out =
      to_doubles(evaluate(make_stage(model, CallKind::evaluate), inputs).at("out"));
  return std::inner_product(out.begin(), out.end(), to_doubles(inputs.at("out.grad")).begin(), 0.0);
}

void check_gradients(const Model& model, Arrays inputs) {
  constexpr double step = 1e-6;
  const Arrays results = evaluate(make_stage(model, CallKind::forward_backward), inputs);
  for (const Port& port : model.ports) {
    if (port.role != Role::parameter) continue;
    Array& input = inputs.at(port.name);
    ASSERT_EQ(results.at(port.name + ".grad").shape, input.shape);
    const std::vector<double> gradient = to_doubles(results.at(port.name + ".grad"));
    const std::vector<double> values = to_doubles(input);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto moved_by = [&](double distance) {
        std::vector<double> moved = values;
        moved[i] += distance;
        input = array_of(input.shape, moved);
        return weighted_output(model, inputs);
      };
      const double difference = (moved_by(step) - moved_by(-step)) / (2 * step);
      ASSERT_NEAR(gradient[i], difference, 1e-6 * (1 + std::abs(difference))) << port.name << i;
    }
    input = array_of(input.shape, values);
  }
}

TEST(Gradients, MatchFiniteDifferencesWithEveryInstructionSet) {
  const std::vector<std::string> sets = instruction_sets();
  for (const auto& [name, function] : functions) {
    for (std::uint64_t seed = 0; seed < 24; ++seed) {
      SCOPED_TRACE(name + ", seed " + std::to_string(seed));
      use_instruction_set(sets[seed % sets.size()]);
      const Model model = model_for(function, seed);
      ASSERT_NO_THROW(validate(model));
      check_gradients(model, random_inputs(model, seed));
    }
  }
}

TEST(Gradients, AreCheckedForEveryOpThatHasARule) {
  std::set<const Op*> used;
  for (const auto& entry : functions) {
    for (const Node& node : model_for(entry.second, 1).graph.nodes) used.insert(node.op);
  }
  for (const Op* op : all_ops()) EXPECT_TRUE(op->vjp == nullptr || used.contains(op)) << op->name;
}

TEST(Gradients, FollowPyTorchAtKinksAndTies) {
  const auto gradient = [](Tensor (*function)(Tensor)) {
    const Model model = model_of([&](Reference& r) { r.loss(sum(function(r.param("x", {3})))); });
    return to_doubles(
        evaluate(make_stage(model, CallKind::forward_backward), {{"x", array_of({3}, {0, 2, 2})}})
            .at("x.grad"));
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(gradient([](Tensor x) { return relu(x); }), ElementsAre(0, 1, 1));
  EXPECT_THAT(gradient([](Tensor x) { return abs(x); }), ElementsAre(0, 1, 1));
  EXPECT_THAT(gradient([](Tensor x) { return amax(x); }), ElementsAre(0, 0.5, 0.5));
  EXPECT_THAT(gradient([](Tensor x) { return maximum(x, 2); }), ElementsAre(0, 0.5, 0.5));
  EXPECT_THAT(gradient([](Tensor x) { return x * x.detach(); }), ElementsAre(0, 2, 2));
  EXPECT_THAT(gradient([](Tensor x) { return x.detach(); }), ElementsAre(0, 0, 0));
  EXPECT_THAT(gradient([](Tensor x) { return clamp(x, 0, 1); }), ElementsAre(1, 0, 0));
  EXPECT_THAT(gradient([](Tensor x) { return max(x, 0).values; }), ElementsAre(0, 1, 0));
  EXPECT_THAT(gradient([](Tensor x) {
                return with_vjp(round(x) * x, {x}, [](Tensor g) { return std::vector{3 * g}; });
              }),
              ElementsAre(3, 3, 3));
}

}  // namespace
}  // namespace twinstep::testing
