// The test names of AMD's IRON, one to a line, perhaps as copied from a page of CI results.
// suites/graphs/iron-names.json has the forms that a name can take, and what each means.
#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "suites/document.h"
#include "suites/embedded.h"
#include "suites/graph_template.h"
#include "suites/iron_tests.h"
#include "suites/llama_case.h"
#include "suites/readers.h"
#include "suites/values.h"

namespace kingpost {
namespace {

constexpr std::size_t longest_iron_name = 200;
constexpr std::size_t longest_iron_line = 1 << 20;
constexpr std::size_t most_iron_mentions = 10 * max_suite_cases;
// The results page runs these two into the names beside them.
constexpr std::string_view iron_heading_end = "Trends";
constexpr std::string_view iron_no_metrics = "No metrics available.";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_small_letter(char c) { return c >= 'a' && c <= 'z'; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

/// The length of the True, False or number at the start of `text`.
std::size_t capture_length(std::string_view text) {
  if (text.starts_with("True")) return 4;
  if (text.starts_with("False")) return 5;
  std::size_t end = 0;
  const auto take_digits_after = [&](std::string_view mark) {
    std::size_t next = end + mark.size();
    if (!text.substr(end).starts_with(mark) || next >= text.size() || !is_digit(text[next])) return;
    while (next < text.size() && is_digit(text[next])) ++next;
    end = next;
  };
  take_digits_after(text.starts_with('-') ? "-" : "");
  if (end > 0) take_digits_after(".");
  if (end > 0) take_digits_after("e-");
  return end;
}

/// Nothing but the end, a glued sentence or closing punctuation may follow a name.
bool may_follow_name(std::string_view rest) {
  rest = rest.substr(0, rest.find_last_not_of(".,:;`*)") + 1);
  // A word, and not a unit or a type such as K or FP8, which would be part of the name.
  return rest.empty() || (rest.size() > 1 && is_capital(rest.front()) &&
                          std::ranges::all_of(rest.substr(1), is_small_letter));
}

struct IronName {
  std::string text;
  std::optional<Field> form{};  ///< Empty for a name of no known form.
  Attributes captures{};
  std::optional<IronTest> test{};  ///< Set in the form's place for a name of pairs.
};

std::optional<IronName> match_form(const Field& form, std::string_view word) {
  IronName name{{}, form};
  std::string_view pattern = form.key();
  std::string_view rest = word;
  while (!pattern.empty()) {
    const std::string_view literal = pattern.substr(0, pattern.find('<'));
    if (!rest.starts_with(literal)) return std::nullopt;
    rest.remove_prefix(literal.size());
    pattern.remove_prefix(literal.size());
    if (pattern.empty()) break;
    const std::size_t length = capture_length(rest);
    if (length == 0) return std::nullopt;
    const std::size_t close = pattern.find('>');
    name.captures[std::string(pattern.substr(1, close - 1))] = parse_value(rest.substr(0, length));
    rest.remove_prefix(length);
    pattern.remove_prefix(close + 1);
  }
  // pytest numbers duplicates, with an underscore first if the name ends in a digit.
  const std::string_view joint = is_digit(word[word.size() - rest.size() - 1]) ? "_" : "";
  if (rest.starts_with(joint) && rest.size() > joint.size() && is_digit(rest[joint.size()])) {
    rest.remove_prefix(joint.size() + 1);
  }
  if (!may_follow_name(rest)) return std::nullopt;
  name.text = word.substr(0, word.size() - rest.size());
  return name;
}

/// Whether a word has the look of a test's name: an identifier with sizes in it, and no file name.
bool looks_like_test_name(std::string_view word) {
  const auto in_name = [](char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-';
  };
  if (word.empty() || !is_letter(word[0]) || !std::ranges::all_of(word, in_name)) return false;
  const std::string_view extension = word.substr(std::min(word.rfind('.'), word.size()));
  if (extension.size() > 1 && is_letter(extension[1])) return false;
  int sizes = 0;
  for (std::size_t i = 1; i < word.size(); ++i) {
    if (is_digit(word[i]) && (word[i - 1] == '_' || word[i - 1] == 'x')) ++sizes;
  }
  return sizes >= 2 && word.find('_') != std::string_view::npos;
}

class IronScanner {
 public:
  /// The names on a line. `prose` is set if it has anything else.
  std::vector<IronName> scan(std::string_view line, bool& prose) const {
    if (const std::optional<IronTest> test = find_iron_test(line);
        test && !match(test->pairs) && forms_begun_by(test->pairs).empty()) {
      return {{.text = test->name(), .test = test}};
    }
    std::vector<IronName> names;
    for (const std::string_view sentence : split(line, iron_no_metrics)) {
      for (const std::string_view cell : split(sentence, "|")) scan_cell(cell, names, prose);
    }
    return names;
  }

  /// The forms of the operator that a name starts with, for a name that fits none of them.
  std::vector<std::string> forms_begun_by(std::string_view word) const {
    std::vector<std::string> patterns;
    for (const Field& form : forms_) {
      const std::string_view start = std::string_view(form.key()).substr(0, form.key().find('<'));
      if (start.ends_with('_') && word.starts_with(start) &&
          capture_length(word.substr(start.size())) > 0) {
        patterns.push_back(form.key());
      }
    }
    return patterns;
  }

 private:
  /// A name counts if it leads its cell or is glued to a heading, and not where prose mentions it.
  void scan_cell(std::string_view cell, std::vector<IronName>& names, bool& prose) const {
    std::string spaced(cell);
    std::ranges::replace(spaced, '\t', ' ');
    std::vector<std::string_view> words = split(spaced, " ");
    std::erase_if(words, [](std::string_view word) {
      return std::ranges::none_of(word, is_letter);  // Bullets, numbering and check marks.
    });
    bool leading = true;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string_view word = without_markup(words[i]);
      std::optional<IronName> name = leading ? match(word) : std::nullopt;
      // "mha" and "swiglu" are also words, with which a sentence may begin.
      const bool plain_word = name && word.find('_') == std::string_view::npos;
      if (plain_word && i + 1 < words.size() && name->text == word && !match(words[i + 1])) {
        name.reset();
      }
      if (!name) {
        name = match_glued(word);
        if (!name && leading && is_unknown_name(word)) name = IronName{std::string(word)};
        leading = name && name->text == word;
        prose = prose || !leading;
      }
      if (name) names.push_back(std::move(*name));
    }
  }

  /// Takes off Markdown's marks, and pytest's `test_gelu[...]`.
  static std::string_view without_markup(std::string_view word) {
    if (word.ends_with(']')) word = word.substr(0, word.size() - 1).substr(word.find('[') + 1);
    word.remove_prefix(std::min(word.find_first_not_of("`*"), word.size()));
    return word.substr(0, word.find_last_not_of("`*") + 1);
  }

  bool is_unknown_name(std::string_view word) const {
    // Such as mha_8 or llama_3.2_1b_int8.
    const auto extends = [word](const Field& form) {
      return word.starts_with(form.key()) && word.substr(form.key().size()).starts_with('_');
    };
    return word.size() <= longest_iron_name &&
           (looks_like_test_name(word) || !forms_begun_by(word).empty() ||
            (word.find(".py") == std::string_view::npos && std::ranges::any_of(forms_, extends)));
  }

  std::optional<IronName> match(std::string_view word) const {
    if (word.size() > longest_iron_name) return std::nullopt;
    for (const Field& form : forms_) {
      if (word.empty() || form.key().front() != word.front()) continue;
      if (std::optional<IronName> name = match_form(form, word)) return name;
    }
    return std::nullopt;
  }

  std::optional<IronName> match_glued(std::string_view word) const {
    if (word.starts_with(iron_heading_end)) {
      word.remove_prefix(iron_heading_end.size());
      if (std::optional<IronName> name = match(word)) return name;
      if (is_unknown_name(word)) return IronName{std::string(word)};
      return std::nullopt;
    }
    // Any other heading: a capitalised word, too long to be part of an operator's name (PRelu).
    if (word.empty() || !is_capital(word[0])) return std::nullopt;
    for (std::size_t i = 3; i < std::min(word.size(), longest_iron_name); ++i) {
      if (word[i - 1] == '_') break;
      if (std::optional<IronName> name = match(word.substr(i))) return name;
    }
    return std::nullopt;
  }

  std::vector<Field> forms_ =
      parse_document(embedded_suite_file("graphs/iron-names.json")).members();
};

void fill_iron_case(const IronName& name, const Field& form, const GraphLibrary& graphs,
                    Case& target) {
  const GraphTemplate& graph = graphs.at(form.at("graph").text());
  target.workload = graph.instantiate(iron_values(form, graph, name.captures));
  // A capture in capitals is a size, which the shapes show. The others place the work.
  for (const auto& [capture, value] : name.captures) {
    if (!is_capital(capture.front())) target.parameters[capture] = value;
  }
  for (const Field& parameter : form.members_of("parameters")) {
    target.parameters[parameter.key()] = parameter.attribute();
  }
}

[[noreturn]] void refuse_iron_name(const IronName& name, const IronScanner& scanner) {
  const std::vector<std::string> forms = scanner.forms_begun_by(name.text);
  if (forms.empty()) fail(ErrorKind::unsupported, "kingpost does not know this IRON operator");
  reject("the name is cut short or misspelt; expected {}", join(forms, " or "));
}

}  // namespace

bool has_iron_names(std::string_view text) {
  const IronScanner scanner;
  for (const std::string_view line : split(text, "\n")) {
    bool prose = false;
    for (const IronName& name : scanner.scan(line.substr(0, longest_iron_line), prose)) {
      if (name.form || name.test || name.text.find("_cols_") != std::string::npos) return true;
    }
  }
  return false;
}

bool is_iron_table(const Table& table) { return table.has("Test Path") && table.has("Test"); }

void read_iron_table(const Table& table, SuiteBuilder& builder) {
  std::string lines;
  for (std::size_t line = 1; const Table::Row& row : table.rows) {
    lines.append(row.number - std::exchange(line, row.number), '\n');
    lines += fmt::format("{}[{}]", table.text(row, "Test Path"), table.text(row, "Test"));
  }
  read_iron_names(lines, builder);
}

void read_iron_names(std::string_view text, SuiteBuilder& builder) {
  builder.set_name("iron");
  const IronScanner scanner;
  GraphLibrary graphs = builtin_graphs();
  graphs.emplace("llama", llama_graph());
  PassedOver passed_over;
  std::set<std::string> seen;
  std::size_t number = 0;
  std::size_t mentions = 0;
  for (const std::string_view line : split(text, "\n")) {
    ++number;
    if (line.size() > longest_iron_line) {
      reject("line {}: a line is over the limit of {}", number, format_bytes(longest_iron_line));
    }
    bool prose = false;
    for (const IronName& name : scanner.scan(line, prose)) {
      if (++mentions > most_iron_mentions) {
        reject("line {}: the file is over the limit of {} names, repeats included", number,
               most_iron_mentions);
      }
      if (!seen.insert(name.text).second) continue;
      builder.add(name.text, [&](Case& added) {
        try {
          if (name.test) return fill_iron_test(*name.test, added);
          if (!name.form) refuse_iron_name(name, scanner);
          fill_iron_case(name, *name.form, graphs, added);
        } catch (const Error& error) {
          if (error.kind() == ErrorKind::unsupported) throw;
          reject("line {}: {}", number, error.what());
        }
      });
    }
    if (prose && !trim(line).starts_with("# ")) passed_over.add(number, line);
  }
  if (!passed_over.empty()) builder.warn(passed_over.describe());
}

}  // namespace kingpost
