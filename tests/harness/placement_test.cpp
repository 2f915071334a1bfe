#include "worker/placement.hpp"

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

TEST(Placement, ATransposedPaddedMatrixIsOneRunForEachColumn) {
  const Placement placed(memory, u8, {3, 2}, {1, 4});
  EXPECT_THAT(offsets(placed.runs()), ElementsAre(Pair(0, 3), Pair(4, 7)));
  EXPECT_THAT(offsets(gaps({memory, memory + 9}, placed.runs())),
              ElementsAre(Pair(3, 4), Pair(7, 9)));
  EXPECT_EQ(placed.address_of({2, 1}), memory + 6);

  const std::vector<std::uint8_t> dense{1, 2, 3, 4, 5, 6};
  std::vector<std::uint8_t> image(7);
  placed.scatter(dense.data(), image.data());
  EXPECT_THAT(image, ElementsAre(1, 3, 5, 0, 2, 4, 6));
  std::vector<std::uint8_t> again(6);
  placed.gather(image.data(), again.data());
  EXPECT_EQ(again, dense);
}

TEST(Placement, TheStrideOfAnAxisOfSizeOneDoesNotMatter) {
  const Placement placed(memory, f32, {1, 5}, {0, 1});
  EXPECT_TRUE(placed.is_row_major());
  EXPECT_THAT(offsets(placed.runs()), ElementsAre(Pair(0, 20)));
}

TEST(Placement, FarRowsGetWindowsOfTheirOwnAndARepeatedRowIsOneRun) {
  std::vector<char> wide(1 << 21);
  const Placement far(wide.data(), u8, {2, 2, 2}, {1 << 20, 3, 1});
  EXPECT_EQ(far.windows().size(), 2);
  std::vector<std::uint8_t> image(far.image_size());
  far.scatter(std::vector<std::uint8_t>{1, 2, 3, 4, 5, 6, 7, 8}.data(), image.data());
  EXPECT_THAT(image, ElementsAre(1, 2, 0, 3, 4, 5, 6, 0, 7, 8));
  EXPECT_THAT(offsets(Placement(memory, u8, {5, 3}, {0, 1}).runs()), ElementsAre(Pair(0, 3)));
  EXPECT_THAT(offsets(Placement(memory, u8, {0, 3}, {4, 1}).runs()), ElementsAre(Pair(0, 0)));
}

TEST(Placement, RefusesOverlapAndTheWrongRank) {
  EXPECT_THAT(usage_error([] {
                static_cast<void>(Placement(memory, u8, {3, 2}, {1, 2}));
              }),
              HasSubstr("overlap"));
  EXPECT_THAT(usage_error([] {
                static_cast<void>(Placement(memory, u8, {3, 2}, {1}));
              }),
              HasSubstr("one per axis"));
}

}  // namespace
}  // namespace twinstep::testing
