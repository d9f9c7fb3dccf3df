// One GPU as the kernels see it: its limits, its memory and its stream.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "backends/cuda/device/views.h"
#include "base/memory.h"
#include "ops/op.h"
#include "runtime/backend.h"
#include "runtime/thread_pool.h"

namespace kingpost::cuda {

class Lt;

/// Of every address that a kernel is given. No access is wider, in ours or in cuBLASLt's.
inline constexpr int64_t address_alignment = 16;

/// Throws unless `status` is success. `what` completes "could not ...".
void check(cudaError_t status, std::string_view what);

template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const {
    Destroy(handle);  // Nothing can be done about a failure, which the next call reports anyway.
  }
};

/// Owns a handle of the CUDA runtime.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
Event make_event(unsigned flags = cudaEventDefault);

inline void* pointer(Address address) {
  return static_cast<char*>(address.handle) + address.offset;
}

class Gpu {
 public:
  Gpu(const ContextOptions& options, ConstantCache& constants);
  ~Gpu();

  const cudaDeviceProp& properties() const { return properties_; }
  int multiprocessors() const { return properties_.multiProcessorCount; }
  /// About how many threads keep it busy.
  int64_t busy_threads() const {
    return int64_t{multiprocessors()} * properties_.maxThreadsPerMultiProcessor;
  }
  int most_shared_bytes() const { return static_cast<int>(properties_.sharedMemPerBlockOptin); }
  /// Its own, except during `enqueue_on`.
  cudaStream_t stream() const { return current_; }
  Lt& lt() const { return *lt_; }
  /// `wait` has the operator throw its own error.
  FaultReporter reporter_for(const Op& op) const;
  void note_indices() const { has_indices_ = true; }

  /// Makes this the calling thread's device, which everything below needs.
  void use() const;
  /// Waits for the stream, and throws if a kernel failed or met a bad index.
  void wait();
  /// See `Backend::enqueue_on`.
  void enqueue_on(cudaStream_t stream, const std::function<void()>& work);

  std::unique_ptr<Buffer> allocate(int64_t bytes) const;
  void clear(void* data, int64_t bytes) const;
  // These return when the copy is done.
  void write(const void* from, void* to, int64_t bytes) const;
  void read(const void* from, void* to, int64_t bytes) const;
  std::unique_ptr<Buffer> upload(const Source& source);

  /// The form of a constant that `layout` names, shared between programs. `convert` enqueues the
  /// work that makes its `bytes` from the plain elements, which are on the device only meanwhile.
  std::shared_ptr<const Buffer> pack(const SourcePtr& source, const std::string& layout,
                                     int64_t bytes,
                                     const std::function<void(void* from, void* to)>& convert);

 private:
  int index_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  cudaStream_t current_ = nullptr;
  /// The end of the last work on a caller's stream. All runs share one workspace, so each waits for
  /// it.
  Event last_work_;
  mutable bool has_indices_ = false;
  std::unique_ptr<Buffer> is_spoilt_;
  Owned<Fault*, cudaFreeHost> fault_;
  Fault* device_fault_ = nullptr;
  std::unique_ptr<Lt> lt_;
  ConstantCache& constants_;
  ThreadPool pool_;
};

struct Grid {
  int64_t blocks = 0;
  int threads = stream_threads;
  int shared_bytes = 0;
};

/// A grid with a thread for each of `count` items.
inline Grid grid_over(int64_t count) { return {ceil_div(count, stream_threads)}; }

/// Checks a grid against the device's limits, and lets the function have its shared memory.
void prepare_launch(const Gpu& gpu, const void* function, const Grid& grid);
void launch_function(const Gpu& gpu, const void* function, const Grid& grid, void* params);

/// A kernel with its grid and its argument, whose addresses are filled in before each launch.
template <class Params>
class Launcher {
 public:
  Params params{};

  void plan(const Gpu& gpu, Entry<Params> entry, const Grid& grid) {
    prepare_launch(gpu, entry.function, grid);
    gpu_ = &gpu;
    entry_ = entry;
    grid_ = grid;
  }
  bool is_planned() const { return gpu_ != nullptr; }
  void launch() {
    if constexpr (requires { params.faults; }) {
      if (params.faults.op != nullptr) gpu_->note_indices();
    }
    launch_function(*gpu_, entry_.function, grid_, &params);
  }

 private:
  const Gpu* gpu_ = nullptr;
  Entry<Params> entry_;
  Grid grid_;
};

}  // namespace kingpost::cuda
