// The loops are in shaders/probes.wgsl.
#include "backends/webgpu/probes.h"

namespace kingpost::webgpu {
namespace {

constexpr int64_t probe_workgroup = 128;
// Twelve independent sums hide the latency of a multiply-add, and fit in any device's registers.
constexpr int64_t probe_chains = 3;
constexpr int64_t probe_repeats = 16;

struct ProbeLoop {
  const char* entry_point;
  int64_t turns;
  /// The flops or bytes of one thread's turn.
  int64_t work;
};

ProbeLoop loop_for(Resource resource) {
  if (resource == Resource::read) return {"read_memory", 16, 16};
  if (resource == Resource::copy) return {"copy_memory", 4, 32};
  if (resource == Resource::int8_ops) return {"dot_int8", 256, 16 * 8};
  return {"multiply_add", 128, 8 * probe_chains * probe_repeats};  // bf16 is widened to f32.
}

class ShaderProbe final : public Probe {
 public:
  ShaderProbe(Gpu& gpu, Resource resource, int64_t bytes) : gpu_(gpu) {
    const ProbeLoop loop = loop_for(resource);
    const int64_t span = 16 * probe_workgroup * loop.turns;
    const auto most = static_cast<int64_t>(gpu.device.limits().maxStorageBufferBindingSize);
    const bool copies = resource == Resource::copy;
    const int64_t touched = copies ? bytes / 2 : resource == Resource::read ? bytes : 0;
    const int64_t spans = std::max<int64_t>(std::min(touched, most) / span, 1);

    Wgsl wgsl;
    wgsl.include("parts/common");
    wgsl.include("probes");
    wgsl.define("WORKGROUP_SIZE", probe_workgroup);
    wgsl.define("CHAINS", probe_chains);
    wgsl.define("REPEATS", probe_repeats);
    wgsl.define("TURNS", loop.turns);
    wgsl.define("SPANS", spans);
    pipeline_ = gpu.device.compile({wgsl.text(), loop.entry_point, {{false, false}}});

    const int64_t sink_bytes = copies ? spans * span : bound_bytes(0);
    source_ = gpu.device.allocate(spans * span);
    sink_ = gpu.device.allocate(sink_bytes);
    const std::array<Binding, 2> bindings{
        {{source_->address(), spans * span}, {sink_->address(), sink_bytes}}};
    group_ = gpu.device.bind(*pipeline_, 0, bindings);

    // Workgroups are added until a burst lasts long enough. The first run may compile the shader.
    constexpr double long_enough_ns = 1e6;
    constexpr int64_t most_groups = 1 << 22;
    grid_ = fold_grid(gpu.device, spans);
    run();
    for (int64_t groups = std::max<int64_t>(spans, 64);; groups *= 2) {
      grid_ = fold_grid(gpu.device, groups);
      if (groups > most_groups || gpu.queue.time([&] { run(); }) >= long_enough_ns) break;
    }
    work_ = static_cast<double>(int64_t{grid_[0]} * grid_[1] * probe_workgroup * loop.turns *
                                loop.work);
  }

  double burst() override {
    run();
    return work_;
  }

 private:
  void run() {
    gpu_.queue.dispatch(*pipeline_, std::array{group_.get()}, grid_);
    gpu_.queue.wait();
  }

  Gpu& gpu_;
  std::shared_ptr<const Pipeline> pipeline_;
  std::unique_ptr<Buffer> source_;
  std::unique_ptr<Buffer> sink_;
  Handle<WGPUBindGroup> group_;
  Grid grid_{};
  double work_ = 0;
};

}  // namespace

std::unique_ptr<Probe> make_probe(Gpu& gpu, Resource resource, int64_t bytes) {
  return std::make_unique<ShaderProbe>(gpu, resource, bytes);
}

}  // namespace kingpost::webgpu
