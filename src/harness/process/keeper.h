// The keeper: a small process between the harness and a command, so that nothing the command starts
// is left behind. It adopts orphans, and kills them all when the command ends or when its lifeline
// to the harness closes, which happens however the harness dies. It also gives the command a folder
// as its TMPDIR, and removes that when the lifeline closes.
//
// On the lifeline it sends two ints: the command's process id, and later its wait status.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace kingpost {

/// The environment variable that carries one word of the command to a keeper.
std::string keeper_variable(std::size_t word);

/// The one that names the folder which it is to make.
inline constexpr const char* scratch_variable = "KINGPOST_KEEP_SCRATCH";

/// The one that names a child which it has already, in place of a command.
inline constexpr const char* child_variable = "KINGPOST_KEEP_CHILD";

/// If this process was started as a keeper, does that work and returns its exit status.
std::optional<int> keep_if_asked();

/// The null-terminated form that `exec` takes. It points into `words`.
std::vector<char*> c_strings(std::vector<std::string>& words);

}  // namespace kingpost
