#include "backends/webgpu/gpu_backend.h"

#include "backends/webgpu/backend.h"
#include "backends/webgpu/probes.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/view.h"
#include "runtime/machine.h"

namespace kingpost::webgpu {

DeviceInfo GpuBackend::info() const {
  const Adapter& adapter = gpu_.device.adapter();
  return {.backend = "webgpu",
          .device = adapter.name,
          .isa = adapter.api + (gpu_.queue.has_timestamps() ? "" : " without timestamps"),
          .threads = adapter.software ? usable_threads() : 1,
          .software = adapter.software};
}

std::vector<Candidate> GpuBackend::candidates(const Task& task) {
  if (!gpu_.can_bind(task)) return {};
  return candidates_in(table_, task, gpu_);
}

std::unique_ptr<Buffer> GpuBackend::upload(const Source& source) {
  const int64_t size = element_size(source.type().dtype);
  std::unique_ptr<Buffer> buffer = allocate(byte_size(source.type()));
  gpu_.queue.write(buffer->address(), byte_size(source.type()),
                   [&](int64_t first, int64_t count, std::byte* out) {
                     source.read(first / size, count / size, out);
                   });
  return buffer;
}

void GpuBackend::write(const ConstView& from, Address to) {
  const int64_t size = element_size(from.type.dtype);
  gpu_.queue.write(to, byte_size(from.type), [&](int64_t first, int64_t count, std::byte* out) {
    gather(from, first / size, count / size, out);
  });
}

void GpuBackend::read(Address from, const View& to) {
  const int64_t bytes = byte_size(to.type);
  if (is_dense(to.type.shape, to.strides)) return gpu_.queue.read(from, bytes, to.data);
  std::vector<std::byte> dense(bytes);
  gpu_.queue.read(from, bytes, dense.data());
  scatter(dense.data(), to);
}

std::unique_ptr<Probe> GpuBackend::probe(Resource resource, int64_t bytes) {
  return make_probe(gpu_, resource, bytes);
}

void GpuBackend::flush_caches() {
  // WebGPU does not tell a cache's size. The largest in a GPU today is about half of this.
  if (!flusher_) flusher_ = probe(Resource::copy, int64_t{256} << 20);
  flusher_->burst();
}

bool is_built() { return true; }

std::shared_ptr<Backend> make_webgpu_backend(int device) {
  return std::make_shared<GpuBackend>(device);
}

}  // namespace kingpost::webgpu
