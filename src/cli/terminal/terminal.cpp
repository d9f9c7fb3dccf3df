#include "cli/terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "cli/terminal/text.h"

namespace kingpost::cli {
namespace {

std::string_view environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool write_and_flush(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

void show_labelled(Ink ink, std::string_view label, std::string_view message) {
  show_status(fmt::format("kingpost: {} {}", palette_for(stderr)(ink, label),
                          message.empty() ? "\n" : indent_lines(message, 2).substr(2)));
}

}  // namespace

std::string Palette::operator()(Ink ink, std::string_view text) const {
  if (!coloured || ink == Ink::plain || text.empty()) return std::string(text);
  constexpr auto codes = std::to_array<std::string_view>({"0", "1", "2", "32", "1;31", "33"});
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<int>(ink)), text);
}

bool is_interactive(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && environment_text("TERM") != "dumb";
}

int terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                          : page_width;
}

Palette palette_for(std::FILE* stream) {
  return {is_interactive(stream) && environment_text("NO_COLOR").empty()};
}

void show(std::FILE* stream, std::string_view text) {
  if (write_and_flush(stream, text) || errno == EPIPE) return;
  fail(ErrorKind::runtime, "cannot write the output: {}", std::generic_category().message(errno));
}

void show_status(std::string_view text) { write_and_flush(stderr, text); }
void show_warning(std::string_view message) { show_labelled(Ink::doubtful, "warning:", message); }
void show_error(std::string_view message) { show_labelled(Ink::bad, "error:", message); }

}  // namespace kingpost::cli
