// A review, in each form that it is read in. Names and messages are users' text, and each format
// keeps them from being taken for its own syntax.
#pragma once

#include <string>
#include <string_view>

#include "cli/terminal/terminal.h"
#include "history/compare/review.h"

namespace kingpost::cli {

std::string render_plain(const Review& review, const Palette& palette);
std::string render_json(const Review& review);
/// A pull-request comment, never longer than GitHub allows.
std::string render_markdown(const Review& review);
std::string render_html(const Review& review);
/// A file of page/, in which each {{NAME}} becomes the file of that name, or the data.
std::string render_page(std::string_view frame, const Json& data);
std::string render_csv(const Review& review);
std::string render_junit(const Review& review);

/// Whether a file is a report that this or an earlier release wrote, going by its first megabyte.
bool is_markdown_report(std::string_view text);
bool is_html_report(std::string_view text);
bool is_csv_report(std::string_view text);
bool is_junit_report(std::string_view text);

}  // namespace kingpost::cli
