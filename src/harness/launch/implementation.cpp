#include "harness/launch/implementation.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "harness/launch/commands.h"
#include "harness/launch/compiler.h"

namespace kingpost {
namespace {

namespace fs = std::filesystem;

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

WorkerCommand build_command(const std::string& path) {
  return {.command = {{fs::absolute(path), "worker"}},
          .identity = content_digest(read_user_file(path, "build"))};
}

/// A runner's code is taken to be the files that its command names.
WorkerCommand runner_command(const std::string& command) {
  std::string code = command;
  std::istringstream words(command);
  for (std::string word; words >> word;) {
    if (is_file(word)) code += content_digest(read_user_file(word, "runner's file"));
  }
  return {.command = {{"/bin/sh", "-c", command}}, .identity = content_digest(code)};
}

/// The file's name, or its path if another kernel has that name too.
std::string kernel_name(const std::string& path, const Settings& settings) {
  const fs::path name = fs::path(path).filename();
  if (name.empty()) return path;
  const auto clashes = [&](const std::string& other) {
    return other != path && fs::path(other).filename() == name;
  };
  const bool shared = clashes(settings.baseline) ||
                      std::any_of(settings.kernels.begin(), settings.kernels.end(), clashes);
  return shared ? path : name.string();
}

class ImplementationFinder {
 public:
  ImplementationFinder(const Settings& settings, LaunchOptions options, int memory)
      : settings_(settings), memory_(memory), options_(std::move(options)) {}

  Implementation one_kernel(const std::string& path) && {
    add_kernel(path, Role::kernel);
    return std::move(implementations_.front());
  }

  std::vector<Implementation> build() {
    if (!settings_.baseline.empty() && !settings_.has_kernels()) {
      reject("--baseline needs a --kernel to compare with it");
    }
    if (!settings_.without_ours) add("kingpost", Role::ours, build_command(settings_.executable));
    for (const std::string& rival : settings_.against) add_rival(rival);
    for (const std::string& path : settings_.kernels) add_kernel(path, Role::kernel);
    if (!settings_.baseline.empty()) add_kernel(settings_.baseline, Role::baseline);
    for (const std::string& command : settings_.runners) {
      add(command, Role::runner, runner_command(command));
    }
    return std::move(implementations_);
  }

 private:
  void add_rival(const std::string& rival) {
    const std::vector<std::string> peers = peer_names();
    if (std::find(peers.begin(), peers.end(), rival) != peers.end()) {
      add(rival, Role::peer, peer_command(rival, options_));
    } else if (is_file(rival) && access(rival.c_str(), X_OK) == 0) {
      add(rival, Role::build, build_command(rival));
    } else {
      reject("--against {}: this is neither a peer ({}) nor the path of a kingpost binary", rival,
             fmt::join(peers, ", "));
    }
  }

  void add_kernel(const std::string& path, Role role) {
    const bool is_commit = role == Role::baseline && settings_.baseline_copy;
    const fs::path file = is_commit ? *settings_.baseline_copy : path;
    add(is_commit ? file.filename().string() + "@" + path : kernel_name(path, settings_), role,
        kernel_command(file, options_));
    if (!needs_compiling(file)) return;
    implementations_.back().macros = std::make_shared<KernelMacros>(file, options_);
  }

  void add(const std::string& name, Role role, WorkerCommand found) {
    std::string unique = name;
    const auto taken = [&](const Implementation& other) { return other.name == unique; };
    for (int copy = 2; std::any_of(implementations_.begin(), implementations_.end(), taken);
         ++copy) {
      unique = fmt::format("{} ({})", name, copy);
    }
    implementations_.push_back(
        {unique, role, std::move(found.identity), std::move(found.compile_error),
         std::move(found.files),
         WorkerClient(std::move(found.command), settings_.executable, memory_)});
  }

  const Settings& settings_;
  int memory_;
  LaunchOptions options_;
  std::vector<Implementation> implementations_;
};

void start_first(Implementation& implementation, const Settings& settings) {
  if (implementation.compile_error) return;
  try {
    implementation.start(settings);
  } catch (const Failure& failure) {
    reject("the {} `{}` did not start as a worker: {}", role_name(implementation.role),
           implementation.name, failure.what());
  }
  implementation.identity =
      content_digest(implementation.identity + implementation.worker.info().version);
}

}  // namespace

void Implementation::start(const Settings& settings) {
  // --timeout is about kernels: however short it is, a library still gets time to load.
  constexpr double runner_seconds = 10;
  constexpr double library_seconds = 120;
  worker.start(std::max(role == Role::runner ? runner_seconds : library_seconds,
                        settings.timeout_seconds.value_or(library_seconds)));
  if (role != Role::runner && settings.has_kernels() && settings.context.backend == "cpu") {
    worker.calibrate();
  }
}

void Implementation::set_parameters(const KnobValues& values, const Settings& settings) {
  parameters = values;
  if (!macros || macros->among(values) == defined) return;
  defined = macros->among(values);
  WorkerCommand built = macros->compile(defined);
  compile_error = std::move(built.compile_error);
  worker.set_command(std::move(built.command));
  // Whose clock times it is decided before it next starts.
  if (!compile_error && !worker.is_calibrated()) start(settings);
}

std::vector<Implementation> start_implementations(const Settings& settings, int memory) {
  std::vector<Implementation> implementations =
      ImplementationFinder(settings, launch_options(settings), memory).build();
  for (Implementation& implementation : implementations) start_first(implementation, settings);
  return implementations;
}

Implementation start_kernel(const std::string& path, const LaunchOptions& options,
                            const Settings& settings, int memory) {
  Implementation kernel = ImplementationFinder(settings, options, memory).one_kernel(path);
  start_first(kernel, settings);
  return kernel;
}

}  // namespace kingpost
