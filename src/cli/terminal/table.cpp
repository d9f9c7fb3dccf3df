#include "cli/terminal/table.h"

#include <algorithm>

#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

struct Slot {
  int start = 0;
  int width = 0;  ///< 0 for a column that is left out.
  Align align = Align::left;
};

/// The width that the column needs for those of its cells that are no wider than `limit`.
int needed_width(const Column& column, std::size_t index, const std::vector<Row>& rows, int limit) {
  int width = 0;
  for (const Row& row : rows) {
    if (index >= row.size() || row[index].text.empty()) continue;
    const int cell = display_width(row[index].text);
    width = std::max(width, row[index].spans || cell > limit ? 1 : cell);
  }
  return width == 0 ? 0 : std::max(width, display_width(column.heading));
}

/// Places the slots side by side, and returns where the last one ends.
int place_slots(const std::vector<Column>& columns, std::vector<Slot>& slots) {
  int end = 0;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    slots[i].start = end == 0 ? 0 : end + columns[i].gap;
    if (slots[i].width > 0) end = slots[i].start + slots[i].width;
  }
  return end;
}

std::vector<Slot> lay_out(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  std::vector<Slot> slots(columns.size());
  for (int limit = page_width; limit > 0; --limit) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      slots[i].width = needed_width(columns[i], i, rows, columns[i].yields ? limit : page_width);
      slots[i].align = columns[i].align;
    }
    if (place_slots(columns, slots) <= page_width) break;
  }
  return slots;
}

int yielding_width(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  const std::vector<Slot> slots = lay_out(columns, rows);
  int width = 0;
  for (std::size_t i = 0; i < slots.size(); ++i) width += columns[i].yields ? slots[i].width : 0;
  return width;
}

std::vector<Column> with_best_headings(const std::vector<Column>& columns,
                                       const std::vector<Row>& rows) {
  std::vector<Column> shortened = columns;
  for (Column& column : shortened) {
    if (!column.short_heading.empty()) column.heading = column.short_heading;
  }
  return yielding_width(shortened, rows) > yielding_width(columns, rows) ? shortened : columns;
}

std::string render_row(const Row& row, const std::vector<Slot>& slots, const Palette& palette) {
  std::string lines;
  int cursor = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Cell& cell = row[i];
    if (cell.text.empty() || slots[i].width == 0) continue;
    const int width = display_width(cell.text);
    int start = slots[i].start;
    if (slots[i].align == Align::right && !cell.spans) start += slots[i].width - width;
    start = std::max(0, std::min(start, page_width - width));
    if (cursor > 0 && start <= cursor) {
      lines += '\n';
      cursor = 0;
    }
    lines += std::string(start - cursor, ' ') + palette(cell.ink, cell.text);
    cursor = start + width;
  }
  return lines + '\n';
}

}  // namespace

std::string render_table(std::vector<Column> columns, std::vector<Row> rows,
                         const Palette& palette) {
  for (Row& row : rows) {
    for (Cell& cell : row) cell.text = printable(cell.text);
  }
  columns = with_best_headings(columns, rows);
  std::vector<Slot> slots = lay_out(columns, rows);

  Row headings;
  for (const Column& column : columns) headings.push_back({column.heading, Ink::bold});
  std::string rule;
  const int width = std::min(place_slots(columns, slots), page_width);
  for (int i = 0; i < width; ++i) rule += palette.coloured ? "─" : "-";

  std::string table = render_row(headings, slots, palette) + palette(Ink::faint, rule) + '\n';
  for (const Row& row : rows) table += render_row(row, slots, palette);
  return table;
}

}  // namespace kingpost::cli
