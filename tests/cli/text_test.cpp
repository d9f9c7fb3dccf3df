#include "cli/terminal/text.h"

#include <gtest/gtest.h>

#include "cli/arguments/values.h"
#include "cli/report/reproduce.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/table.h"
#include "cli/terminal/units.h"
#include "kingpost/error.h"

namespace kingpost::cli {
namespace {

TEST(Text, SpellsOutWhatCouldControlATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\n"), "a\\x1b[2J\\x0d\\x0a");
  EXPECT_EQ(printable("\xc2\x9b \xff \xe2\x82"), "\\xc2\\x9b \\xff \\xe2\\x82");
  EXPECT_EQ(printable("größe 行列"), "größe 行列");
}

TEST(Text, CountsColumnsAndNotBytes) {
  EXPECT_EQ(display_width("12 µs"), 5);
  EXPECT_EQ(display_width("行列"), 4);
  EXPECT_EQ(display_width("e\u0301\u0e31"), 1);
  EXPECT_EQ(clip("µµµµµµµ", 5), "µµ...");
}

TEST(Text, WrapsBetweenWordsOnly) {
  const std::string name(70, 'n');
  EXPECT_EQ(wrap(name + " " + name + " end", 2, 2), "  " + name + "\n    " + name + " end\n");
}

TEST(Text, QuotesForTheShell) {
  EXPECT_EQ(shell_quote("swiglu/2"), "swiglu/2");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(shell_quote("it's $x"), "'it'\\''s $x'");
  EXPECT_EQ(shell_quote("a\n'\\"), R"sh("$(printf %b 'a\0012'\''\0134')")sh");
  EXPECT_EQ(shell_quote("a\n"), "'a\n'");
}

TEST(Units, RoundBeforeChoosingTheUnit) {
  EXPECT_EQ(format_time(999.4), "999 ns");
  EXPECT_EQ(format_time(999.6), "1.00 µs");
  EXPECT_EQ(format_time(9.996e6), "10.0 ms");
  EXPECT_EQ(format_time(1.5e12), "1500 s");
  EXPECT_EQ(format_wait(0.01), "1 s");
  EXPECT_EQ(format_wait(7199), "2 h 0 min");
  EXPECT_EQ(format_spread(100, {99, 103}), "±3.0%");
}

TEST(Values, AcceptWhatPeopleType) {
  EXPECT_EQ(parse_percent("--x", "2.5%"), 2.5);
  EXPECT_EQ(parse_seconds("--x", "1e2"), 100);
  EXPECT_EQ(parse_size("--x", "1.5GiB"), int64_t{3} << 29);
  EXPECT_EQ(parse_size("--x", "512m"), int64_t{1} << 29);
}

TEST(Values, RefuseWhatIsNotAPositiveFiniteNumber) {
  for (const char* text : {"", "nan", "inf", "-1", "1e999", "2x", " 2"}) {
    EXPECT_THROW(parse_whole("--x", text, 1, 9), Error) << text;
    EXPECT_THROW(parse_seconds("--x", text), Error) << text;
    EXPECT_THROW(parse_percent("--x", text), Error) << text;
    EXPECT_THROW(parse_size("--x", text), Error) << text;
  }
  EXPECT_THROW(parse_size("--x", "4096"), Error);
}

TEST(Table, PutsTheRestOfALongNamesRowOnTheNextLine) {
  const std::string long_name(97, 'n');
  const std::string table =
      render_table({{.heading = "case", .yields = true}, {"unused"}, {"time", Align::right}},
                   {{{"short"}, {}, {"1 µs"}}, {{long_name}, {}, {"10 µs"}}}, {});
  EXPECT_EQ(table, "case    time\n------------\nshort   1 µs\n" + long_name + "\n       10 µs\n");
}

TEST(Progress, LearnsFromHowTheEstimatesHaveFared) {
  const std::vector<double> estimates(100, 1.0);
  EXPECT_DOUBLE_EQ(seconds_left(estimates, 0, 0), 100);
  EXPECT_NEAR(seconds_left(estimates, 90, 180), 20, 1);
  EXPECT_EQ(seconds_left(estimates, 100, 5), 0);
  // One quick case that ran slowly says little about a long one.
  EXPECT_LT(seconds_left({0.001, 100}, 1, 1), 120);
}

TEST(Reproduce, SelectsExactlyTheCaseWhateverItsName) {
  Suite suite;
  for (const char* name : {"a*", "ab", "a?", "[ab]", "a", "a\\b", "a\\*"}) {
    suite.cases.push_back({.suite = "s", .name = name});
  }
  for (const Case& wanted : suite.cases) {
    const std::vector<Case> found = select_cases(suite, {glob_for(wanted.name)}, "");
    ASSERT_EQ(found.size(), 1) << wanted.name;
    EXPECT_EQ(found[0].name, wanted.name);
  }
}

TEST(Reproduce, NamesOnlyTheImplementationThatFailed) {
  const RunOptions options{.settings = {.timed = false,
                                        .against = {"torch"},
                                        .kernels = {"a.c", "my dir/b.c"},
                                        .kernel_flags = "-O1 -g"}};
  Result result;
  result.implementation = "b.c";
  result.role = Role::kernel;
  EXPECT_EQ(reproduce_command(options, "iron", "x*", result),
            "kingpost check iron --filter 'x\\*' --kernel 'my dir/b.c' --kernel-flags='-O1 -g' "
            "--seed 0");
}

}  // namespace
}  // namespace kingpost::cli
