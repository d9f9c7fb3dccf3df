// The implementations in a session.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/launch/macros.h"
#include "harness/settings.h"
#include "harness/worker/client.h"

namespace kingpost {

struct Implementation {
  std::string name;
  Role role = Role::ours;
  std::string identity;
  std::optional<std::string> compile_error;
  std::shared_ptr<void> files;
  WorkerClient worker;
  /// Whether a kind of case has started it for itself.
  bool belongs_to_kind = false;
  /// For a user's kernel: tuned parameters, which take the place of the case's own.
  KnobValues parameters{};
  /// For kingpost's kernels, while they are being tuned: the choices to use in place of any file's.
  std::optional<Choices> choices{};
  /// For a user's kernel that is being tuned: the names that `--sweep` gave.
  std::vector<std::string> swept{};
  /// For one that is compiled, and the values that it was last compiled with.
  std::shared_ptr<KernelMacros> macros{};
  KnobValues defined{};
  /// In a session that stays warm: its best route for each case that it has passed, by name.
  std::map<std::string, std::string> settled{};

  bool is_user_kernel() const { return role == Role::kernel || role == Role::baseline; }
  /// User code is guarded against cheating, and may heed a case's parameters.
  bool is_user_code() const { return is_user_kernel() || role == Role::runner; }

  /// In a run with windows: whether it is a build that does not know them.
  bool is_old_build() const { return role == Role::build && !worker.is_calibrated(); }

  /// Starts a new process in place of any that it has.
  void start(const Settings& settings);
  /// Compiles it again if some of them are macros.
  void set_parameters(const KnobValues& values, const Settings& settings);
};

/// Finds, compiles and starts all that the settings name, with ours first. The settings must state
/// their executable and threads. Throws Error if one is missing.
std::vector<Implementation> start_implementations(const Settings& settings, int memory);

/// Finds, compiles and starts one more kernel. Throws Error if it is missing.
Implementation start_kernel(const std::string& path, const LaunchOptions& options,
                            const Settings& settings, int memory);

}  // namespace kingpost
