#pragma once

#include <functional>
#include <random>
#include <span>
#include <vector>

#include "harness/executors/cuda_stream.h"

namespace kingpost {

/// Times a user's work on a CUDA stream, and catches work that it puts on another.
///
/// Events see only their own stream, so the stream itself copies a sample of each output just
/// before the first event and just after the second. The first must be as it was uploaded, and the
/// second as it is once the whole device is idle. A sample is small, so that it leaves the cache
/// cold and is taken before stray work can finish, and it moves from call to call.
class StreamWatch {
 public:
  StreamWatch(Backend& backend, std::vector<Address> outputs);

  /// The outputs as they are uploaded.
  void begin(std::span<const View> outputs);
  double time(const std::function<void()>& work);
  /// The outputs as they were downloaded. Throws `policy_violation`.
  void end(std::span<const View> outputs);

 private:
  std::vector<std::byte> sample_of(std::span<const View> outputs) const;
  std::vector<std::byte> read(const Buffer& sample) const;
  void gather(const Buffer& sample);

  Backend& backend_;
  std::vector<Address> outputs_;
  std::unique_ptr<CudaStream> stream_;
  std::unique_ptr<Buffer> before_;
  std::unique_ptr<Buffer> after_;
  std::vector<Rows> rows_;
  std::vector<std::byte> uploaded_;
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace kingpost
