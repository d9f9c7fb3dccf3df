// The harness's side of the protocol.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "harness/process/freezer.h"
#include "harness/process/process.h"
#include "harness/worker/executor.h"
#include "harness/worker/frame.h"
#include "harness/worker/left_results.h"
#include "suites/case.h"

namespace kingpost {

/// What a worker is told about a case.
struct CaseOffer {
  const Case& test_case;
  const ContextOptions& context;
  std::uint64_t seed;
  const FrameLayout& layout;
  int64_t memory_bytes;
  Math math = Math::exact;
  /// Laid over the case's own.
  KnobValues parameters{};
  std::optional<std::string> model_file{};
  /// The parameters that it must read.
  std::vector<std::string> swept{};
  /// Whether the same case will come again, so that the worker may keep it.
  bool stays = false;
};

/// What a worker may say of a PyTorch model as it frees it. These are the fields of a Result.
struct Release {
  std::optional<double> kingpost_share;
  std::optional<bool> only_pytorch;
};

/// Calls on the first frames, timed by the harness.
struct Window {
  int64_t frames = 1;
  /// Whether the worker may leave its results in its own memory, and say where.
  bool by_address = false;
  /// Each runs while the worker is stopped: one to write the frames, and one to take the results.
  std::function<void()> fill;
  std::function<void(const LeftResults&)> capture;
};

/// A worker, whose process is stopped except while it answers. Each request throws Failure if it
/// goes wrong; unless that was an error reply, the process is then gone.
class WorkerClient {
 public:
  WorkerClient(Command command, std::string executable, int memory);

  bool running() const { return process_ != nullptr; }
  const Command& command() const { return command_; }
  /// For the next process. It stops any that there is.
  void set_command(Command command);
  /// Starts a new process and greets it.
  void start(double seconds);
  void stop();
  /// For a process that has loaded no user code: readies it for windows, if it knows them, by
  /// timing empty ones. From then on its descendants are stopped too, wherever they go.
  void calibrate();
  bool is_calibrated() const { return !empty_windows_ns_.empty(); }

  /// From the greeting, as the last `prepare` amended it.
  const WorkerInfo& info() const { return info_; }
  /// How long the last `start` took.
  double start_seconds() const { return start_seconds_; }
  Process& process() { return *process_; }

  /// For each request from now on. The time is for one call.
  void set_limits(const Limits& limits) { limits_ = limits; }

  /// Returns the routes, of which there is at least one.
  std::vector<std::string> open_case(const CaseOffer& offer);
  /// `constants` has an entry for each input, set for the constants. They pass through `window`.
  Preparation prepare(const std::string& route, const std::vector<SourcePtr>& constants,
                      std::span<std::byte> window, Parallel& parallel,
                      const std::optional<Choices>& choices);
  std::vector<double> run(int64_t frames, int64_t flush_bytes);
  std::vector<double> repeat(int64_t samples, int64_t calls, int64_t flush_bytes);
  /// The nanoseconds of all the calls. They include all the time in which any part of the worker
  /// could run, from the start of `fill` to the end of `capture`.
  double window(const Window& window);
  /// How often the worker has been found to have run while it was stopped, since this was asked.
  int take_escapes() { return std::exchange(escapes_, 0); }
  /// For a Llama case: times the tokens that followed the last call's prompt, again.
  double decode();
  /// The share of the last times that prompts took, if the worker stated it.
  std::optional<double> prefill_share() const { return prefill_share_; }
  /// Has the worker make calls for about `seconds`, or up to `overrun` more, and say where the time
  /// went.
  Json profile(double seconds, double overrun);
  Release release();

 private:
  Json exchange(const Json& request, const Limits& limits);
  /// Lets the worker run until it has answered `line`, which is a request of that type.
  std::string converse(const std::string& line, std::string_view type, const Limits& limits);
  Json read_reply(const std::string& line);
  bool has_slipped();
  /// With the cost of starting and stopping the worker.
  double whole_window(const Window& window);
  Json ask(const Json& request, std::string_view reply_type, const Limits& limits);
  std::vector<double> ask_times(const Json& request, int64_t count);
  [[noreturn]] void refuse(const std::string& fault, const std::string& line);

  Command command_;
  std::string executable_;
  int memory_;
  Limits limits_;
  std::unique_ptr<Process> process_;
  std::optional<Freezer> freezer_;
  Freezer::Clock::time_point stopped_;
  Descriptor worker_memory_;
  bool serves_windows_ = false;
  /// From all its processes so far.
  std::vector<double> empty_windows_ns_;
  int escapes_ = 0;
  WorkerInfo greeting_;
  WorkerInfo info_;
  double start_seconds_ = 0;
  std::optional<double> prefill_share_;
};

}  // namespace kingpost
