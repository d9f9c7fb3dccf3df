#include "cli/arguments/help.h"

#include <fmt/core.h>

#include "cli/terminal/text.h"
#include "suites/load.h"

namespace kingpost::cli {

namespace {

std::string suite_footer(std::string_view examples) {
  const std::string suites =
      wrap(fmt::format("SUITE is a file, a built-in suite ({}), or an operator to be sized with "
                       "--set, such as matmul. `kingpost list --help` names them all.",
                       join(builtin_suite_names(), ", ")));
  return fmt::format("{}\n{}", suites, examples);
}

}  // namespace

std::string listing_footer(std::string_view examples) {
  std::string text = wrap(fmt::format(
      "SUITE is a file, a built-in suite ({}), or one of these, to be sized with --set.",
      join(builtin_suite_names(), ", ")));
  for (const auto& [family, names] : builtin_operator_families()) {
    text += wrap(fmt::format("{}: {}", family, join(names, ", ")), 2, 2);
  }
  return fmt::format("{}\n{}", text, examples);
}

std::string measuring_footer(std::string_view examples) {
  return suite_footer(examples) + R"(
Exit status: 0 nothing failed, 1 a case failed or regressed,
             2 bad usage, unreadable input, no case to run, or none of your code was checked,
             130 interrupted.)";
}

}  // namespace kingpost::cli
