// Calls on a device whose memory is apart from the host's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/worker/executor.h"
#include "runtime/backend.h"

namespace kingpost {

/// Keeps each of a case's tensors in a buffer of its own on the job's device, and times by that
/// device's timer. Part of the guard band on each side of a tensor travels with it, both ways, so
/// the harness sees unwritten outputs, stray writes and changed inputs as it does on the host.
/// `call` need only enqueue. A back end that uses the host's memory gets no copies.
class PreparedOnDevice : public Prepared {
 public:
  /// Every tensor starts this far into its buffer.
  static constexpr int64_t margin_bytes = guard_band_bytes / 2;

  void upload(std::span<const View> inputs, std::span<const View> outputs) override;
  void download(std::span<const View> inputs, std::span<const View> outputs) override;
  double time(const std::function<void()>& work) override { return backend().time(work); }
  bool uses_device_timer() const override { return true; }
  bool flush_caches() override;
  /// Throws `policy_violation` if a constant has changed.
  void finish() override;
  std::optional<DeviceInfo> device() const override;

 protected:
  enum class Constants : std::uint8_t { fetched, left_out };

  explicit PreparedOnDevice(const Job& job, Constants constants = Constants::fetched);

  const Context& context() const { return context_; }
  Backend& backend() const { return backend_; }
  bool on_host() const { return on_host_; }
  /// In the workload's order.
  const std::vector<Address>& device_inputs() const { return input_addresses_; }
  const std::vector<Address>& device_outputs() const { return output_addresses_; }

 private:
  struct Resident {
    std::string name;
    int64_t bytes = 0;  ///< With the margins.
    std::unique_ptr<Buffer> buffer;
    std::size_t hash = 0;  ///< Of a constant.

    Address tensor() const;
    View around(void* host_tensor) const;
  };

  Resident reside(const std::string& name, const TensorType& type) const;
  Resident fetch(const Job& job, int input) const;

  Context context_;  // First, so that it outlives the buffers.
  Backend& backend_;
  bool on_host_;
  std::vector<Resident> constants_;
  std::vector<Resident> variables_;
  std::vector<Resident> outputs_;
  std::vector<Address> input_addresses_;
  std::vector<Address> output_addresses_;
};

}  // namespace kingpost
