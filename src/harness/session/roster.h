// The implementations in a session.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/session.h"
#include "harness/worker/client.h"

namespace kingpost {

struct Contestant {
  std::string name;
  Role role = Role::ours;
  std::string identity;
  std::optional<std::string> compile_error;
  std::shared_ptr<void> files;
  WorkerClient worker;
  /// Whether it is one of the workers for PyTorch models.
  bool runs_models = false;
  /// For a user's kernel: tuned parameters, which take the place of the case's own.
  KnobValues parameters{};
  /// For kingpost's kernels, while they are being tuned: the choices to use in place of any file's.
  std::optional<Choices> choices{};

  /// User code is guarded against cheating, and may heed a case's parameters.
  bool is_user_code() const {
    return role == Role::kernel || role == Role::baseline || role == Role::runner;
  }

  /// In a run with windows: whether it is a build that does not know them.
  bool is_old_build() const { return role == Role::build && !worker.is_calibrated(); }

  /// Starts a new process in place of any that it has.
  void start(const Settings& settings);
};

/// Whose clock times an implementation's calls.
enum class Timekeeper : std::uint8_t { worker, harness };

/// The harness does wherever there is a user's kernel and the back end is the processor, unless the
/// worker is a runner, or is or meets an old build. `all` are those in the case.
Timekeeper timekeeper_of(const Contestant& contestant, std::span<Contestant* const> all,
                         const Case& test_case);

/// Finds, compiles and starts all that the settings name, with ours first. The settings must state
/// their executable and threads. Throws Error if one is missing.
std::vector<Contestant> make_roster(const Settings& settings, int memory);

/// Those that run a PyTorch model: kingpost's back end for torch.compile and, if there is anything
/// to time, eager PyTorch and Inductor.
std::vector<Contestant> make_model_roster(const Settings& settings, int memory);

}  // namespace kingpost
