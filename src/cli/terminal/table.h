// A table that fits the page without shortening a name.
#pragma once

#include <string>
#include <vector>

#include "cli/terminal/terminal.h"

namespace kingpost::cli {

enum class Align { left, right };

struct Column {
  std::string heading{};
  Align align = Align::left;
  int gap = 2;  ///< Spaces before it.
  /// It gives up room when the page is full. A longer cell then pushes the rest of its row to the
  /// next line, where it still stands under its headings.
  bool yields = false;
  /// Takes the heading's place if that lets more rows stay on one line.
  std::string short_heading{};
};

struct Cell {
  std::string text{};
  Ink ink = Ink::plain;
  /// The last cell of its row, which runs on across the later columns and widens none.
  bool spans = false;
};

using Row = std::vector<Cell>;

/// A row may have fewer cells than there are columns. A column with no text is left out.
std::string render_table(std::vector<Column> columns, std::vector<Row> rows,
                         const Palette& palette);

}  // namespace kingpost::cli
