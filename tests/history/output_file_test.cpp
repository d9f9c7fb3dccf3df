#include "history/output_file.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <iterator>

#include "kingpost/error.h"
#include "support/paths.h"

namespace kingpost {
namespace {

namespace fs = std::filesystem;

std::string rest_of(std::ifstream stream) { return {std::istreambuf_iterator<char>(stream), {}}; }

TEST(OutputFile, ChangesNothingUntilItIsWritten) {
  const testing::TemporaryFolder folder;
  const OutputFile file(folder.path() / "out.json", {});
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(OutputFile, ReplacesTheFileInOneStepAndKeepsItsPermissions) {
  const testing::TemporaryFolder folder;
  const fs::path path = folder.write("out.json", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  std::ifstream earlier_reader(path);
  OutputFile(path, {}).write("new");
  EXPECT_EQ(rest_of(std::move(earlier_reader)), "old");
  EXPECT_EQ(rest_of(std::ifstream(path)), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(OutputFile, WritesThroughALink) {
  const testing::TemporaryFolder folder;
  fs::create_symlink("real.json", folder.path() / "link.json");
  OutputFile(folder.path() / "link.json", {}).write("new");
  EXPECT_TRUE(fs::is_symlink(folder.path() / "link.json"));
  EXPECT_EQ(rest_of(std::ifstream(folder.path() / "real.json")), "new");
}

TEST(OutputFile, WritesToAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  OutputFile file("/dev/fd/" + std::to_string(ends[1]), {});
  EXPECT_TRUE(file.is_stream());
  file.write("text");
  std::string received(4, ' ');
  EXPECT_EQ(read(ends[0], received.data(), received.size()), 4);
  EXPECT_EQ(received, "text");
  close(ends[0]);
  close(ends[1]);
}

TEST(OutputFile, RefusesAtOnceWhatItCouldNotWrite) {
  const testing::TemporaryFolder folder;
  fs::create_symlink("loop", folder.path() / "loop");
  EXPECT_THROW(OutputFile(folder.path(), {}), Error);
  EXPECT_THROW(OutputFile(folder.path() / "missing/out.json", {}), Error);
  EXPECT_THROW(OutputFile(folder.write("file", "") / "out.json", {}), Error);
  EXPECT_THROW(OutputFile(folder.path() / "loop", {}), Error);
}

TEST(OutputFile, HasOneWriterAtATimeUnderAnyName) {
  const testing::TemporaryFolder folder;
  const fs::path path = folder.path() / "out.json";
  fs::create_symlink("out.json", folder.path() / "link.json");
  {
    OutputFile first(path, {});
    EXPECT_THROW(OutputFile(path, {}), OutputInUse);
    first.write("first");
    EXPECT_THROW(OutputFile(folder.path() / "link.json", {}), OutputInUse);
    OutputFile(folder.path() / "other.json", {}).write("other");
  }
  OutputFile(path, {}).write("second");
  EXPECT_EQ(rest_of(std::ifstream(path)), "second");
}

TEST(OutputFile, LeavesWhatAnotherProgramWroteMeanwhile) {
  const testing::TemporaryFolder folder;
  OutputFile file(folder.path() / "out.json", {});
  file.write("ours");
  const fs::path path = folder.write("out.json", "hers");
  EXPECT_THROW(file.write("more"), Error);
  EXPECT_EQ(rest_of(std::ifstream(path)), "hers");
}

}  // namespace
}  // namespace kingpost
