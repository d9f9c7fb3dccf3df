// A stand-in for the CUDA runtime, with one small sm_90 device, for one thread at a time.
//
// A stream runs nothing until it is waited for, so a missing wait shows. New memory holds NaN. It
// refuses what the real one documents as an error: a launch beyond the limits, and allocating or
// waiting during a capture. The default stream runs its work at once, and on any memory, so that
// PyTorch's tensors can stand in for those on a GPU.
#include "runtime.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "controls.h"
#include "threads.h"

using WorkList = std::vector<std::function<void()>>;

struct CUgraph_st {
  WorkList work;
};
struct CUgraphExec_st {
  WorkList work;
};
struct CUstream_st {
  WorkList work;
  CUgraph_st* capture = nullptr;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  cudaStream_t stream = nullptr;
};

namespace kingpost::cuda::emulator {
namespace {

constexpr std::size_t device_bytes = std::size_t{4} << 30;
constexpr int most_shared_bytes = 227 << 10;

struct Device {
  std::map<const char*, std::size_t, std::greater<>> allocations;
  std::set<cudaStream_t> streams;
  std::map<const void*, int> shared_limits;
  bool has_used_default_stream = false;
};

/// Never destroyed, because a static context may outlive any other static.
Device& device() {
  static auto* const the_device = new Device;
  return *the_device;
}

void drain(cudaStream_t stream) {
  if (!device().streams.contains(stream)) return;
  for (const std::function<void()>& work : std::exchange(stream->work, {})) work();
}

void forbid_in_a_capture(std::string_view what) {
  for (cudaStream_t stream : device().streams) {
    if (stream->capture != nullptr) misuse(what);
  }
}

/// Does a call's work, unless it is the call that a test wants to fail.
template <class Work>
cudaError_t attempt(const Work& work) {
  if (controls.fails_now()) return cudaErrorUnknown;
  work();
  return cudaSuccess;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream == nullptr) return work();
  if (!device().streams.contains(stream)) misuse("work was put on a stream that is not ours");
  (stream->capture != nullptr ? stream->capture->work : stream->work).push_back(std::move(work));
}

bool is_on_device(const void* data, std::int64_t bytes) {
  if (device().has_used_default_stream) return true;
  const auto* start = static_cast<const char*>(data);
  const auto found = device().allocations.lower_bound(start);
  return found != device().allocations.end() && start + bytes <= found->first + found->second;
}

}  // namespace kingpost::cuda::emulator

using namespace kingpost::cuda::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "an emulated failure";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  return attempt([&] { *version = CUDART_VERSION; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return attempt([&] { *count = 1; });
}

cudaError_t cudaSetDevice(int index) {
  return index == 0 ? attempt([] {}) : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*index*/) {
  return attempt([&] {
    *properties = {};
    std::string_view("emulated GPU").copy(properties->name, sizeof properties->name);
    properties->major = 9;
    properties->multiProcessorCount = 4;
    properties->maxThreadsPerMultiProcessor = 256;
    properties->sharedMemPerBlockOptin = most_shared_bytes;
    properties->l2CacheSize = 50 << 10;
    properties->totalGlobalMem = device_bytes;
  });
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  forbid_in_a_capture("cudaMalloc was called during a capture");
  if (controls.fails_now() || bytes > device_bytes || posix_memalign(data, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*data, 0xff, std::min<std::size_t>(bytes, 4 << 20));
  device().allocations[static_cast<char*>(*data)] = bytes;
  ++controls.live_allocations;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  forbid_in_a_capture("cudaFree was called during a capture");
  for (cudaStream_t stream : device().streams) drain(stream);
  if (device().allocations.erase(static_cast<char*>(data)) == 0) misuse("cudaFree of host memory");
  --controls.live_allocations;
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, std::size_t bytes, unsigned /*flags*/) {
  return attempt([&] { *data = std::malloc(bytes); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* data, unsigned /*flags*/) {
  return attempt([&] { *on_device = data; });
}

cudaError_t cudaFreeHost(void* data) {
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t stream) {
  if (!is_on_device(data, static_cast<std::int64_t>(bytes))) return cudaErrorInvalidValue;
  return attempt([&] { enqueue(stream, [=] { std::memset(data, value, bytes); }); });
}

/// The host's side is pageable, so the real call is done with it on return too.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  forbid_in_a_capture("pageable memory was copied during a capture");
  if (!is_on_device(kind == cudaMemcpyHostToDevice ? to : from, static_cast<std::int64_t>(bytes))) {
    return cudaErrorInvalidValue;
  }
  return attempt([&] {
    drain(stream);
    std::memcpy(to, from, bytes);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return attempt([&] { device().streams.insert(*stream = new CUstream_st); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  drain(stream);
  device().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  forbid_in_a_capture("a stream was waited for during a capture");
  drain(stream);
  return attempt([] {});
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture != nullptr) return cudaErrorIllegalState;
  ++controls.captures;
  return attempt([&] { stream->capture = new CUgraph_st; });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  device().has_used_default_stream |= stream == nullptr;
  const bool captures = stream != nullptr && stream->capture != nullptr;
  return attempt(
      [&] { *status = captures ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone; });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (stream != nullptr && stream->capture != nullptr) return cudaErrorStreamCaptureIsolation;
  if (event->stream == stream) return attempt([] {});
  return attempt([&] { enqueue(stream, [earlier = event->stream] { drain(earlier); }); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return *graph != nullptr ? attempt([] {}) : cudaErrorIllegalState;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return attempt([&] { *executable = new CUgraphExec_st{graph->work}; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++controls.graph_launches;
  return attempt([&] {
    for (const std::function<void()>& work : executable->work) enqueue(stream, work);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return attempt([&] { *event = new CUevent_st; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  for (cudaStream_t stream : device().streams) drain(stream);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return attempt([&] {
    *event = {{}, stream};
    enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  if (stop->time == std::chrono::steady_clock::time_point{}) return cudaErrorNotReady;
  return attempt([&] {
    *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > most_shared_bytes) {
    return cudaErrorInvalidValue;
  }
  return attempt([&] { device().shared_limits[function] = value; });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  const int shared_limit = device().shared_limits.try_emplace(function, 48 << 10).first->second;
  if (grid.x == 0 || grid.x > std::numeric_limits<int>::max() || block.x == 0 || block.x > 1024 ||
      grid.y * grid.z * block.y * block.z != 1 || std::cmp_greater(shared_bytes, shared_limit)) {
    return cudaErrorInvalidConfiguration;
  }
  const auto* kernel = static_cast<const KernelFunction*>(function);
  const auto* first = static_cast<const char*>(arguments[0]);
  return attempt([&] {
    enqueue(stream, [=, params = std::vector<char>(first, first + kernel->params_bytes)] {
      run_grid(*kernel, params.data(), grid.x, block.x, shared_bytes);
    });
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
