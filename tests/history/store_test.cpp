#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <random>

#include "harness/files.h"
#include "history/compare/trend.h"
#include "history/store/database.h"
#include "history/store/history.h"
#include "kingpost/error.h"
#include "support/paths.h"

namespace kingpost {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

class Store : public ::testing::Test {
 protected:
  History open() const { return {file, History::Open::or_create}; }
  std::string bytes() const { return read_user_file(file, "history"); }

  static RunHeader run_called(const std::string& id) {
    return {.run_id = id, .revision = {.commit = "abcd" + id, .branch = "main"}};
  }

  /// Two results, of several pages each, so that half a case would show.
  static std::vector<CaseRecord> numbered_case(int number) {
    CaseRecord record{.workload = std::to_string(number)};
    record.outcome.name = fmt::format("'); DROP TABLE results; -- {}", number);
    for (const char* name : {"kingpost", "other"}) {
      Result& result = record.outcome.results.emplace_back();
      result.implementation = name;
      Timing& timing = result.timing.emplace();
      timing.median_ns = 1000 + number;
      timing.samples_ns.assign(1000, 1234.5);
    }
    return {record};
  }

  /// The number of cases in each run, the newest first, having checked that all is whole.
  std::vector<int> sound_cases() const {
    History history = open();
    EXPECT_EQ(sql::open(file).execAndGet("PRAGMA integrity_check").getString(), "ok");
    std::vector<int> counts;
    for (const RunSummary& summary : history.runs()) {
      int& count = counts.emplace_back(0);
      const std::vector<kingpost::Run> runs = history.load({summary});
      for (const CaseRecord& record : runs.at(0).cases) {
        EXPECT_EQ(record.outcome.name, numbered_case(count++)[0].outcome.name);
        EXPECT_EQ(record.outcome.results.size(), 2);
      }
    }
    return counts;
  }

  /// `work` gives the exit status.
  static pid_t in_child(const std::function<int()>& work) {
    const pid_t child = fork();
    if (child != 0) return child;
    try {
      _exit(work());
    } catch (const Error&) {
      _exit(255);
    }
  }

  static int status_of(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  testing::TemporaryFolder folder;
  std::filesystem::path file = folder.path() / "history.db";
};

TEST_F(Store, WritersThatCreateAndFillItAtOnceLoseNothing) {
  std::vector<pid_t> writers(6);
  for (std::size_t writer = 0; writer < writers.size(); ++writer) {
    writers[writer] = in_child([&] {
      History history = open();
      for (int i = 0; i < 8; ++i) history.add(run_called(std::to_string(writer)), numbered_case(i));
      return 0;
    });
  }
  for (const pid_t writer : writers) EXPECT_EQ(status_of(writer), 0);
  EXPECT_EQ(sound_cases(), std::vector<int>(6, 8));
}

TEST_F(Store, AKilledWriterKeepsEveryCaseThatItFinished) {
  for (int round = 0; round < 8; ++round) {
    std::array<int, 2> finished{};
    ASSERT_EQ(pipe(finished.data()), 0);
    const pid_t writer = in_child([&] {
      History history = open();
      for (int i = 0;; ++i) {
        history.add(run_called(std::to_string(round)), numbered_case(i));
        if (write(finished[1], "x", 1) != 1) return 1;
      }
    });
    close(finished[1]);
    char mark = 0;
    int count = static_cast<int>(read(finished[0], &mark, 1));
    usleep(700 * round);  // To stop it at another point of a write each time.
    kill(writer, SIGKILL);
    EXPECT_EQ(status_of(writer), -SIGKILL);
    while (read(finished[0], &mark, 1) == 1) ++count;
    close(finished[0]);
    EXPECT_THAT(sound_cases().at(0), ::testing::AnyOf(count, count + 1));
  }
}

TEST_F(Store, AFileThatCannotGrowKeepsItsCasesAndTakesMoreLater) {
  const int written = status_of(in_child([&] {
    History history = open();
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{150'000, 150'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    int count = 0;
    try {
      for (; count < 100; ++count) history.add(run_called("a"), numbered_case(count));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::runtime) throw;
    }
    return count;
  }));
  ASSERT_TRUE(written > 0 && written < 100) << written;
  EXPECT_THAT(sound_cases(), ElementsAre(written));
  open().add(run_called("a"), numbered_case(written));
  EXPECT_THAT(sound_cases(), ElementsAre(written + 1));
}

TEST_F(Store, APublishedRunIsAddedOnce) {
  open().add(run_called("a"), numbered_case(0));
  const PublishedRun run{"digest", "0", {"H100", "torch", "mean", 5}, "{}"};
  EXPECT_TRUE(open().add_published(run));
  EXPECT_FALSE(open().add_published(run));
  EXPECT_EQ(open().published("0").at(0).time.hardware, "H100");
  EXPECT_THAT(sound_cases(), ElementsAre(1));
}

TEST_F(Store, ANewerFileOrAnotherProgramsIsRefusedUntouched) {
  const auto expect_refusal = [this](const char* words) {
    const std::string before = bytes();
    EXPECT_THAT([this] { open(); }, ThrowsMessage<Error>(HasSubstr(words)));
    EXPECT_EQ(bytes(), before);
    std::filesystem::remove(file);
  };
  open();
  sql::open(file).exec("PRAGMA user_version = 99");
  expect_refusal("version 99");
  sql::open(file).exec("CREATE TABLE recipes (name)");
  expect_refusal("another program's");
  std::ofstream(file) << "Some notes that someone would be sorry to lose.\n";
  expect_refusal("not an SQLite file");
  std::ofstream(file) << "\n";
  expect_refusal("not an SQLite file");
}

std::vector<TrendPoint> noisy_levels(const std::vector<std::pair<int, double>>& levels,
                                     double deviation, std::mt19937& random) {
  std::normal_distribution<double> noise(0, deviation);
  std::vector<TrendPoint> points;
  for (const auto& [runs, ns] : levels) {
    for (int i = 0; i < runs; ++i) {
      points.push_back(
          {.median_ns = ns * std::exp(noise(random)), .code = std::to_string(random())});
    }
  }
  return points;
}

TEST(Trend, ChangePointsAreLastingStepsAndNotSpikesOrNoise) {
  std::mt19937 random(1);
  const auto found_in = [&](const std::vector<std::pair<int, double>>& levels, double deviation) {
    return change_points(noisy_levels(levels, deviation, random), 0.02);
  };
  EXPECT_THAT(found_in({{12, 100}, {9, 130}, {10, 80}}, 0.02), ElementsAre(12, 21));
  EXPECT_THAT(found_in({{3, 100}, {3, 50}}, 0), ElementsAre(3));
  EXPECT_THAT(found_in({{10, 100}, {1, 300}, {10, 100}, {1, 300}}, 0.02), IsEmpty());
  EXPECT_THAT(found_in({{10, 100}, {10, 101}}, 0), IsEmpty());
  int false_alarms = 0;
  for (int trial = 0; trial < 200; ++trial) false_alarms += !found_in({{40, 100}}, 0.1).empty();
  EXPECT_LE(false_alarms, 4);
}

TEST(Trend, TheSpreadCoversTheNextRunAndIsNotWidenedByAStep) {
  std::mt19937 random(2);
  for (const int runs : {10, 30}) {
    int false_alarms = 0;
    for (int trial = 0; trial < 500; ++trial) {
      std::vector<TrendPoint> points = noisy_levels({{runs + 1, 100}}, 0.05, random);
      const double next = points.back().median_ns;
      points.pop_back();
      const double change = std::abs(std::log(next / points.back().median_ns));
      false_alarms += change > run_to_run_spread({points}, false).half_width;
    }
    EXPECT_LE(false_alarms, 20) << runs;
  }
  const Spread stepped =
      run_to_run_spread({noisy_levels({{10, 100}, {10, 200}}, 0.01, random)}, false);
  EXPECT_TRUE(stepped.measured);
  EXPECT_LT(stepped.half_width, 0.1);
}

}  // namespace
}  // namespace kingpost
