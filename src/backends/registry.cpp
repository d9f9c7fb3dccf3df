// The one file that knows every back end.
#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "backends/webgpu/backend.h"
#include "base/error.h"
#include "runtime/openmp_team.h"
#include "runtime/thread_pool.h"

namespace kingpost {

std::shared_ptr<Backend> make_backend(const ContextOptions& options) {
  if (options.backend == "cpu") {
    if (options.device != 0) reject("the back end cpu has only device 0, not {}", options.device);
    const int threads = ThreadPool(options.threads).threads();
    return cpu::make_cpu_backend(
        cpu::find_isa(options.isa), threads,
        options.openmp.empty() ? nullptr : openmp_team(options.openmp, threads));
  }
  if (options.backend == "cuda") return cuda::make_cuda_backend(options);
  if (options.backend == "webgpu") return webgpu::make_webgpu_backend(options.device);
  std::string known;
  for (const std::string& name : backend_names()) known += (known.empty() ? "" : ", ") + name;
  fail(ErrorKind::unsupported, "this build has no back end '{}' (it has {})", options.backend,
       known);
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names{"cpu"};
  if (cuda::is_built()) names.emplace_back("cuda");
  if (webgpu::is_built()) names.emplace_back("webgpu");
  return names;
}

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const cpu::Isa& isa : cpu::compiled_isas()) {
    if (isa.available) names.push_back(isa.name);
  }
  return names;
}

}  // namespace kingpost
