// The interface between the graph layer and a device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "kingpost/context.h"
#include "kingpost/source.h"
#include "runtime/constant_cache.h"
#include "runtime/turn_lock.h"
#include "runtime/workspaces.h"

namespace kingpost {

struct Task;
class Tuning;

/// A place in a back end's memory. Only that back end knows what the handle is.
struct Address {
  void* handle = nullptr;
  int64_t offset = 0;

  Address operator+(int64_t bytes) const { return {handle, offset + bytes}; }
};

class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual Address address() const = 0;
};

/// What changes from one run of a kernel to the next.
struct Launch {
  std::span<const Address> operands;
  std::span<const Address> outputs;
  Address scratch;
};

/// A choice in a kernel that the tuner may make otherwise.
struct Knob {
  std::string name;
  int64_t value = 0;
  /// Every value that is valid for this task, the usual one first.
  std::vector<int64_t> choices;
};

/// A task planned for one device. Planning is cheap: nothing large is allocated before `load`.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// The method and its block sizes, in a few words.
  virtual std::string describe() const = 0;
  /// Memory that the kernel uses only during a run.
  virtual int64_t scratch_bytes() const { return 0; }

  /// Whether this operand may start at any byte, as a weight in a mapped file does.
  virtual bool reads_unaligned(int /*operand*/) const { return false; }

  /// Whether the kernel keeps this constant operand in a form of its own, and needs no address.
  virtual bool packs(int /*operand*/) const { return false; }
  virtual int64_t packed_bytes() const { return 0; }
  /// Reads and packs those constants.
  virtual void load() {}

  /// Starts the work, without allocating. `Backend::wait` ends it.
  virtual void enqueue(const Launch& launch) = 0;

  /// Whether its error is bounded only over a whole tensor, which needs `Math::fast`.
  virtual bool is_inexact() const { return false; }
  /// Declares the knobs that all of a back end's kernels have, after the kernel's own.
  virtual void add_common_knobs(const Task& /*task*/) {}
  const std::vector<Knob>& knobs() const { return knobs_; }

 protected:
  /// Declares a knob, and gives the task's setting if that is one of `others`, or else `usual`.
  int64_t choose(const Task& task, std::string_view name, int64_t usual,
                 const std::vector<int64_t>& others);

 private:
  std::vector<Knob> knobs_;
};

/// Enqueued work, kept in a form that the device can start again at less cost.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void enqueue() = 0;
};

/// One way to carry out a task.
struct Candidate {
  std::string_view name;
  std::function<std::unique_ptr<Kernel>()> plan;
};

/// A limit of the hardware.
enum class Resource {
  f32_flops,   ///< Multiply-adds in registers, counted as two.
  bf16_flops,  ///< The same by the fastest means for bf16, which may be widening to f32.
  int8_ops,    ///< The same for int8 dot products.
  read,        ///< Bytes read.
  copy,        ///< Bytes read plus bytes written.
};

/// A loop that does nothing but press on one limit, on all the back end's threads.
class Probe {
 public:
  virtual ~Probe() = default;
  /// Runs for a millisecond or one pass over its data, whichever is longer, and returns the flops
  /// or bytes. Successive bursts may take turns among methods, so keep the best of at least six.
  virtual double burst() = 0;
};

struct DeviceInfo {
  std::string backend;
  std::string device;
  std::string isa;
  int threads = 1;
  /// Set where the processor stands in for a GPU.
  bool software = false;
  /// The device's own memory; 0 if it uses the host's.
  int64_t memory_bytes = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo info() const = 0;

  /// The kernels that can carry out `task`, best first. Fusion asks this of each task that it
  /// might form, so the answers are also the patterns that the back end can fuse.
  virtual std::vector<Candidate> candidates(const Task& task) = 0;

  virtual std::unique_ptr<Buffer> allocate(int64_t bytes) = 0;
  /// A buffer that holds the source's elements as they are.
  virtual std::unique_ptr<Buffer> upload(const Source& source) = 0;
  /// Copies between a caller's view and dense elements in a buffer.
  virtual void write(const ConstView& from, Address to) = 0;
  virtual void read(Address from, const View& to) = 0;
  /// Whether a dense host pointer is also an address's handle.
  virtual bool uses_host_memory() const = 0;
  /// The address of a view is a multiple of this many bytes from the start of its tensor.
  virtual int64_t offset_alignment() const { return 256; }

  /// Keeps what `work` enqueues, without running it. Null, and `work` is not called, where a back
  /// end has no use for that.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& /*work*/) { return {}; }
  /// The device's own handle for the queue of work, such as a CUDA stream, if it has one.
  virtual void* queue() const { return nullptr; }
  /// Puts what `work` enqueues on a caller's queue, behind our own earlier work. It waits only if
  /// that work may have a bad index to report.
  virtual void enqueue_on(void* queue, const std::function<void()>& work);
  /// Returns when all enqueued work is done.
  virtual void wait() = 0;

  /// The nanoseconds that the device spends on what `work` enqueues, by its own timer.
  virtual double time(const std::function<void()>& work) = 0;
  /// `bytes` is the data that a probe of memory touches, which decides the cache level.
  virtual std::unique_ptr<Probe> probe(Resource resource, int64_t bytes) = 0;
  /// Evicts what earlier work left in the device's caches.
  virtual void flush_caches() = 0;

  ConstantCache& constants() { return constants_; }
  std::shared_ptr<const Buffer> workspace(const std::string& name, int64_t bytes) {
    return workspaces_.get(*this, name, bytes);
  }
  /// Held while compiling or running.
  TurnLock& turn() { return turn_; }
  /// The tuner's winners, or null.
  std::shared_ptr<const Tuning>& tuning() { return tuning_; }

 private:
  std::shared_ptr<const Tuning> tuning_;
  ConstantCache constants_;
  Workspaces workspaces_;
  TurnLock turn_;
};

// The list of back ends, which src/backends/registry.cpp keeps.
std::shared_ptr<Backend> make_backend(const ContextOptions& options);
std::vector<std::string> backend_names();
/// The instruction sets that this processor can run, best first.
std::vector<std::string> available_isas();

}  // namespace kingpost
