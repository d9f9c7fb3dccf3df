// The driver is loaded at run time, so the binary starts without one.
#include "harness/executors/cuda_stream.h"

#include "base/error.h"

#ifdef KINGPOST_HAS_CUDA_HEADER
#include <cuda.h>
#include <dlfcn.h>

// cuda.h renames most functions by macro, to the version that it declares.
#define KINGPOST_SPELL(name) #name
#define KINGPOST_DRIVER(name) driver_function<decltype(name)>(KINGPOST_SPELL(name))

namespace kingpost {
namespace {

void* driver_symbol(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (symbol == nullptr) fail(ErrorKind::unsupported, "cannot use the CUDA driver: {}", dlerror());
  return symbol;
}

/// A function of the driver whose result is checked.
template <class Signature>
struct DriverFunction {
  const char* name;
  Signature* function;

  template <class... Args>
  void operator()(Args... args) const {
    const CUresult result = function(args...);
    if (result == CUDA_SUCCESS) return;
    const char* words = nullptr;
    reinterpret_cast<decltype(&cuGetErrorString)>(driver_symbol("cuGetErrorString"))(result,
                                                                                     &words);
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::resource_exceeded : ErrorKind::runtime,
         "CUDA, in {}: {}", name, words != nullptr ? words : "an unknown error");
  }
};

template <class Signature>
DriverFunction<Signature> driver_function(const char* name) {
  return {name, reinterpret_cast<Signature*>(driver_symbol(name))};
}

class DriverStream final : public CudaStream {
 public:
  explicit DriverStream(CUstream stream) : stream_(stream) {
    // The kernel's own copy of the CUDA runtime adopts the current context, and so the device.
    CUcontext context = nullptr;
    KINGPOST_DRIVER(cuStreamGetCtx)(stream_, &context);
    KINGPOST_DRIVER(cuCtxSetCurrent)(context);
    KINGPOST_DRIVER(cuEventCreate)(&start_, CU_EVENT_DEFAULT);
    KINGPOST_DRIVER(cuEventCreate)(&stop_, CU_EVENT_DEFAULT);
  }

  DriverStream(const DriverStream&) = delete;
  DriverStream& operator=(const DriverStream&) = delete;

  ~DriverStream() override {
    destroy_.function(start_);
    destroy_.function(stop_);
  }

  void start_timer() override { record_(start_, stream_); }
  void stop_timer() override { record_(stop_, stream_); }

  void gather(Address from, const Rows& rows, Address to) override {
    const auto source = reinterpret_cast<CUdeviceptr>(device_pointer(from)) + rows.first;
    const auto target = reinterpret_cast<CUdeviceptr>(device_pointer(to));
    if (rows.bytes() == 0) return;
    if (rows.count == 1) return copy_(target, source, rows.width, stream_);
    CUDA_MEMCPY2D copy{};
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = source;
    copy.srcPitch = rows.pitch;
    copy.dstDevice = target;
    copy.dstPitch = copy.WidthInBytes = rows.width;
    copy.Height = rows.count;
    copy_rows_(&copy, stream_);
  }

  double drain() override {
    KINGPOST_DRIVER(cuCtxSynchronize)();
    float milliseconds = 0;
    KINGPOST_DRIVER(cuEventElapsedTime)(&milliseconds, start_, stop_);
    return 1e6 * milliseconds;
  }

 private:
  CUstream stream_;
  CUevent start_ = nullptr;
  CUevent stop_ = nullptr;
  DriverFunction<decltype(cuEventRecord)> record_ = KINGPOST_DRIVER(cuEventRecord);
  DriverFunction<decltype(cuEventDestroy)> destroy_ = KINGPOST_DRIVER(cuEventDestroy);
  DriverFunction<decltype(cuMemcpyDtoDAsync)> copy_ = KINGPOST_DRIVER(cuMemcpyDtoDAsync);
  DriverFunction<decltype(cuMemcpy2DAsync)> copy_rows_ = KINGPOST_DRIVER(cuMemcpy2DAsync);
};

}  // namespace

std::unique_ptr<CudaStream> open_cuda_stream(void* stream) {
  return std::make_unique<DriverStream>(static_cast<CUstream>(stream));
}

}  // namespace kingpost

#else

std::unique_ptr<kingpost::CudaStream> kingpost::open_cuda_stream(void* /*stream*/) {
  fail(ErrorKind::unsupported, "this kingpost was built without the CUDA toolkit");
}

#endif
