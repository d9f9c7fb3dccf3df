#include "base/view.h"

#include "base/overlaps.h"
#include "kingpost/source.h"
#include "support/errors.h"
#include "support/paths.h"

namespace kingpost::testing {
namespace {

constexpr std::string_view letters = "abcdefghijkl";

ConstView letters_from(int first, const Dims& shape, const Dims& strides = {}) {
  return {letters.data() + first, {DType::u8, shape}, strides};
}

std::string read_text(const SourcePtr& source, int64_t first, int64_t count) {
  std::string text(count, '?');
  source->read(first, count, text.data());
  return text;
}

TEST(Views, AnyRangeIsReadInRowMajorOrder) {
  const std::vector<std::pair<ConstView, std::string>> views{
      {letters_from(0, {2, 3}), "abcdef"},         {letters_from(0, {2, 3}, {4, 1}), "abcefg"},
      {letters_from(0, {2, 3}, {1, 2}), "acebdf"}, {letters_from(5, {2, 3}, {-3, -1}), "fedcba"},
      {letters_from(1, {2, 3}, {0, 1}), "bcdbcd"}, {letters_from(3, {}), "d"}};
  for (const auto& [view, wanted] : views) {
    for (int64_t first = 0; first <= std::ssize(wanted); ++first) {
      for (int64_t count = 0; first + count <= std::ssize(wanted); ++count) {
        EXPECT_EQ(read_text(memory_source(view), first, count), wanted.substr(first, count));
      }
    }
  }
}

TEST(Views, ScatteringLeavesTheGapsAlone) {
  std::string target(8, '.');
  scatter(letters.data(), {target.data() + 4, {DType::u8, {2, 2}}, {-4, 2}});
  EXPECT_EQ(target, "c.d.a.b.");
}

std::vector<bool> meet_earlier(const std::vector<ConstView>& views) {
  Overlaps overlaps;
  for (const ConstView& view : views) overlaps.add(view);
  overlaps.find();
  std::vector<bool> found(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) found[i] = overlaps.meets_earlier(i);
  return found;
}

bool may_overlap(const ConstView& a, const ConstView& b) { return meet_earlier({a, b})[1]; }

TEST(Views, OnlyTheLaterOfTwoThatOverlapIsMarked) {
  EXPECT_EQ(meet_earlier({letters_from(6, {2}), letters_from(2, {2}), letters_from(0, {7}),
                          letters_from(5, {1}), letters_from(8, {4})}),
            (std::vector{false, false, true, true, false}));
}

TEST(Views, OverlapFollowsNegativeStridesAndIgnoresEmptyViews) {
  EXPECT_FALSE(may_overlap(letters_from(0, {4}), letters_from(4, {4})));
  EXPECT_TRUE(may_overlap(letters_from(0, {5}), letters_from(4, {4})));
  EXPECT_TRUE(may_overlap(letters_from(0, {4}), letters_from(4, {2}, {-1})));
  EXPECT_FALSE(may_overlap(letters_from(0, {8}), letters_from(4, {0})));
}

TEST(Views, AMalformedOneIsRefused) {
  EXPECT_THAT([] { memory_source(letters_from(0, {2, 3}, {1})); }, fails_with("strides [1]"));
  EXPECT_THAT([] { memory_source({nullptr, {DType::f32, {1}}}); }, fails_with("null pointer"));
  EXPECT_NO_THROW(memory_source({nullptr, {DType::f32, {0}}}));
}

TEST(FileSource, ReadsFromItsOffset) {
  const TemporaryFolder folder;
  EXPECT_EQ(read_text(file_source(folder.write("w", letters), 2, {DType::u8, {10}}), 3, 7),
            "fghijkl");
}

TEST(FileSource, AMissingShortOrShrunkFileIsAnError) {
  const TemporaryFolder folder;
  const std::string path = folder.write("w", letters);
  const TensorType type{DType::u8, {12}};
  EXPECT_THAT([&] { file_source(path + "x", 0, type); }, fails_with("No such file"));
  EXPECT_THAT([&] { file_source(path, 1, type); }, fails_with("has 12 bytes"));
  EXPECT_THAT([&] { file_source(path, -1, type); }, fails_with("negative"));
  const SourcePtr source = file_source(path, 0, type);
  std::filesystem::resize_file(path, 5);
  EXPECT_THAT([&] { read_text(source, 0, 12); }, fails_with("ends early, at byte 5"));
}

}  // namespace
}  // namespace kingpost::testing
