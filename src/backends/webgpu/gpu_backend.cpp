#include "backends/webgpu/gpu_backend.h"

#include "backends/webgpu/backend.h"
#include "backends/webgpu/probes.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/view.h"
#include "runtime/machine.h"

namespace kingpost::webgpu {
namespace {

/// A tensor is bound once for each place in the task that reads it.
int64_t bindings_of(const Task& task) {
  int64_t count = std::ssize(task.outputs);
  for (const Call& call : task.calls) {
    count += std::ranges::count_if(call.inputs, [](int operand) { return operand >= 0; });
  }
  for (const Expression* expression : {&task.prologue, &task.epilogue}) {
    count += std::ranges::count(expression->terms, Expression::Term::Kind::operand,
                                &Expression::Term::kind);
  }
  return count;
}

}  // namespace

bool reads_dense(const Task& task) {
  return std::ranges::all_of(task.calls.front().inputs, [&](int index) {
    return index < 0 || is_dense(task.operands[index].type.shape, task.operands[index].strides);
  });
}

DeviceInfo GpuBackend::info() const {
  const Adapter& adapter = gpu_.device.adapter();
  return {.backend = "webgpu",
          .device = adapter.name,
          .isa = adapter.api + (gpu_.queue.has_timestamps() ? "" : " without timestamps"),
          .threads = adapter.software ? usable_threads() : 1,
          .software = adapter.software};
}

std::vector<Candidate> GpuBackend::candidates(const Task& task) {
  // This ends a fused chain. No operator alone needs more than the eight that every device has.
  constexpr std::uint32_t most_worth_fusing = 16;
  const auto most =
      std::min(gpu_.device.limits().maxStorageBuffersPerShaderStage, most_worth_fusing);
  if (bindings_of(task) > most) return {};
  std::vector<Candidate> found;
  for (const KernelEntry* entry :
       by_fit(table_, [&](const KernelEntry& e) { return e.fit(task); })) {
    found.push_back({entry->name, [this, &task, entry] { return entry->plan(task, gpu_); }});
  }
  return found;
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
