// What a worker that is written in C++ serves. Any exception becomes an error reply: throw Failure
// to choose its status, `unsupported` to decline a case.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory.h"
#include "harness/result.h"
#include "harness/worker/frame.h"
#include "kingpost/program.h"
#include "runtime/backend.h"
#include "runtime/tuning.h"
#include "suites/workload.h"

namespace kingpost {

struct Job {
  std::string name;
  Workload workload;
  Attributes parameters;
  ContextOptions context;
  Math math = Math::exact;
  /// Set by the tuner, in place of the winners of any file.
  std::optional<Choices> choices;
  std::uint64_t seed = 0;
  /// Writes all of the constant `workload.inputs[input]` to `out`. Only for use during `prepare`.
  std::function<void(int input, std::byte* out)> fetch;
};

/// What a worker says of a case that it has prepared.
struct Preparation {
  /// Whether its error is bounded only norm-wise. Empty if that is not known.
  std::optional<bool> inexact{};
  bool tuned = false;
  /// The way that it chose for itself, if it offered no routes.
  std::string route{};
  /// For a Llama case. Empty if they are the case's own.
  std::optional<StatedTypes> types{};
};

/// A case that is ready to be called.
class Prepared {
 public:
  virtual ~Prepared() = default;

  /// `inputs` are those that are not constants. All are dense.
  virtual void call(std::span<const ConstView> inputs, std::span<const View> outputs) = 0;

  /// For a device with memory of its own: untimed copies, before and after the call on a new frame.
  virtual void upload(std::span<const View> /*inputs*/, std::span<const View> /*outputs*/) {}
  virtual void download(std::span<const View> /*inputs*/, std::span<const View> /*outputs*/) {}
  /// Where the calls run, unless that is the processor.
  virtual std::optional<DeviceInfo> device() const { return std::nullopt; }

  /// The nanoseconds that `work` takes, by the steady clock unless overridden.
  virtual double time(const std::function<void()>& work);
  virtual bool uses_device_timer() const { return false; }
  /// Evicts the device's caches. If it returns false, the worker reads other memory instead.
  virtual bool flush_caches() { return false; }
  /// Called after the last call, for checks that may throw.
  virtual void finish() {}

  /// For a Llama case: the time that prompts have taken since this was last asked.
  virtual std::optional<double> take_prefill_ns() { return std::nullopt; }
  /// For a Llama case: the part of the last call that followed its prompt, again.
  virtual void decode();

  virtual Preparation preparation() const { return {}; }
  /// Takes up the job's new choices, keeping what it can. If it returns false, the case is prepared
  /// afresh.
  virtual bool recompile(const Job& /*job*/) { return false; }
};

struct WorkerInfo {
  std::string version{};
  std::string backend = "cpu";
  std::string device{};
  std::string timer = "steady clock";
  bool software = false;
};

/// One way of running cases: our kernels, or a user's library or shader.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual WorkerInfo info() const = 0;
  /// The job outlives the result.
  virtual std::unique_ptr<Prepared> prepare(const Job& job) = 0;
};

std::size_t hash_memory(std::span<const std::byte> memory);
/// Throws `policy_violation`.
[[noreturn]] void refuse_changed_constant(const std::string& name);

/// A job's constants in plain memory, for an implementation that passes them to each call.
class HeldConstants {
 public:
  explicit HeldConstants(const Job& job);

  /// One for each of the workload's inputs. Those that are not constants have no data.
  const std::vector<ConstView>& views() const { return views_; }
  /// Copies a guard band to either side of each. At first there is NaN.
  void surround_with(const std::byte* band) const;
  /// Throws `policy_violation` if one is no longer as it was fetched.
  void verify() const;

 private:
  struct Held {
    std::string name;
    AlignedMemory memory;  ///< With the bands.
    std::size_t hash = 0;

    std::span<std::byte> elements() const;
  };
  std::vector<Held> held_;
  std::vector<ConstView> views_;
};

/// Answers requests until the harness hangs up. Returns the process's exit status.
int serve(Executor& executor);

}  // namespace kingpost
