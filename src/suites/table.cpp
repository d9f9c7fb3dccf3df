#include "suites/table.h"

#include <csv.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "suites/suite_builder.h"
#include "text/strings.h"

namespace kingpost {
namespace {

constexpr std::size_t most_leading_bytes = 1 << 14;
constexpr std::size_t most_cells_in_a_row = 1024;

struct ParsedRows {
  std::vector<Table::Row> filled;
  Table::Row next{1};
};

std::vector<Table::Row> parse_rows(std::string_view text, char separator) {
  const auto end_cell = [](void* data, std::size_t size, void* state) {
    std::vector<std::string>& cells = static_cast<ParsedRows*>(state)->next.cells;
    if (cells.size() == most_cells_in_a_row) return;
    cells.emplace_back(trim({static_cast<const char*>(data), size}));
  };
  const auto end_row = [](int /*terminator*/, void* state) {
    auto& [filled, next] = *static_cast<ParsedRows*>(state);
    Table::Row row = std::exchange(next, {next.number + 1});
    // The builder refuses a suite that is even one case over its limit.
    const bool has_room = filled.size() < 2 * max_suite_cases;
    if (has_room && !std::ranges::all_of(row.cells, &std::string::empty)) {
      filled.push_back(std::move(row));
    }
  };
  ParsedRows rows;
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  csv_set_space_func(&parser, [](unsigned char c) { return static_cast<int>(c == ' '); });
  csv_parse(&parser, text.data(), text.size(), end_cell, end_row, &rows);
  csv_fini(&parser, end_cell, end_row, &rows);
  csv_free(&parser);
  return std::move(rows.filled);
}

std::size_t column_of(const Table& table, std::string_view column) {
  return std::ranges::find(table.header, lower_case(column), lower_case) - table.header.begin();
}

/// Such as 105,000 with that mark.
bool may_part_thousands(std::string_view text, char mark) {
  const std::size_t at = text.find(mark);
  return at >= 1 && at <= 3 && at + 4 == text.size() && text.front() != '0';
}

}  // namespace

bool Table::has(std::string_view column) const { return column_of(*this, column) < header.size(); }

std::string Table::text(const Row& row, std::string_view column) const {
  const std::size_t index = column_of(*this, column);
  return index < std::min(header.size(), row.cells.size()) ? row.cells[index] : "";
}

double Table::number(const Row& row, std::string_view column) const {
  const std::string cell = text(row, column);
  std::string digits = cell;
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last || !std::isfinite(value) ||
      (separator == ',' && may_part_thousands(cell, ','))) {
    reject("{}: expected a number with nothing between its thousands, not {}", column,
           excerpt(cell));
  }
  return value;
}

int64_t Table::integer(const Row& row, std::string_view column) const {
  const std::string cell = text(row, column);
  const double value = number(row, column);
  if (value != std::floor(value) || std::abs(value) > 0x1p53 || may_part_thousands(cell, '.') ||
      may_part_thousands(cell, ',')) {
    reject("{}: expected a whole number with nothing between its thousands, not {}", column,
           excerpt(cell));
  }
  return static_cast<int64_t>(value);
}

std::optional<Table> find_table(std::string_view text,
                                const std::function<bool(const Table&)>& is_wanted) {
  for (const char separator : {',', ';', '\t'}) {
    for (const Table::Row& leading : parse_rows(text.substr(0, most_leading_bytes), separator)) {
      Table table{separator, leading.cells};
      if (!is_wanted(table)) continue;
      table.rows = parse_rows(text, separator);
      std::erase_if(table.rows, [&](const Table::Row& row) {
        return row.number <= leading.number || row.cells == table.header;
      });
      return table;
    }
  }
  return std::nullopt;
}

}  // namespace kingpost
