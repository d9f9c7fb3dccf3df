#include "suites/other_formats.h"

#include <algorithm>

#include "base/error.h"
#include "suites/document.h"
#include "suites/kernelbench_times.h"
#include "suites/table.h"

namespace kingpost {
namespace {

bool has_line_with(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(split(text, "\n"), [&](std::string_view line) {
    return std::ranges::any_of(starts, [&](auto start) { return trim(line).starts_with(start); });
  });
}

bool opens_with_bracket(std::string_view text) { return trim(text).find_first_of("{[") == 0; }

std::string describe_json(const Field& root) {
  if (is_kernelbench_times(root)) {
    return "KernelBench's published times, which `kingpost records import` takes";
  }
  if (root.has("definition") && root.has("sources")) {
    return "a solution to a definition, whose source --kernel takes";
  }
  const bool is_list = root.is_array() && !root.items().empty();
  const Field object = is_list ? root.items().front() : root;
  if (!object.is_object()) return "a JSON list";
  std::vector<std::string> keys;
  for (const Field& member : object.members()) keys.push_back(member.key());
  return fmt::format("{} with the keys {}", is_list ? "a JSON list of objects" : "a JSON object",
                     excerpt(join(keys), 100));
}

std::string describe_text(std::string_view text) {
  if (has_line_with(text, {"<!DOCTYPE", "<!doctype", "<html", "<?xml"})) return "HTML or XML";
  if (has_line_with(text, {"```"})) return "Markdown";
  if (has_line_with(text, {"import ", "def "})) return "Python, whose file's name must end in .py";
  if (opens_with_bracket(text)) {
    const FoundDocuments found = find_documents(text, [](const Field&) { return true; });
    if (!found.documents.empty()) return describe_json(found.documents.front().root);
  }
  const std::optional<Table> table =
      find_table(text, [](const Table& each) { return each.header.size() > 2; });
  const auto is_full = [&](const Table::Row& row) {
    return row.cells.size() == table->header.size();
  };
  if (table && !table->rows.empty() && is_full(table->rows.front())) {
    return "a table with the columns " + excerpt(join(table->header), 100);
  }
  return has_line_with(text, {"apiVersion:", "---"}) ? "YAML" : "plain text";
}

}  // namespace

bool may_be_json(std::string_view text) {
  if (has_line_with(text, {"```"})) return has_line_with(text, {"{", "[{"});
  return text.find("\":") != text.npos || opens_with_bracket(text);
}

void refuse_format(std::string_view text) {
  reject(
      "no suite found in it; it looks like {}. kingpost reads its own format, a WebGPU bench.json, "
      "NKIBench's summary.json, AMD's problem lists and tables, IRON's test names and table, "
      "KernelIndex records, the definitions of FlashInfer-Bench and SOL-ExecBench, ONNX models, "
      "and "
      "KernelBench problems and tasks in Python",
      describe_text(text));
}

}  // namespace kingpost
