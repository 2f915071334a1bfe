// Results and gradients against PyTorch's. pytorch/record.py holds the same functions, and records
// one weighted sum for each tensor.
#include <oracles/evaluate.hpp>

#include "support/models.hpp"

#include <cmath>
#include <numeric>

namespace twinstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;
using Values = std::vector<double>;

const std::map<std::string, Values> recorded{
#include "pytorch/digests.inc"
};

Values wave(double key, std::int64_t count, double factor = 1, double offset = 0) {
  Values values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = offset + factor * std::sin(0.7 * i * (i % 5 + 1) + key);
  return values;
}

double digest(const Array& array) {
  const Values values = to_doubles(array);
  return std::inner_product(values.begin(), values.end(), wave(0.5, std::ssize(values)).begin(),
                            0.0);
}

/// Each tensor has a key, which decides its values.
struct Inputs {
  Tensor operator()(int key, const Shape& shape) {
    return real("p" + std::to_string(key), key, shape);
  }
  Tensor unit(int key, const Shape& shape) { return 0.5 + 0.3 * (*this)(key, shape); }

  Tensor real(const std::string& name, int key, const Shape& shape) {
    arrays[name] = array_of(extents_of(shape), wave(key, element_count(extents_of(shape)), 1.5));
    return r->param(name, shape);
  }

  Tensor below(int key, int count, const Shape& shape) {
    Values indices(element_count(extents_of(shape)));
    for (std::size_t i = 0; i < indices.size(); ++i)
      indices[i] = static_cast<double>((3 * i + key) % count);
    arrays["i" + std::to_string(key)] = array_of(extents_of(shape), indices, i32);
    return r->labels("i" + std::to_string(key), shape, count);
  }

  Reference* r = nullptr;
  Arrays arrays;
};

const std::map<std::string, Tensor (*)(Inputs&)> functions{
    {"log1p_expm1",
     [](Inputs& in) {
       return log1p(in.unit(1, {3, 4})) * expm1(in(2, {4}));
     }},
    {"rounding",
     [](Inputs& in) {
       const Tensor x = 3 * in(1, {9});
       return floor(x) * x + round(x);
     }},
    {"clamp",
     [](Inputs& in) {
       return clamp(in(1, {3, 4}), in(2, {4}) - 0.5, in(3, {3, 1}) + 0.5) +
              clamp_min(in(4, {4}), 0.1) * clamp_max(in(5, {4}), 0.2);
     }},
    {"logic",
     [](Inputs& in) {
       const Tensor x = in(1, {12});
       return where(((x > 0) & ~(x > 1)) | (x < -1), x, 2 * x);
     }},
    {"triangles",
     [](Inputs& in) {
       return tril(in(1, {2, 3, 4}), 1) + triu(in(2, {3, 4}), -1);
     }},
    {"activations",
     [](Inputs& in) {
       return leaky_relu(in(1, {9}), 0.2) + softplus(4 * in(2, {9})) + logsigmoid(4 * in(3, {9}));
     }},
    {"normalize",
     [](Inputs& in) {
       return normalize(in(1, {3, 4}) * arange(3).unsqueeze(1), 1, 0.5) +
              vector_norm(in(2, {2, 4}), 0);
     }},
    {"cumsum",
     [](Inputs& in) {
       return cumsum(in(1, {2, 5, 3}), 1);
     }},
    {"var",
     [](Inputs& in) {
       return var(in(1, {2, 5, 3}), {0, 1});
     }},
    {"topk",
     [](Inputs& in) {
       const auto top = topk(in(1, {2, 7, 3}), 3, 1);
       return top.values * top.indices;
     }},
    {"extremes",
     [](Inputs& in) {
       return min(in(1, {4, 5}), 0).values * argmax(in(2, {5, 3}), -1);
     }},
    {"gather",
     [](Inputs& in) {
       return gather(in(1, {4, 5, 3}), 1, in.below(2, 5, {3, 7, 2}));
     }},
    {"index_select",
     [](Inputs& in) {
       return index_select(in(1, {4, 5, 3}), -2, in.below(2, 5, {7}));
     }},
    {"scatter_add",
     [](Inputs& in) {
       return scatter_add(in(1, {4, 5}), 1, in.below(2, 5, {3, 7}), in(3, {3, 7}));
     }},
    {"scatter",
     [](Inputs& in) {
       return scatter(in(1, {3, 5}), 1, in.below(2, 5, {3, 2}), in(3, {3, 2}));
     }},
    {"index_add",
     [](Inputs& in) {
       return index_add(in(1, {4, 3}), 0, in.below(2, 4, {6}), in(3, {6, 3}));
     }},
    {"one_hot",
     [](Inputs& in) {
       return in(1, {4, 5}) * one_hot(in.below(2, 5, {4}), 5);
     }},
    {"bucketize",
     [](Inputs& in) {
       const Tensor x = in(1, {9});
       return x * bucketize(arange(9), 2 * arange(4), true) + bucketize(arange(9), 3 * arange(3));
     }},
    {"cat",
     [](Inputs& in) {
       return cat({in(1, {2, 3}), in(2, {2, 0}), in(3, {2, 1}), in(4, {2, 2})}, -1);
     }},
    {"stack",
     [](Inputs& in) {
       return stack({in(1, {2, 3}), in(2, {2, 3})}, 1);
     }},
    {"split",
     [](Inputs& in) {
       const auto parts = split(in(1, {2, 6}), {1, 3, 2}, 1);
       return parts[0] * chunk(in(2, {2, 8}), 3, 1)[2] + parts[2];
     }},
    {"pad",
     [](Inputs& in) {
       return pad(in(1, {2, 3, 2}), {1, 2, 0, 1}, 0.5) * pad(in(2, {4, 3}), {2, 0});
     }},
    {"flip_repeat",
     [](Inputs& in) {
       return repeat_interleave(flip(in(1, {3, 4}), 1), 2, 0);
     }},
    {"empty",
     [](Inputs& in) {
       return matmul(in(1, {3, 0}), in(2, {0, 2})) + sum(in(3, {0, 2}), 0) + in(4, {2}) +
              sum(softmax(in(5, {0, 3}), -1));
     }},
    {"conv1d",
     [](Inputs& in) {
       return conv1d(in(1, {2, 4, 9}), in(2, {6, 2, 3}), in(3, {6}),
                     WindowOptions().stride({2}).padding({2}).dilation({2}).groups(2));
     }},
    {"conv2d",
     [](Inputs& in) {
       return conv2d(in(1, {2, 3, 6, 5}), in(2, {4, 3, 3, 2}), in(3, {4}),
                     WindowOptions().stride({2, 1}).padding({1, 0}));
     }},
    {"max_pool",
     [](Inputs& in) {
       return max_pool2d(in(1, {2, 2, 6, 5}), {3, 2}, WindowOptions().stride({2}).padding({1})) +
              sum(max_pool1d(in(2, {1, 2, 7}), {2}));
     }},
    {"max_pool_ties",
     [](Inputs& in) {
       const Tensor x = in(1, {1, 2, 6, 6});
       return max_pool2d(x - x.detach(), {3});
     }},
    {"avg_pool",
     [](Inputs& in) {
       return avg_pool2d(in(1, {2, 2, 6, 5}), {3}, WindowOptions().stride({2}).padding({1})) +
              sum(avg_pool1d(in(2, {1, 2, 7}), {2}));
     }},
    {"group_norm",
     [](Inputs& in) {
       return group_norm(in(1, {2, 6, 3, 2}), 3, in(2, {6}), in(3, {6}));
     }},
    {"batch_norm",
     [](Inputs& in) {
       return batch_norm(in(1, {3, 4, 2}), {}, {}, in(2, {4}), in(3, {4}));
     }},
    {"attention_grouped",
     [](Inputs& in) {
       return scaled_dot_product_attention(in(1, {2, 4, 3, 5}), in(2, {2, 2, 6, 5}),
                                           in(3, {2, 2, 6, 2}), AttentionOptions().is_causal());
     }},
    {"attention_biased",
     [](Inputs& in) {
       return scaled_dot_product_attention(in(1, {2, 3, 5}), in(2, {2, 4, 5}), in(3, {2, 4, 2}),
                                           AttentionOptions().attn_mask(in(4, {3, 4})).scale(0.3));
     }},
    {"attention_hidden_rows",
     [](Inputs& in) {
       return scaled_dot_product_attention(in(1, {1, 6, 2}), in(2, {1, 4, 2}), in(3, {1, 4, 2}),
                                           AttentionOptions().is_causal().bottom_right());
     }},
    {"attention_windowed",
     [](Inputs& in) {
       return scaled_dot_product_attention(in(1, {6, 4}), in(2, {6, 4}), in(3, {6, 2}),
                                           AttentionOptions().window(2, 1).soft_cap(0.7));
     }},
    {"rope_interleaved",
     [](Inputs& in) {
       return rope(in(1, {2, 5, 6}), arange(5), 100.0, RotaryPairs::interleaved);
     }},
    {"rope_halves",
     [](Inputs& in) {
       return rope(in(1, {5, 6}), arange(5));
     }},
    {"cross_entropy_weighted",
     [](Inputs& in) {
       return cross_entropy(in(1, {6, 5, 2}), in.below(2, 5, {6, 2}),
                            CrossEntropyOptions()
                                .weight(in.unit(3, {5}).detach())
                                .label_smoothing(0.2)
                                .ignore_index(3));
     }},
    {"cross_entropy_smoothed",
     [](Inputs& in) {
       return cross_entropy(in(1, {6, 5}), in.below(2, 5, {6}),
                            CrossEntropyOptions().label_smoothing(0.1).reduction(Reduction::none));
     }},
    {"nll_loss",
     [](Inputs& in) {
       return nll_loss(in(1, {6, 5}), in.below(2, 5, {6}),
                       CrossEntropyOptions().weight(in.unit(3, {5}).detach()));
     }},
    {"distances",
     [](Inputs& in) {
       return mse_loss(in(1, {3, 4}), in(2, {3, 4})) *
              l1_loss(in(3, {5}), in(4, {5}), Reduction::sum);
     }},
    {"binary_cross_entropy",
     [](Inputs& in) {
       return binary_cross_entropy(in.unit(1, {3, 4}), in.unit(2, {3, 4}),
                                   in.unit(3, {4}).detach());
     }},
    {"binary_with_logits",
     [](Inputs& in) {
       return binary_cross_entropy_with_logits(in(1, {3, 4}), in.unit(2, {3, 4}), {},
                                               Reduction::none, 3 * in.unit(3, {4}).detach());
     }},
    {"kl_div",
     [](Inputs& in) {
       return kl_div(in(1, {3, 4}), in.unit(2, {3, 4}), Reduction::batchmean) *
              kl_div(in(3, {5}), in(4, {5}), Reduction::sum, true);
     }},
};

TEST(PyTorch, GivesTheSameResultsAndGradients) {
  for (const auto& entry : functions) {
    SCOPED_TRACE(entry.first);
    Inputs inputs;
    const Model model = model_of([&](Reference& r) {
      inputs.r = &r;
      r.output("out", entry.second(inputs));
    });
    ASSERT_NO_THROW(validate(model));
    const Extents shape = shape_of(model, *find_port(model, "out"));
    inputs.arrays["out.grad"] = array_of(shape, wave(0, element_count(shape), 1, 0.25));
    Values digests;
    for (const auto& result :
         evaluate(make_stage(model, CallKind::forward_backward), inputs.arrays))
      digests.push_back(digest(result.second));
    EXPECT_THAT(digests, Pointwise(DoubleNear(1e-11), recorded.at(entry.first)));
  }
}

const std::map<std::string, void (*)(Reference&)> optimizers{
    {"adam_amsgrad",
     [](Reference& r) {
       r.optimizer(
           adam().lr(0.125).betas(0.75, 0.5).eps(0.0625).weight_decay(0.25).amsgrad().maximize());
     }},
    {"sgd_maximize",
     [](Reference& r) {
       r.optimizer(sgd().lr(0.125).momentum(0.5).weight_decay(0.25).no_decay("b").maximize());
     }},
    {"groups",
     [](Reference& r) {
       r.optimizer(param_group("bias", {"b*"},
                               adamw().lr(0.25).betas(0.5, 0.75).eps(0.0625).weight_decay(0)));
       r.optimizer(adamw().lr(0.125).betas(0.5, 0.75).eps(0.0625).weight_decay(0.25));
     }},
    {"clip_norm",
     [](Reference& r) {
       r.scale_loss(r.hyper("loss_scale", 64, 64));
       r.optimizer(clip_grad_norm(0.5));
       r.optimizer(sgd().lr(0.125));
     }},
    {"clip_value",
     [](Reference& r) {
       r.optimizer(clip_grad_value(0.5));
       r.optimizer(sgd().lr(0.125));
     }},
};

TEST(PyTorch, TakesTheSameSteps) {
  for (const auto& entry : optimizers) {
    Inputs inputs;
    const Model model = model_of([&](Reference& r) {
      inputs.r = &r;
      r.loss(sum(sin(inputs.real("w", 1, {2, 3}) * inputs.real("b", 2, {3}))));
      entry.second(r);
    });
    Arrays state = random_inputs(model, 0);
    for (const Port& port : model.ports) {
      if (port.role == Role::parameter) state[port.name] = inputs.arrays.at(port.name);
      if (port.role == Role::state)
        std::fill(state[port.name].bytes.begin(), state[port.name].bytes.end(), 0);
    }
    for (const double step : {1, 2, 3}) {
      state["step"] = array_of({}, {step});
      for (auto& [name, values] : evaluate(make_stage(model, CallKind::step), state))
        state[name] = values;
    }
    EXPECT_THAT((Values{digest(state.at("w")), digest(state.at("b"))}),
                Pointwise(DoubleNear(1e-11), recorded.at(entry.first)))
        << entry.first;
  }
}

TEST(PyTorch, KeepsTheSameRunningStatisticsAndEvaluatesByThem) {
  const Model model = model_of([](Reference& r) {
    r.output("y", batch_norm(r.input("x", {3, 4, 2}), r.buffer("mean", {4}),
                             r.buffer("variance", {4}), {}, {}, 0.25));
  });
  Values variances = wave(3, 4, 1.5);
  for (double& variance : variances) variance = std::abs(variance);
  const Arrays inputs{{"x", array_of({3, 4, 2}, wave(1, 24, 1.5))},
                      {"mean", array_of({4}, wave(2, 4, 1.5))},
                      {"variance", array_of({4}, variances)}};
  const Arrays evaluated = evaluate(make_stage(model, CallKind::evaluate), inputs);
  const Arrays trained = evaluate(make_stage(model, CallKind::forward_backward), inputs);
  EXPECT_FALSE(evaluated.contains("mean"));
  EXPECT_THAT((Values{digest(evaluated.at("y")), digest(trained.at("mean")),
                      digest(trained.at("variance"))}),
              Pointwise(DoubleNear(1e-11), recorded.at("running_statistics")));
}

}  // namespace
}  // namespace twinstep::testing
