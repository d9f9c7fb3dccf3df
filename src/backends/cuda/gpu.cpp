#include "backends/cuda/gpu.h"

#include <limits>
#include <utility>

#include "backends/cuda/lt.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "ops/model_parts/lookup.h"
#include "ops/model_parts/update.h"
#include "ops/primitives/indexed.h"

namespace kingpost::cuda {
namespace {

class DeviceBuffer final : public Buffer {
 public:
  explicit DeviceBuffer(void* data) : data_(data) {}
  Address address() const override { return {data_.get()}; }

 private:
  Owned<void*, cudaFree> data_;
};

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

cudaDeviceProp find_device(int index) {
  const auto refuse = [](const std::string& reason) {
    fail(ErrorKind::unsupported, "the back end cuda cannot run here: {}", reason);
  };
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) {
      refuse("no NVIDIA driver is installed, so there is no GPU to use");
    }
    if (status == cudaErrorInsufficientDriver) {
      refuse(fmt::format("the driver is for CUDA {}, and this build needs {}", version_text(driver),
                         version_text(CUDART_VERSION)));
    }
    refuse(cudaGetErrorString(status));
  }
  if (index < 0 || index >= count) {
    reject("the back end cuda has no device {}: there are {}, counted from 0", index, count);
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "read the GPU's properties");
  if (properties.major < 8) {
    refuse(fmt::format("{} is sm_{}{}, and the kernels need sm_80 or later",
                       static_cast<const char*>(properties.name), properties.major,
                       properties.minor));
  }
  return properties;
}

}  // namespace

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else the next caller who asks would take it for their own.
  fail(status == cudaErrorMemoryAllocation ? ErrorKind::resource_exceeded : ErrorKind::runtime,
       "cuda: could not {}: {}", what, cudaGetErrorString(status));
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "make an event");
  return Event(event);
}

Gpu::Gpu(const ContextOptions& options, ConstantCache& constants)
    : index_(options.device),
      properties_(find_device(options.device)),
      constants_(constants),
      pool_(options.threads) {
  use();
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(current_ = stream);
  last_work_ = make_event(cudaEventDisableTiming);
  is_spoilt_ = allocate(sizeof(int));
  clear(pointer(is_spoilt_->address()), sizeof(int));
  void* fault = nullptr;
  check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped), "map host memory");
  fault_.reset(new (fault) Fault);
  check(cudaHostGetDevicePointer(&fault, fault_.get(), 0), "map host memory");
  device_fault_ = static_cast<Fault*>(fault);
  lt_ = std::make_unique<Lt>(*this);
  wait();
}

Gpu::~Gpu() = default;

void Gpu::use() const { check(cudaSetDevice(index_), "select the GPU"); }

FaultReporter Gpu::reporter_for(const Op& op) const {
  return {&op, device_fault_, static_cast<int*>(pointer(is_spoilt_->address()))};
}

void Gpu::enqueue_on(cudaStream_t stream, const std::function<void()>& work) {
  // A caller that is capturing a graph can wait for nothing, and orders the replays itself.
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(stream, &capture), "look at the caller's stream");
  const bool runs_now = capture == cudaStreamCaptureStatusNone;
  if (runs_now) check(cudaStreamWaitEvent(stream, last_work_.get(), 0), "order two streams");
  const auto restore = [](Gpu* gpu) { gpu->current_ = gpu->stream_.get(); };
  const std::unique_ptr<Gpu, decltype(restore)> guard(this);
  current_ = stream;
  has_indices_ = false;
  work();
  if (!runs_now && has_indices_) {
    fail(ErrorKind::unsupported, "cuda: a captured graph could not report a bad index");
  }
  if (!runs_now) return;
  check(cudaEventRecord(last_work_.get(), stream), "order two streams");
  check(cudaStreamWaitEvent(stream_.get(), last_work_.get(), 0), "order two streams");
  if (has_indices_) wait();
}

void Gpu::wait() {
  check(cudaStreamSynchronize(stream()), "finish the work on the GPU");
  const Fault fault = std::exchange(*fault_, {});
  const auto* op = static_cast<const Op*>(fault.op);
  if (op == nullptr) return;
  clear(pointer(is_spoilt_->address()), sizeof(int));
  check(cudaStreamSynchronize(stream()), "finish the work on the GPU");
  if (const auto* lookup = dynamic_cast<const LookupOp*>(op)) lookup->check_index(fault.index);
  if (const auto* update = dynamic_cast<const UpdateOp*>(op)) update->check_position(fault.index);
  if (const auto* along = dynamic_cast<const AlongIndicesOp*>(op)) along->place_of(fault.index);
}

std::unique_ptr<Buffer> Gpu::allocate(int64_t bytes) const {
  void* data = nullptr;
  check(cudaMalloc(&data, std::max<int64_t>(bytes, 1)),
        fmt::format("allocate {} on the GPU", format_bytes(bytes)));
  return std::make_unique<DeviceBuffer>(data);
}

void Gpu::clear(void* data, int64_t bytes) const {
  if (bytes != 0) check(cudaMemsetAsync(data, 0, bytes, stream()), "clear memory");
}

void Gpu::write(const void* from, void* to, int64_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream()), "copy to the GPU");
  check(cudaStreamSynchronize(stream()), "copy to the GPU");
}

void Gpu::read(const void* from, void* to, int64_t bytes) const {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()), "copy from the GPU");
  check(cudaStreamSynchronize(stream()), "copy from the GPU");
}

std::unique_ptr<Buffer> Gpu::upload(const Source& source) {
  // The host's threads fill one block at a time, piece by piece.
  constexpr int64_t block = 1 << 24;
  constexpr int64_t piece = 1 << 16;
  const int64_t size = element_size(source.type().dtype);
  const int64_t total = element_count(source.type().shape);
  std::unique_ptr<Buffer> buffer = allocate(byte_size(source.type()));
  const AlignedMemory staging(std::min(block, total) * size);
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    pool_.for_each(ceil_div(count, piece), [&](int64_t item, int /*thread*/) {
      const int64_t at = item * piece;
      source.read(first + at, std::min(piece, count - at), staging.data() + at * size);
    });
    write(staging.data(), pointer({buffer->address().handle, first * size}), count * size);
  }
  return buffer;
}

std::shared_ptr<const Buffer> Gpu::pack(const SourcePtr& source, const std::string& layout,
                                        int64_t bytes,
                                        const std::function<void(void*, void*)>& convert) {
  return constants_.get(source, layout, [&] {
    std::unique_ptr<Buffer> packed = allocate(bytes);
    const std::unique_ptr<Buffer> plain = upload(*source);
    convert(pointer(plain->address()), pointer(packed->address()));
    wait();
    return packed;
  });
}

void prepare_launch(const Gpu& gpu, const void* function, const Grid& grid) {
  constexpr int shared_without_asking = 48 << 10;
  if (grid.blocks > std::numeric_limits<int>::max()) {
    fail(ErrorKind::resource_exceeded, "cuda: a grid of {} blocks is too large", grid.blocks);
  }
  if (grid.shared_bytes <= shared_without_asking) return;
  // The limit belongs to the function, which other plans share, so it is always the highest.
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             gpu.most_shared_bytes()),
        "raise a kernel's shared memory");
}

void launch_function(const Gpu& gpu, const void* function, const Grid& grid, void* params) {
  if (grid.blocks == 0) return;
  check(cudaLaunchKernel(function, dim3(grid.blocks), dim3(grid.threads), &params,
                         grid.shared_bytes, gpu.stream()),
        "launch a kernel");
}

}  // namespace kingpost::cuda
