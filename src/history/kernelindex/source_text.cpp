#include "history/kernelindex/source_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "history/kernelindex/yaml.h"
#include "text/encoding.h"

namespace kingpost::kernelindex {
namespace {

using Wanted = std::function<bool(const Field&)>;

/// Whether the line starts as `apiVersion:` or `- run:` does.
bool opens_yaml_member(std::string_view line) {
  if (line.starts_with("- ")) line.remove_prefix(2);
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  const auto end = std::ranges::find_if_not(line, is_letter) - line.begin();
  return end > 0 && line[0] >= 'a' && trim(line.substr(end, 2)) == ":";
}

/// Page text is what stands at the margin before the first key, or after the last.
FoundDocuments find_yaml(const std::string& text, const Wanted& wanted) {
  FoundDocuments found;
  const std::vector<std::string_view> lines = split(text, "\n");
  const auto first = std::ranges::find_if(lines, opens_yaml_member);
  if (first == lines.end()) return found;
  const auto is_prose = [](std::string_view line) {
    return !line.empty() && line.find_first_of(" \t#-") != 0 && !opens_yaml_member(line);
  };
  auto last = lines.end();
  while (!opens_yaml_member(last[-1]) && !(last[-1].starts_with("  ") && !trim(last[-1]).empty())) {
    --last;
  }
  last = std::find_if(last, lines.end(), is_prose);

  std::string kept;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    if (line >= first && line < last) {
      kept += *line;
    } else if (!line->starts_with('#') && *line != "---") {
      found.passed_over.add(line - lines.begin() + 1, *line);
    }
    kept += '\n';
  }
  for (Json& value : parse_yaml(kept)) {
    const Field root(std::make_shared<const Json>(std::move(value)));
    if (!wanted(root)) reject("it has YAML that is no KernelIndex document, record or submission");
    found.documents.push_back({root, 0});
  }
  return found;
}

FoundDocuments find_json_or_yaml(const std::string& text, const Wanted& wanted) {
  try {
    FoundDocuments found = find_documents(text, wanted);
    if (!found.documents.empty()) return found;
  } catch (const Error&) {
    // YAML's own braces need not be JSON.
    if (std::ranges::none_of(split(text, "\n"), opens_yaml_member)) throw;
  }
  return find_yaml(text, wanted);
}

/// Empty if the file has page text.
std::optional<FoundDocuments> find_as_written(std::string text, const Wanted& wanted) {
  std::erase(text, '\r');
  const bool indented_by_a_page =
      text.find("\n\u00A0") != std::string::npos || text.find(":\u00A0") != std::string::npos;
  if (indented_by_a_page) return std::nullopt;
  try {
    FoundDocuments found = find_json_or_yaml(text, wanted);
    if (!found.documents.empty() && found.passed_over.empty()) return found;
  } catch (const Error&) {
    return std::nullopt;  // The cleaned text either reads, or gives the error again.
  }
  return std::nullopt;
}

}  // namespace

FoundDocuments find_values(std::string_view bytes, const Wanted& wanted) {
  const std::string cleaned = decode_text(bytes);
  if (trim(cleaned).empty()) reject("the file is empty");
  // Cleaning drops characters, such as no-break spaces, that count towards a digest.
  if (cleaned != bytes) {
    if (auto found = find_as_written(to_utf8(bytes), wanted)) return std::move(*found);
  }
  return find_json_or_yaml(cleaned, wanted);
}

}  // namespace kingpost::kernelindex
