#include "backends/cpu/backend.h"

#include <chrono>

#include "backends/cpu/kernels.h"
#include "backends/cpu/probes.h"
#include "base/shape.h"
#include "base/view.h"

namespace kingpost::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Isa& isa, int threads, const std::shared_ptr<Parallel>& delegate)
      : isa_(isa.name), cpu_{isa.make_routines(), cache_sizes(), ThreadPool(threads), constants()} {
    cpu_.pool.delegate_to(delegate);
  }

  DeviceInfo info() const override { return {"cpu", processor_name(), isa_, cpu_.pool.threads()}; }

  std::vector<Candidate> candidates(const Task& task) override {
    return candidates_for(task, cpu_);
  }

  std::unique_ptr<Buffer> allocate(int64_t bytes) override {
    cpu_.pool.start();  // Every program allocates as it is compiled, so no run has to start it.
    return std::make_unique<HostBuffer>(bytes);
  }

  std::unique_ptr<Buffer> upload(const Source& source) override {
    auto buffer = cpu_.weight_buffer(byte_size(source.type()));
    const Out out{pointer(buffer->address()), source.type().dtype};
    for_each_block(source.type(), [&](int64_t first, int64_t count) {
      source.read(first, count, (out + first).data);
    });
    return buffer;
  }

  void write(const ConstView& from, Address to) override {
    const Out out{pointer(to), from.type.dtype};
    for_each_block(from.type, [&](int64_t first, int64_t count) {
      gather(from, first, count, (out + first).data);
    });
  }

  void read(Address from, const View& to) override { scatter(pointer(from), to); }

  bool uses_host_memory() const override { return true; }
  int64_t offset_alignment() const override { return 1; }

  void wait() override {}

  double time(const std::function<void()>& work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
        .count();
  }

  std::unique_ptr<Probe> probe(Resource resource, int64_t bytes) override {
    return make_probe(cpu_, resource, bytes);
  }

  void flush_caches() override {
    if (!flusher_) {
      const int64_t cached = cpu_.caches.l3 + cpu_.threads() * cpu_.caches.l2;
      flusher_ = std::make_unique<CacheFlusher>(cpu_, 3 * cached);
    }
    flusher_->flush();
  }

 private:
  template <class Body>
  void for_each_block(const TensorType& type, const Body& body) {
    constexpr int64_t block = 1 << 17;
    const int64_t total = element_count(type.shape);
    cpu_.pool.for_each(ceil_div(total, block), [&](int64_t item, int) {
      body(item * block, std::min(block, total - item * block));
    });
  }

  std::string isa_;
  Cpu cpu_;
  std::unique_ptr<CacheFlusher> flusher_;
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(const Isa& isa, int threads,
                                          const std::shared_ptr<Parallel>& delegate) {
  return std::make_shared<CpuBackend>(isa, threads, delegate);
}

}  // namespace kingpost::cpu
