#include "harness/session/roster.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "harness/failure.h"
#include "harness/foreign/files.h"
#include "harness/foreign/foreign.h"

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

ForeignOptions foreign_options(const Settings& settings) {
  return {.executable = settings.executable,
          .threads = settings.context.threads,
          .kernel_flags = settings.kernel_flags,
          .cuda_architecture = settings.cuda_architecture,
          .timeout_seconds = settings.timeout_seconds,
          .compile_timeout_seconds = settings.compile_timeout_seconds,
          .memory_limit_bytes = settings.memory_limit_bytes};
}

class RosterBuilder {
 public:
  RosterBuilder(const Settings& settings, int memory)
      : settings_(settings), memory_(memory), options_(foreign_options(settings)) {}

  std::vector<Contestant> build() {
    if (!settings_.baseline.empty() && settings_.kernels.empty()) {
      reject("--baseline needs a --kernel to compare with it");
    }
    add("kingpost", Role::ours, build_command(settings_.executable));
    for (const std::string& rival : settings_.against) add_rival(rival);
    for (const std::string& path : settings_.kernels) add_kernel(path, Role::kernel);
    if (!settings_.baseline.empty()) add_kernel(settings_.baseline, Role::baseline);
    for (const std::string& command : settings_.runners) {
      add(command, Role::runner, runner_command(command));
    }
    return std::move(roster_);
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
    add(kernel_name(path, settings_), role, kernel_command(path, options_));
  }

  void add(const std::string& name, Role role, WorkerCommand found) {
    std::string unique = name;
    const auto taken = [&](const Contestant& other) { return other.name == unique; };
    for (int copy = 2; std::any_of(roster_.begin(), roster_.end(), taken); ++copy) {
      unique = fmt::format("{} ({})", name, copy);
    }
    roster_.push_back({unique, role, std::move(found.identity), std::move(found.compile_error),
                       std::move(found.files),
                       WorkerClient(std::move(found.command), settings_.executable, memory_)});
  }

  const Settings& settings_;
  int memory_;
  ForeignOptions options_;
  std::vector<Contestant> roster_;
};

}  // namespace

void Contestant::start(const Settings& settings) {
  // --timeout is about kernels: however short it is, a library still gets time to load.
  constexpr double runner_seconds = 10;
  constexpr double library_seconds = 120;
  worker.start(std::max(role == Role::runner ? runner_seconds : library_seconds,
                        settings.timeout_seconds.value_or(library_seconds)));
  if (role != Role::runner && !settings.kernels.empty() && settings.context.backend == "cpu") {
    worker.calibrate();
  }
}

Timekeeper timekeeper_of(const Contestant& contestant, std::span<Contestant* const> all,
                         const Case& test_case) {
  if (!contestant.worker.is_calibrated() || test_case.workload.is_llama()) {
    return Timekeeper::worker;
  }
  const bool has_old_build = std::ranges::any_of(all, &Contestant::is_old_build);
  return has_old_build && !contestant.is_user_code() ? Timekeeper::worker : Timekeeper::harness;
}

std::vector<Contestant> make_roster(const Settings& settings, int memory) {
  std::vector<Contestant> roster = RosterBuilder(settings, memory).build();
  for (Contestant& contestant : roster) {
    if (contestant.compile_error) continue;
    try {
      contestant.start(settings);
    } catch (const Failure& failure) {
      reject("the {} `{}` did not start as a worker: {}", role_name(contestant.role),
             contestant.name, failure.what());
    }
    contestant.identity = content_digest(contestant.identity + contestant.worker.info().version);
  }
  return roster;
}

std::vector<Contestant> make_model_roster(const Settings& settings, int memory) {
  const ForeignOptions options = foreign_options(settings);
  std::vector<Contestant> roster;
  const auto add = [&](const std::string& name, Role role) {
    WorkerClient worker(model_command(name, options), settings.executable, memory);
    roster.push_back({name, role, {}, {}, {}, std::move(worker), true});
  };
  add("kingpost", Role::ours);
  if (settings.timed || std::ranges::count(settings.against, eager_name) > 0) {
    add(eager_name, Role::peer);
    add(inductor_name, Role::peer);
  }
  for (Contestant& contestant : roster) contestant.start(settings);
  return roster;
}

}  // namespace kingpost
