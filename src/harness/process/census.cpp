#include "harness/process/census.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "harness/process/process_table.h"

namespace kingpost {
namespace {

/// A driver may have any name, but it runs one of these. "compiling" is what
/// python/kingpost_worker/user_code/compilers.py calls a worker for that time.
bool is_compiler(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"compiling", "ninja", "make", "cc", "c++", "gcc", "g++", "cc1", "cc1plus", "f951", "lto1",
       "as", "collect2", "nvcc", "ptxas", "rustc"});
  return name.starts_with("clang") || std::ranges::count(names, name) > 0;
}

}  // namespace

Census take_census(pid_t keeper, pid_t command) {
  Census census;
  std::set<pid_t> compilers;
  for (const pid_t process : descendants_of(keeper)) {
    const std::optional<int64_t> bytes = status_bytes(process, "RssAnon:");
    if (!bytes) continue;  // It has ended.
    const bool compiles =
        is_compiler(process_name(process)) || compilers.contains(parent_of(process).value_or(0));
    if (compiles) compilers.insert(process);
    if (process == command) continue;
    (compiles ? census.compiler_bytes : census.other_bytes) += *bytes;
  }
  census.compiling = !compilers.empty();
  return census;
}

}  // namespace kingpost
