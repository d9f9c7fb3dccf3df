#include "backends/cuda/platform.h"

#include <dlfcn.h>

#include "backends/cuda/library_folders.h"
#include "base/error.h"

namespace kingpost::cuda {

LtApi load_cublaslt() {
  // The library stays open: it registers kernels with the driver, and other contexts may use it.
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe)
    for (const auto& folder : library_folders(KINGPOST_CUDA_TOOLKIT, CUBLAS_VER_MAJOR)) {
      if (library == nullptr) library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    if (library == nullptr) {
      fail(
          ErrorKind::unsupported,
          "the back end cuda needs cuBLASLt; install it, or add its folder to LD_LIBRARY_PATH ({})",
          reason);
    }
  }
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr) fail(ErrorKind::unsupported, "{} has no function {}", name, symbol);
  };
  LtApi api{};
  find(api.create, "cublasLtCreate");
  find(api.destroy, "cublasLtDestroy");
  find(api.status_string, "cublasLtGetStatusString");
  find(api.create_operation, "cublasLtMatmulDescCreate");
  find(api.destroy_operation, "cublasLtMatmulDescDestroy");
  find(api.set_operation, "cublasLtMatmulDescSetAttribute");
  find(api.create_layout, "cublasLtMatrixLayoutCreate");
  find(api.destroy_layout, "cublasLtMatrixLayoutDestroy");
  find(api.set_layout, "cublasLtMatrixLayoutSetAttribute");
  find(api.create_preference, "cublasLtMatmulPreferenceCreate");
  find(api.destroy_preference, "cublasLtMatmulPreferenceDestroy");
  find(api.set_preference, "cublasLtMatmulPreferenceSetAttribute");
  find(api.heuristic, "cublasLtMatmulAlgoGetHeuristic");
  find(api.matmul, "cublasLtMatmul");
  return api;
}

bool is_emulated() { return false; }

}  // namespace kingpost::cuda
