// The step that all readers share: decoding a file, and finding the document in it.
#include "suites/suite_files.h"
#include "suites/text.h"

namespace kingpost::testing {
namespace {

const char* const clean_summary = R"({
  "silu": {
    "cases": {
      "é": {"values": {"M": 3, "N": 5}}
    }
  },
  "bmm_softmax": {"cases": {"1": {"values": {"B": 2, "M": 3, "N": 4, "K": 5}}}}
})";

std::string each_line(std::string_view text, std::string_view before, std::string_view after) {
  std::string result;
  for (const std::string_view line : split(text, "\n")) {
    result.append(before).append(line).append(after);
  }
  return result;
}

std::string as_latin1(const std::string& text) { return replaced(text, "é", "\xE9"); }

std::string as_utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char c : as_latin1(text)) {
    bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  }
  return bytes;
}

TEST(PastedText, EncodingsAndWrappingGiveTheSameCasesWithoutAWarning) {
  const std::string text = clean_summary;
  const Suite wanted = load_text(text);
  ASSERT_EQ(names_of(wanted.cases), "silu/é bmm_softmax/1");
  const std::vector<std::string> forms{
      "\xEF\xBB\xBF" + text,
      "\xFF\xFE" + as_utf16(each_line(text, "", "\r\n"), false),
      "\xFE\xFF" + as_utf16(text, true),
      each_line(text, "", "\r"),
      each_line(text, "\u00A0\u200B", "\n"),
      each_line(text, "| ", " |\n") + "|\n",
      each_line(text, "|  | ", " |\n"),
      each_line(text, "| 17 | ", " |\n| --- | --- |\n"),
      each_line(replaced(text, "bmm_", "bmm\\_"), "| ", " |\n"),
      replaced(text, "\"silu\"", "// a note\n\"silu\""),
  };
  for (const std::string& form : forms) {
    const Suite suite = load_text(form);
    expect_same_cases(wanted, suite);
    EXPECT_EQ(join(suite.warnings), "");
  }
}

TEST(PastedText, PageTextIsPassedOverAndReportedOnce) {
  const Suite suite = load_text(std::string("Skip to [content] {here}\n\n[1] {\"other\": 1}\nRaw") +
                                clean_summary + "Sign in\n```\n");
  expect_same_cases(load_text(clean_summary), suite);
  ASSERT_EQ(suite.warnings.size(), 1U);
  EXPECT_TRUE(contains(suite.warnings[0], "5 lines, from line 1 ('Skip to') to line 12"));
}

TEST(PastedText, EveryCutIsAnError) {
  const std::string text = replaced(clean_summary, "é", "e");
  for (std::size_t size = 1; size < text.size(); ++size) {
    EXPECT_TRUE(contains(text_error(text.substr(0, size)), "cut short")) << size;
    EXPECT_NE(text_error(text.substr(size)), "loaded") << size;
  }
  EXPECT_TRUE(contains(text_error("title\n" + text.substr(0, 40)), "suite.txt: line 5: "));
}

TEST(PastedText, FaultsNameTheLineAndTheCause) {
  const std::string text = clean_summary;
  const std::vector<std::pair<std::string, std::string>> faults{
      {replaced(text, "\"N\": 5", "\"M\": 5"), "line 4: the key 'M' is repeated"},
      {replaced(text, "3,", "3"), "line 4: not valid JSON"},
      {replaced(text, "3,", "NaN,"), "line 4: not valid JSON"},
      {replaced(text, "3,", "1e999,"), "line 4: not valid JSON: number overflow"},
      {replaced(text, "\"M\"", "“M”"), "typographic quote"},
      {replaced(text, "\"silu\"", "silu"), "line 2: not valid JSON"},
      {replaced(text, "  },", "  }},"), "line 6: ',' is JSON that belongs to no document"},
      {text + "\n" + replaced(text, "3,", "4,"), "line 9: a second suite"},
      {"{\"a\":" + std::string(100000, '['), "line 1: nesting is deeper than the limit of 64"},
      {std::string(20000, '['), "nesting is deeper than the limit of 64"},
      {std::string("\x1F\x8B\x08\0abcdefgh", 12), "not a text file"},
      {"\xFF\xFE" + as_utf16(text, false).substr(0, 7), "line 2: not valid UTF-16LE"},
      {as_utf16(text, false), "UTF-16 with no byte-order mark. Save it as UTF-8"},
      {as_latin1(text), "line 4: not valid UTF-8 text; if its encoding is another, such as"},
      {"", "the file is empty"},
      {" \n", "the file is empty"},
      {R"({"name": "some-package"})", "no suite found"},
      {R"({"cases": []})", "no cases"},
      {std::string(max_suite_file_bytes + 1, ' '), "size limit of 16.0 MiB"},
  };
  for (const auto& [content, message] : faults) EXPECT_TRUE(contains(text_error(content), message));
}

TEST(PastedText, OneDocumentShownTwiceIsReadOnce) {
  const std::string text = clean_summary;
  EXPECT_EQ(load_text(text + "\nRaw\n" + text).cases.size(), 2U);
}

TEST(PastedText, AMissingFileIsToldApartFromAnUnknownName) {
  EXPECT_EQ(load_error("no/such.json"), "no/such.json: no such file");
  EXPECT_TRUE(contains(load_error("matmull"), "operators, such as matmul, matmul_add_rmsnorm,"));
  EXPECT_TRUE(contains(load_error("."), "folder"));
}

}  // namespace
}  // namespace kingpost::testing
