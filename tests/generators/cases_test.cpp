#include <core/hash.hpp>
#include <core/wire.hpp>
#include <generators/shrink.hpp>

#include "support/models.hpp"

#include <algorithm>
#include <set>

namespace twinstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

void classifier(Reference& r) {
  const Dim batch = r.dim("B", 1, 8);
  const Dim length = r.dim("T", 1, 130);
  const Dim width = r.dim("C", r.dim("H", 1, 4) * r.dim("D", 1, 8));
  Tensor x = r.input("x", {batch * length, width});
  if (r.flag("windowed")) x = x * r.dim("window", 1, length);
  r.loss(cross_entropy(x + r.param("w", {width}), r.labels("y", {batch * length}, width),
                       CrossEntropyOptions().ignore_index(-100)));
  r.optimizer(adamw());
}

CaseSpace space(std::vector<std::string> constraints = {}, Pins pins = {}) {
  Contract contract;
  contract.dtypes = {f32, tf32, f16, bf16};
  contract.calls = {CallKind::forward_backward, CallKind::update};
  contract.master_weights = contract.accumulates_gradients = true;
  contract.constraints = std::move(constraints);
  return {[](const ChoiceValues& wishes) { return model_of(classifier, wishes); },
          contract,
          {{"sm_count", 6}},
          std::move(pins)};
}

std::int64_t chosen(const Case& subject, const char* name) {
  return find_choice(subject.choices, name)->integer();
}

std::vector<Case> sample(const CaseSpace& from, int count = 300) {
  const CaseGenerator generator(from);
  std::vector<Case> cases;
  cases.reserve(count);
  for (int seed = 0; seed < count; ++seed) cases.push_back(generator.draw(seed).value());
  return cases;
}

bool all_zero(const Array& array) {
  const std::vector<double> values = to_doubles(array);
  return std::all_of(values.begin(), values.end(), [](double value) { return value == 0; });
}

TEST(Cases, ReachTheEdgesOfSizesAndEveryKindOfValue) {
  std::set<std::int64_t> lengths;
  std::map<std::string, int> seen;
  for (const Case& subject : sample(space(), 600)) {
    lengths.insert(chosen(subject, "T"));
    const Arrays& first = subject.calls[0].inputs;
    const std::vector<double> x = to_doubles(first.at("x"));
    const std::vector<double> labels = to_doubles(first.at("y"));
    const auto ignored = static_cast<std::size_t>(std::count(labels.begin(), labels.end(), -100));
    ++seen[std::string(spell(subject.dtype))];
    ++seen[ignored == 0               ? "none ignored"
           : ignored == labels.size() ? "all ignored"
                                      : "some ignored"];
    ++seen[all_zero(first.at("w.grad")) ? "zero gradient" : "earlier gradient"];
    ++seen[all_zero(first.at("w.exp_avg")) ? "fresh state" : "earlier state"];
    seen["very negative"] += *std::max_element(x.begin(), x.end()) < -90 ? 1 : 0;
    seen["tiny"] += *std::max_element(x.begin(), x.end()) < 0.01 &&
                            *std::min_element(x.begin(), x.end()) > -0.01
                        ? 1
                        : 0;
    ASSERT_TRUE(all_zero(first.at("w.exp_avg_sq")) || chosen(subject, "first_step") > 1);
    if (first.contains("w.master")) {
      ASSERT_EQ(convert(first.at("w.master"), subject.dtype), first.at("w"));
    }
  }
  EXPECT_THAT(lengths, IsSupersetOf({1, 2, 3, 31, 32, 33, 63, 64, 65, 127, 128, 129, 130}));
  EXPECT_EQ(seen.size(), 13);
  for (const auto& [kind, count] : seen) EXPECT_GE(count, 10) << kind;
}

TEST(Cases, DependOnTheSeedAlone) {
  const CaseGenerator used(space());
  for (int seed = 0; seed < 20; ++seed) {
    const Case subject = used.draw(seed).value();
    EXPECT_EQ(wire::encode(subject), wire::encode(CaseGenerator(space()).draw(seed).value()));
    EXPECT_EQ(wire::encode(subject), wire::encode(used.make(values_of(subject.choices)).value()));
  }
}

// The same on every CPU, so this may change only with the generators.
TEST(Cases, HaveTheSameBitsEverywhere) {
  std::uint64_t digest = 0;
  for (const Case& subject : sample(space(), 50))
    digest = derive(digest, wire::encode(subject.calls));
  EXPECT_EQ(digest, 8981289508588701733U);
}

TEST(Cases, MeetConstraintsByConstructionAndStillVary) {
  std::set<std::vector<std::int64_t>> shapes;
  std::set<DType> dtypes;
  for (const Case& subject :
       sample(space({"B*T*C % 1024 == 0", "dtype == f32 || D * element_size >= 8", "T > sm_count",
                     "window % 2 == 1"}))) {
    const std::int64_t width = chosen(subject, "H") * chosen(subject, "D");
    ASSERT_EQ(chosen(subject, "B") * chosen(subject, "T") * width % 1024, 0);
    ASSERT_TRUE(subject.dtype == f32 ||
                chosen(subject, "D") * element_size(storage_of(subject.dtype)) >= 8);
    ASSERT_GT(chosen(subject, "T"), 6);
    if (chosen(subject, "windowed") == 1) {
      ASSERT_TRUE(chosen(subject, "window") % 2 == 1 &&
                  chosen(subject, "window") <= chosen(subject, "T"));
    }
    shapes.insert({chosen(subject, "B"), chosen(subject, "T"), width});
    dtypes.insert(subject.dtype);
  }
  EXPECT_GT(shapes.size(), 40);
  EXPECT_EQ(dtypes.size(), 4);
}

TEST(Cases, KeepPinsEvenInDependentRanges) {
  for (const Case& subject :
       sample(space({}, {{"windowed", "1"}, {"window", "40"}, {"dtype", "f16"}, {"lr", "0.25"}}),
              30)) {
    ASSERT_EQ(chosen(subject, "window"), 40);
    ASSERT_EQ(subject.dtype, f16);
    ASSERT_EQ(to_doubles(subject.calls[0].inputs.at("lr"))[0], 0.25);
  }
  EXPECT_FALSE(CaseGenerator(space({"B % 2 == 0"}, {{"B", "3"}})).draw(0));
}

TEST(Survey, FindsConditionalDrawsAndRefusesBadConstraints) {
  EXPECT_NE(find_choice(survey(space({"C > 1 && window > 0"})).choices, "window"), nullptr);
  EXPECT_THAT(usage_error([] { survey(space({"windw > 1"})); }),
              HasSubstr("did you mean 'window'?"));
  EXPECT_THAT(usage_error([] { survey(space({"(B + 1"})); }), HasSubstr("needs ')' at its end"));
  EXPECT_THAT(usage_error([] { survey(space({"B = 1"})); }),
              HasSubstr("needs an operator before \"= 1\""));
}

/// The smallest case that shrinking finds, from each of several that fail.
void expect_minimum(const CaseSpace& from, const std::function<bool(const Case&)>& fails,
                    const std::function<void(const Case&)>& check) {
  const CaseGenerator generator(from);
  for (int seed = 0, found = 0; found < 3; ++seed) {
    Case smallest = generator.draw(seed).value();
    if (!fails(smallest)) continue;
    ++found;
    shrink(smallest, &generator, [&](const Case& candidate) {
      EXPECT_EQ(broken_constraint(candidate, from.contract, from.facts), std::nullopt);
      if (!fails(candidate)) return Attempt::passes;
      smallest = candidate;
      return Attempt::fails;
    });
    check(smallest);
  }
}

TEST(Shrink, FindsTheExactMinimumOfAnIrregularCondition) {
  expect_minimum(
      space(),
      [](const Case& c) {
        return chosen(c, "T") > 20 && chosen(c, "T") % 7 == 2 && c.calls.back().step > 1 &&
               c.dtype != f32;
      },
      [](const Case& c) {
        EXPECT_EQ((Extents{chosen(c, "B"), chosen(c, "T"), chosen(c, "H"), chosen(c, "D"),
                           chosen(c, "steps")}),
                  (Extents{1, 23, 1, 1, 2}));
        EXPECT_EQ(c.dtype, tf32);
        EXPECT_EQ(c.calls.size(), 3);
        EXPECT_EQ(chosen(c, "windowed"), 0);
        EXPECT_TRUE(all_zero(c.calls[0].inputs.at("x")));
      });
}

TEST(Shrink, StaysInsideConstraintsThatTieSizesTogether) {
  expect_minimum(
      space({"B * T % 16 == 0", "H == D"}), [](const Case& c) { return chosen(c, "H") > 1; },
      [](const Case& c) {
        EXPECT_EQ(chosen(c, "B") * chosen(c, "T"), 16);
        EXPECT_EQ(chosen(c, "D"), 2);
      });
}

}  // namespace
}  // namespace twinstep::testing
