// What every CPU kernel works with.
#pragma once

#include <algorithm>
#include <atomic>

#include "backends/cpu/routines.h"
#include "base/memory.h"
#include "base/slabs.h"
#include "runtime/kernel_table.h"
#include "runtime/machine.h"
#include "runtime/thread_pool.h"

namespace kingpost::cpu {

/// For estimates of cost, which may be beyond any integer.
inline double real(int64_t value) { return static_cast<double>(value); }

/// A pitch for rows of floats: an odd number of cache lines, which fall into different cache sets.
inline int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

struct Cpu {
  Routines routines;
  CacheSizes caches;
  ThreadPool pool;
  ConstantCache& constants;
  Slabs slabs{};

  int64_t threads() const { return pool.threads(); }

  /// Memory for a constant, plain or packed.
  std::unique_ptr<Buffer> weight_buffer(int64_t bytes);

  /// Into how many items, at most `most`, to cut work that would take one core about `cycles`.
  /// Work too small to repay waking a thread stays whole; large work gets several items for each
  /// thread, so that a slow core does not hold up the rest.
  int64_t items_for(double cycles, int64_t most) const;

  /// Whether a kernel that moves this many bytes would flush its own output from the caches.
  /// Other tensors and other cores have a part of the last one.
  bool should_stream(int64_t bytes_moved) const { return bytes_moved > caches.l3 / 2; }
};

/// For a few words that each thread keeps. Cores fetch neighbouring lines together.
inline constexpr int64_t held_alignment = 4 * cache_line;

/// Orders streaming stores before whatever this thread does next.
inline void finish_streaming() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#endif
}

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(int64_t bytes) : memory_(bytes) {}
  Address address() const override { return {memory_.data()}; }

 private:
  AlignedMemory memory_;
};

template <class T = void>
T* pointer(Address address) {
  return static_cast<T*>(static_cast<void*>(static_cast<char*>(address.handle) + address.offset));
}

/// An operand of a task, as a kernel finds it again in each launch.
struct Slot {
  int operand = -1;
  DType dtype = DType::f32;
  int64_t offset_bytes = 0;

  Slot() = default;
  Slot(const Task& task, int index)
      : operand(index),
        dtype(index < 0 ? DType::f32 : task.operands[index].type.dtype),
        offset_bytes(index < 0 ? 0 : task.operands[index].offset * element_size(dtype)) {}

  /// Null for an input that is left out.
  In in(const Launch& launch) const {
    return {operand < 0 ? nullptr : pointer(launch.operands[operand] + offset_bytes), dtype};
  }
  /// An element of a dense i32 operand.
  int64_t index_at(const Launch& launch, int64_t element) const {
    return pointer<std::int32_t>(launch.operands[operand])[element];
  }
};

/// Input `index` of the task's main operator.
inline Slot input_slot(const Task& task, int index) {
  return {task, task.calls.front().inputs[index]};
}

/// How many parts of the task read an operand.
int count_reads(const Task& task, int operand);
/// The operand's source if it is a constant that only one part reads, and so may pack. Else null.
SourcePtr own_constant(const Task& task, int operand);

/// The bytes of all of a task's operands and outputs.
int64_t bytes_moved(const Task& task);

/// Lays out a kernel's scratch memory. Each area starts on a cache line, and is followed by enough
/// room for a vector that is read past its end.
class ScratchLayout {
 public:
  struct Area {
    int64_t offset = 0;
    int64_t copy_pitch = 0;

    template <class T = float>
    T* at(const Launch& launch, int64_t copy = 0) const {
      return pointer<T>(
          {launch.scratch.handle, launch.scratch.offset + offset + copy * copy_pitch});
    }
  };

  /// `copies` areas of `words` 4-byte words.
  Area add(int64_t words, int64_t copies = 1);

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

/// A kernel that runs on a `Cpu`, which outlives it.
class CpuKernel : public Kernel {
 public:
  int64_t scratch_bytes() const final { return scratch_.bytes(); }

  /// The number of threads. A kernel's items stay the same, and so do its results.
  void add_common_knobs(const Task& task) final;

 protected:
  using Area = ScratchLayout::Area;

  explicit CpuKernel(Cpu& cpu)
      : cpu_(cpu), routines_(cpu.routines), active_threads_(cpu.pool.threads()) {}

  Area shared_area(int64_t words) { return scratch_.add(words); }
  Area shared_areas(int64_t words, int64_t copies) { return scratch_.add(words, copies); }
  /// They are a page apart, or one core's prefetcher would keep taking lines from the next.
  Area thread_areas(int64_t words) {
    return scratch_.add(checked_add(words, words > 0 && cpu_.threads() > 1 ? 1024 : 0),
                        cpu_.threads());
  }

  void for_each(int64_t count, LoopBody body) const { for_each(true, count, body); }
  /// Work too small to repay waking a thread is not `threaded`.
  void for_each(bool threaded, int64_t count, LoopBody body) const {
    cpu_.pool.for_each(count, body, threaded ? active_threads_ : 1);
  }
  /// Calls body(line, thread) for lines that each take about `cycles`, many to an item.
  void for_each_line(int64_t lines, int64_t cycles, LoopBody body) const;

  Cpu& cpu_;
  const Routines& routines_;

 private:
  ScratchLayout scratch_;
  int active_threads_;
};

}  // namespace kingpost::cpu
