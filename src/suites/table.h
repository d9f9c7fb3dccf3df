// A table in CSV, as a program wrote it or a spreadsheet saved it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"

namespace kingpost {

struct Table {
  struct Row {
    /// As a spreadsheet numbers it.
    std::size_t number = 0;
    std::vector<std::string> cells{};
  };

  char separator = ',';
  std::vector<std::string> header{};
  /// Those below the header that hold anything.
  std::vector<Row> rows{};

  /// Columns are named in any letter case.
  bool has(std::string_view column) const;
  /// Empty if there is no such column, or the row is short.
  std::string text(const Row& row, std::string_view column) const;
  /// These throw Error, naming the column. A decimal comma is read, but a mark that might as well
  /// part thousands is refused.
  double number(const Row& row, std::string_view column) const;
  int64_t integer(const Row& row, std::string_view column) const;
};

/// The table under the first of the leading rows that `is_wanted` takes for its header, with
/// commas, semicolons or tabs between the cells. `is_wanted` sees no rows.
std::optional<Table> find_table(std::string_view text,
                                const std::function<bool(const Table&)>& is_wanted);

}  // namespace kingpost
