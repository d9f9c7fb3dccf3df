// Running a user's shader.
#include "backends/webgpu/gpu_backend.h"
#include "backends/webgpu/user_source.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

class UserKernel final : public Kernel {
 public:
  UserKernel(Gpu& gpu, const UserShader& shader) : gpu_(gpu), nothing_(gpu.device.allocate(0)) {
    gpu.device.require_limit(
        "the case's tensors", std::ssize(shader.inputs) + std::ssize(shader.outputs),
        "maxStorageBuffersPerShaderStage", gpu.device.limits().maxStorageBuffersPerShaderStage);
    for (const std::optional<TensorType>& type : shader.inputs) {
      inputs_.push_back(type ? Binding{{}, bytes_of(*type)} : Binding{nothing_->address(), 4});
      is_given_.push_back(type.has_value());
    }
    for (const TensorType& type : shader.outputs) outputs_.push_back({{}, bytes_of(type)});
    const PipelineSource source = complete_user_source(gpu.device, shader);
    grid_ = ask_grid(source);
    pipeline_ = gpu.device.compile(source);
  }

  std::string describe() const override {
    return fmt::format("{} x {} x {} workgroups", grid_[0], grid_[1], grid_[2]);
  }

  void enqueue(const Launch& launch) override {
    if (!groups_[1]) bind(launch);
    gpu_.queue.dispatch(*pipeline_, std::array{groups_[0].get(), groups_[1].get()}, grid_);
  }

 private:
  /// Whole words, so that `arrayLength` is right for 32-bit elements.
  int64_t bytes_of(const TensorType& type) const {
    gpu_.device.require_binding(to_string(type), byte_size(type));
    return round_up(std::max<int64_t>(byte_size(type), 1), 4);
  }

  /// The shader itself says how many workgroups it wants, in a dispatch of one thread.
  Grid ask_grid(PipelineSource source) {
    source.entry_point = grid_entry_point;
    source.groups = {{}, {}, {false}};
    const std::shared_ptr<const Pipeline> pipeline = gpu_.device.compile(source);
    const std::unique_ptr<Buffer> answer = gpu_.device.allocate(sizeof(Grid));
    const Binding binding{answer->address(), bound_bytes(sizeof(Grid))};
    const std::array groups{gpu_.device.bind(*pipeline, 0, {}), gpu_.device.bind(*pipeline, 1, {}),
                            gpu_.device.bind(*pipeline, 2, {&binding, 1})};
    gpu_.queue.dispatch(*pipeline, std::array{groups[0].get(), groups[1].get(), groups[2].get()},
                        {1, 1, 1});
    Grid grid{};
    gpu_.queue.read(answer->address(), sizeof(grid), grid.data());

    if (std::ranges::min(grid) == 0) fail(ErrorKind::unsupported, "the shader declined the case");
    if (grid[1] == 1 && grid[2] == 1) return fold_grid(gpu_.device, grid[0]);
    gpu_.device.require_limit("the workgroups along one axis", std::ranges::max(grid),
                              "maxComputeWorkgroupsPerDimension",
                              gpu_.device.limits().maxComputeWorkgroupsPerDimension);
    return grid;
  }

  void bind(const Launch& launch) {
    auto operand = launch.operands.begin();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (is_given_[i]) inputs_[i].address = *operand++;
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_[i].address = launch.outputs[i];
    groups_ = {gpu_.device.bind(*pipeline_, 0, inputs_), gpu_.device.bind(*pipeline_, 1, outputs_)};
  }

  Gpu& gpu_;
  std::unique_ptr<Buffer> nothing_;
  std::vector<Binding> inputs_;
  std::vector<bool> is_given_;
  std::vector<Binding> outputs_;
  Grid grid_{};
  std::shared_ptr<const Pipeline> pipeline_;
  std::array<Handle<WGPUBindGroup>, 2> groups_;
};

}  // namespace

std::unique_ptr<Kernel> load_user_shader(Backend& backend, const UserShader& shader) {
  return std::make_unique<UserKernel>(dynamic_cast<GpuBackend&>(backend).gpu(), shader);
}

}  // namespace kingpost::webgpu
