// Calls a user's shared library through the entry points of kingpost/kernel.h.
#include <dlfcn.h>
#include <fmt/core.h>

#include <deque>
#include <utility>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/executors/crash_watch.h"
#include "harness/executors/executors.h"
#include "harness/executors/on_device.h"
#include "harness/executors/stream_watch.h"
#include "harness/failure.h"
#include "harness/launch/sanitizers.h"
#include "kingpost/kernel.h"

namespace kingpost {
namespace {

using KernelEntry = int (*)(KingpostCall*);

DLDataType dlpack_type(DType dtype) {
  const bool is_signed = is_integer(dtype) && dtype != DType::u8;
  const DLDataTypeCode code = dtype == DType::bf16 ? kDLBfloat
                              : is_float(dtype)    ? kDLFloat
                              : is_signed          ? kDLInt
                                                   : kDLUInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

std::vector<std::string> tensor_names(const Workload& workload) {
  std::vector<std::string> names;
  names.reserve(workload.inputs.size() + workload.outputs.size());
  for (const Workload::Input& input : workload.inputs) names.push_back(input.name);
  for (const Workload::Output& output : workload.outputs) names.push_back(output.name);
  return names;
}

struct EntryPoints {
  KernelEntry kernel = nullptr;
  KernelEntry prepare = nullptr;
};

/// A case as kernel.h describes it, and the calls on it.
class KernelCall {
 public:
  /// `data` has an entry for each input, which is null unless that is a constant.
  KernelCall(const Job& job, EntryPoints entries, const std::vector<const void*>& data,
             DLDevice device, void* stream)
      : kernel_(entries.kernel), device_(device), crash_watch_(call_, tensor_names(job.workload)) {
    for (std::size_t i = 0; i < job.workload.inputs.size(); ++i) {
      inputs_.push_back(describe(job.workload.inputs[i].type, data[i]));
      if (!job.workload.inputs[i].constant) variables_.push_back(i);
    }
    for (const auto& output : job.workload.outputs) outputs_.push_back(describe(output.type));
    for (const auto& [name, value] : job.parameters) parameters_.push_back(describe(name, value));
    call_ = {.inputs = inputs_.data(),
             .outputs = outputs_.data(),
             .parameters = parameters_.data(),
             .input_count = static_cast<int>(inputs_.size()),
             .output_count = static_cast<int>(outputs_.size()),
             .parameter_count = static_cast<int>(parameters_.size()),
             .threads = job.context.threads,
             .state = nullptr,
             .message = nullptr,
             .stream = stream};
    if (entries.prepare != nullptr) enter(entries.prepare, "kingpost_prepare");
  }

  /// For each input that is not a constant, its place among all the inputs.
  const std::vector<std::size_t>& variables() const { return variables_; }
  void set_input(std::size_t i, const void* data) { inputs_[i].data = const_cast<void*>(data); }
  void set_output(std::size_t i, void* data) { outputs_[i].data = data; }
  void run() { sanitized_ ? run_between_bands() : enter(kernel_, "kingpost_kernel"); }

 private:
  void run_between_bands() {
    const auto bytes = [](const DLTensor& tensor) {
      return kingpost_elements(&tensor) * tensor.dtype.bits / 8;
    };
    PoisonedBands bands;
    for (const DLTensor& output : outputs_) bands.surround(output.data, bytes(output));
    for (const std::size_t i : variables_) bands.surround(inputs_[i].data, bytes(inputs_[i]));
    for (const DLTensor& input : inputs_) bands.follow(input.data, bytes(input));
    enter(kernel_, "kingpost_kernel");
  }

  void enter(KernelEntry entry, const char* name) {
    call_.message = nullptr;
    int status = KINGPOST_OK;
    try {
      status = entry(&call_);
    } catch (const std::bad_alloc&) {
      throw Failure(Status::resource_exceeded, fmt::format("{} ran out of memory", name));
    } catch (const std::exception& error) {
      throw Failure(Status::runtime_error, fmt::format("{} threw: {}", name, error.what()));
    } catch (...) {
      throw Failure(Status::runtime_error, fmt::format("{} threw an exception", name));
    }
    if (status == KINGPOST_OK) return;
    if (status == KINGPOST_DECLINED) {
      throw Failure(Status::unsupported,
                    call_.message != nullptr ? call_.message : "the kernel declined the case");
    }
    const std::string reason = call_.message != nullptr ? fmt::format(": {}", call_.message) : "";
    throw Failure(Status::runtime_error, fmt::format("{} returned {}{}", name, status, reason));
  }

  int64_t* keep(const Dims& dims) { return dims_.emplace_back(dims.begin(), dims.end()).data(); }

  DLTensor describe(const TensorType& type, const void* data = nullptr) {
    return {.data = const_cast<void*>(data),
            .device = device_,
            .ndim = type.shape.rank(),
            .dtype = dlpack_type(type.dtype),
            .shape = keep(type.shape),
            .strides = keep(dense_strides(type.shape)),
            .byte_offset = 0};
  }

  KingpostParameter describe(const std::string& name, const Attribute& value) {
    std::vector<double>& numbers = numbers_.emplace_back();
    if (const auto* flag = std::get_if<bool>(&value)) numbers = {*flag ? 1.0 : 0.0};
    if (const auto* whole = std::get_if<int64_t>(&value)) numbers = {static_cast<double>(*whole)};
    if (const auto* real = std::get_if<double>(&value)) numbers = {*real};
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      numbers.assign(list->begin(), list->end());
    }
    const auto* text = std::get_if<std::string>(&value);
    return {.name = name.c_str(),
            .text = text != nullptr ? text->c_str() : nullptr,
            .count = std::ssize(numbers),
            .numbers = numbers.data()};
  }

  KernelEntry kernel_;
  DLDevice device_;
  bool sanitized_ = device_.device_type == kDLCPU && has_address_sanitizer();
  std::deque<std::vector<int64_t>> dims_;
  std::deque<std::vector<double>> numbers_;
  std::vector<DLTensor> inputs_;
  std::vector<DLTensor> outputs_;
  std::vector<std::size_t> variables_;
  std::vector<KingpostParameter> parameters_;
  KingpostCall call_{};
  CrashWatch crash_watch_;
};

class PreparedLibrary final : public Prepared {
 public:
  PreparedLibrary(const Job& job, EntryPoints entries)
      : constants_(job), call_(job, entries, constant_data(), {kDLCPU, 0}, nullptr) {}

  void call(std::span<const ConstView> inputs, std::span<const View> outputs) override {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      call_.set_input(call_.variables()[i], inputs[i].data);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) call_.set_output(i, outputs[i].data);
    call_.run();
  }

  void upload(std::span<const View> /*inputs*/, std::span<const View> outputs) override {
    if (outputs.empty()) return;
    constants_.surround_with(static_cast<std::byte*>(outputs[0].data) - guard_band_bytes);
  }

  void finish() override { constants_.verify(); }

 private:
  std::vector<const void*> constant_data() const {
    std::vector<const void*> data;
    for (const ConstView& view : constants_.views()) data.push_back(view.data);
    return data;
  }

  HeldConstants constants_;
  KernelCall call_;
};

class PreparedCudaLibrary final : public PreparedOnDevice {
 public:
  PreparedCudaLibrary(const Job& job, EntryPoints entries)
      : PreparedOnDevice(job),
        watch_(backend(), device_outputs()),
        call_(job, entries, constant_data(job), {kDLCUDA, job.context.device}, backend().queue()) {
    for (const std::size_t i : call_.variables()) {
      call_.set_input(i, device_pointer(device_inputs()[i]));
    }
    for (std::size_t i = 0; i < device_outputs().size(); ++i) {
      call_.set_output(i, device_pointer(device_outputs()[i]));
    }
    watch_.time([] {});  // Waits for whatever `kingpost_prepare` started, on any stream.
  }

  void upload(std::span<const View> inputs, std::span<const View> outputs) override {
    watch_.begin(outputs);
    PreparedOnDevice::upload(inputs, outputs);
  }

  void call(std::span<const ConstView> /*inputs*/, std::span<const View> /*outputs*/) override {
    call_.run();
  }

  double time(const std::function<void()>& work) override { return watch_.time(work); }

  void download(std::span<const View> inputs, std::span<const View> outputs) override {
    PreparedOnDevice::download(inputs, outputs);
    watch_.end(outputs);
  }

 private:
  std::vector<const void*> constant_data(const Job& job) const {
    std::vector<const void*> data;
    for (const Workload::Input& input : job.workload.inputs) {
      data.push_back(input.constant ? device_pointer(device_inputs()[data.size()]) : nullptr);
    }
    return data;
  }

  StreamWatch watch_;
  KernelCall call_;
};

class LibraryExecutor final : public Executor {
 public:
  explicit LibraryExecutor(std::string path) : path_(std::move(path)) {}

  WorkerInfo info() const override { return {}; }

  std::unique_ptr<Prepared> prepare(const Job& job) override {
    // It is never unloaded, since its threads may still be running its code.
    void* library = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Failure(Status::compile_error, dlerror());
    const auto kernel = reinterpret_cast<KernelEntry>(dlsym(library, "kingpost_kernel"));
    if (kernel == nullptr) {
      throw Failure(Status::compile_error,
                    "there is no entry point: include <kingpost/kernel.h> and define "
                    "int kingpost_kernel(KingpostCall* call)");
    }
    const auto prepare = reinterpret_cast<KernelEntry>(dlsym(library, "kingpost_prepare"));
    if (dlsym(library, "kingpost_uses_cuda") == nullptr) {
      return std::make_unique<PreparedLibrary>(job, EntryPoints{kernel, prepare});
    }
    if (job.context.backend != "cuda") {
      throw Failure(Status::unsupported, "a CUDA kernel needs --backend cuda");
    }
    return std::make_unique<PreparedCudaLibrary>(job, EntryPoints{kernel, prepare});
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Executor> make_library_executor(const std::string& path) {
  return std::make_unique<LibraryExecutor>(path);
}

}  // namespace kingpost
