#include "worker/layout.hpp"

#include "support/models.hpp"

namespace twinstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

char memory[256];

std::vector<std::pair<long, long>> offsets(const std::vector<ByteRange>& ranges) {
  std::vector<std::pair<long, long>> result;
  result.reserve(ranges.size());
  for (const ByteRange range : ranges)
    result.emplace_back(range.first - memory, range.end - memory);
  return result;
}

TEST(Layout, ATransposedPaddedMatrixIsOneRunForEachColumn) {
  const Layout layout(memory, u8, {3, 2}, {1, 4});
  EXPECT_THAT(offsets(layout.runs()), ElementsAre(Pair(0, 3), Pair(4, 7)));
  EXPECT_THAT(offsets(gaps({memory, memory + 9}, layout.runs())),
              ElementsAre(Pair(3, 4), Pair(7, 9)));
  EXPECT_EQ(layout.address_of({2, 1}), memory + 6);

  const std::vector<std::uint8_t> dense{1, 2, 3, 4, 5, 6};
  std::vector<std::uint8_t> image(7);
  layout.scatter(dense.data(), image.data());
  EXPECT_THAT(image, ElementsAre(1, 3, 5, 0, 2, 4, 6));
  std::vector<std::uint8_t> again(6);
  layout.gather(image.data(), again.data());
  EXPECT_EQ(again, dense);
}

TEST(Layout, TheStrideOfAnAxisOfSizeOneDoesNotMatter) {
  const Layout layout(memory, f32, {1, 5}, {0, 1});
  EXPECT_TRUE(layout.is_row_major());
  EXPECT_THAT(offsets(layout.runs()), ElementsAre(Pair(0, 20)));
}

TEST(Layout, RefusesOverlapAndTheWrongRank) {
  EXPECT_THAT(usage_error([] {
                static_cast<void>(Layout(memory, u8, {3, 2}, {1, 2}));
              }),
              HasSubstr("overlap"));
  EXPECT_THAT(usage_error([] {
                static_cast<void>(Layout(memory, u8, {3, 2}, {1}));
              }),
              HasSubstr("one per axis"));
}

}  // namespace
}  // namespace twinstep::testing
