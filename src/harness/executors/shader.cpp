// Runs a user's WGSL shader on the WebGPU back end.
#include "backends/webgpu/backend.h"
#include "graph/access.h"
#include "graph/graph_data.h"
#include "harness/executors/executors.h"
#include "harness/executors/on_device.h"
#include "harness/failure.h"
#include "harness/files.h"
#include "kingpost/error.h"
#include "text/encoding.h"

namespace kingpost {
namespace {

/// Whether the case is one operator on all its inputs, in their order.
bool is_one_operator(const Workload& workload) {
  if (workload.nodes.size() != 1) return false;
  std::vector<std::string> names = workload.nodes.front().inputs;
  std::erase(names, "");
  return std::ranges::equal(names, workload.inputs, {}, {}, &Workload::Input::name);
}

webgpu::UserShader shader_for(const Job& job, const std::string& code) {
  webgpu::UserShader shader{code, {}, {}, job.parameters};
  for (const Workload::Input& input : job.workload.inputs) shader.inputs.emplace_back(input.type);
  for (const Workload::Output& output : job.workload.outputs) shader.outputs.push_back(output.type);
  if (is_one_operator(job.workload)) {
    // So a shader has the same bindings and constants, whatever a case leaves out.
    const Graph graph = build_graph(job.workload);
    const Op& op = *Access::data(graph).nodes.front().op;
    shader.inputs = op.inputs();
    for (const auto& [name, value] : op.attributes()) shader.parameters[name] = value;
  }
  return shader;
}

class PreparedShader final : public PreparedOnDevice {
 public:
  PreparedShader(const Job& job, const std::string& code) : PreparedOnDevice(job) {
    try {
      kernel_ = webgpu::load_user_shader(backend(), shader_for(job, code));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid_argument) throw;
      throw Failure(Status::compile_error, error.what());
    }
  }

  void call(std::span<const ConstView> /*inputs*/, std::span<const View> /*outputs*/) override {
    kernel_->enqueue({device_inputs(), device_outputs(), {}});
  }

 private:
  std::unique_ptr<Kernel> kernel_;
};

class ShaderExecutor final : public Executor {
 public:
  explicit ShaderExecutor(const std::string& path)
      : code_(to_utf8(read_user_file(path, "kernel"))) {}

  WorkerInfo info() const override { return {}; }

  std::unique_ptr<Prepared> prepare(const Job& job) override {
    if (job.context.backend != "webgpu") {
      throw Failure(Status::unsupported, "a WGSL shader needs --backend webgpu");
    }
    return std::make_unique<PreparedShader>(job, code_);
  }

 private:
  std::string code_;
};

}  // namespace

std::unique_ptr<Executor> make_shader_executor(const std::string& path) {
  return std::make_unique<ShaderExecutor>(path);
}

}  // namespace kingpost
