#include "backends/cuda/backend.h"

#include "backends/cuda/kernels.h"
#include "backends/cuda/platform.h"
#include "backends/cuda/probes.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/view.h"

namespace kingpost::cuda {
namespace {

/// Work that was captured as a CUDA graph.
class GraphRecording final : public Recording {
 public:
  GraphRecording(const Gpu& gpu, const std::function<void()>& work) : gpu_(gpu) {
    // In this mode, other contexts may go on allocating, and cuBLASLt may load its kernels.
    check(cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeRelaxed), "record a run");
    std::exception_ptr error;
    try {
      work();
    } catch (...) {
      error = std::current_exception();  // The stream must leave its capture all the same.
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(gpu.stream(), &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
    if (error) std::rethrow_exception(error);
    check(status, "record a run");
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, captured, 0), "instantiate a run's graph");
    executable_.reset(executable);
  }

  void enqueue() override {
    gpu_.use();
    check(cudaGraphLaunch(executable_.get(), gpu_.stream()), "launch a run's graph");
  }

 private:
  const Gpu& gpu_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const ContextOptions& options) : gpu_(options, constants()) {}

  DeviceInfo info() const override {
    const cudaDeviceProp& p = gpu_.properties();
    return {"cuda",
            p.name,
            fmt::format("sm_{}{}", p.major, p.minor),
            gpu_.multiprocessors(),
            is_emulated(),
            static_cast<int64_t>(p.totalGlobalMem)};
  }

  std::vector<Candidate> candidates(const Task& task) override {
    return candidates_in(table_, task, gpu());
  }

  std::unique_ptr<Buffer> allocate(int64_t bytes) override { return gpu().allocate(bytes); }
  std::unique_ptr<Buffer> upload(const Source& source) override { return gpu().upload(source); }

  void write(const ConstView& from, Address to) override {
    const int64_t bytes = byte_size(from.type);
    if (is_dense(from.type.shape, from.strides)) return gpu().write(from.data, pointer(to), bytes);
    gather(from, 0, element_count(from.type.shape), dense_copy(bytes));
    gpu().write(dense_copy(bytes), pointer(to), bytes);
  }

  void read(Address from, const View& to) override {
    const int64_t bytes = byte_size(to.type);
    if (is_dense(to.type.shape, to.strides)) return gpu().read(pointer(from), to.data, bytes);
    gpu().read(pointer(from), dense_copy(bytes), bytes);
    scatter(dense_copy(bytes), to);
  }

  bool uses_host_memory() const override { return false; }
  int64_t offset_alignment() const override { return address_alignment; }

  std::unique_ptr<Recording> record(const std::function<void()>& work) override {
    return std::make_unique<GraphRecording>(gpu(), work);
  }

  void* queue() const override { return gpu_.stream(); }
  void enqueue_on(void* queue, const std::function<void()>& work) override {
    gpu().enqueue_on(static_cast<cudaStream_t>(queue), work);
  }
  void wait() override { gpu().wait(); }

  double time(const std::function<void()>& work) override {
    check(cudaEventRecord(start_.get(), gpu().stream()), "start the timer");
    work();
    check(cudaEventRecord(stop_.get(), gpu().stream()), "stop the timer");
    gpu_.wait();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read the timer");
    return 1e6 * milliseconds;
  }

  std::unique_ptr<Probe> probe(Resource resource, int64_t bytes) override {
    return make_probe(gpu(), resource, bytes);
  }

  /// It does not wait, so the work that follows is enqueued by the time that the GPU is free.
  void flush_caches() override {
    // 256 MiB for an H100's 50: its replacement is not strictly by age.
    const int64_t bytes = int64_t{gpu_.properties().l2CacheSize} * 256 / 50;
    if (!flushed_) flushed_ = gpu().allocate(bytes);
    gpu().clear(pointer(flushed_->address()), bytes);
  }

 private:
  /// Any thread may call the back end, and each has its own current device.
  Gpu& gpu() {
    gpu_.use();
    return gpu_;
  }

  /// Host memory for a strided view's elements.
  void* dense_copy(int64_t bytes) {
    if (dense_copy_.size() < bytes) dense_copy_ = AlignedMemory(bytes);
    return dense_copy_.data();
  }

  Gpu gpu_;
  std::vector<KernelEntry> table_ = kernel_table();
  Event start_ = make_event();
  Event stop_ = make_event();
  AlignedMemory dense_copy_;
  std::unique_ptr<Buffer> flushed_;
};

}  // namespace

bool is_built() { return true; }

std::shared_ptr<Backend> make_cuda_backend(const ContextOptions& options) {
  if (!options.isa.empty()) {
    reject("the back end cuda has no choice of instruction set, but was asked for '{}'",
           options.isa);
  }
  return std::make_shared<CudaBackend>(options);
}

}  // namespace kingpost::cuda
