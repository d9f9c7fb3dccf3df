// What /proc says about other processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"

namespace kingpost {

/// Children, their children, and so on. Each comes after its parent.
std::vector<pid_t> descendants_of(pid_t ancestor);

/// These are empty if the process has ended.
std::optional<pid_t> parent_of(pid_t process);
std::string process_name(pid_t process);
std::vector<pid_t> threads_of(pid_t process);

/// A size in /proc/PID/status, such as "VmRSS:". Empty if the process has ended.
std::optional<int64_t> status_bytes(pid_t process, std::string_view field);

}  // namespace kingpost
