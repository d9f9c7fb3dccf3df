// The few calls that watching a user's CUDA kernel takes, beyond what a Backend offers.
#pragma once

#include <memory>

#include "runtime/backend.h"

namespace kingpost {

/// Evenly spaced pieces of a block of memory.
struct Rows {
  int64_t first = 0;
  int64_t pitch = 0;
  int64_t width = 0;
  int64_t count = 0;

  int64_t bytes() const { return width * count; }
};

/// The pointer that a CUDA kernel takes for an address of the CUDA back end.
inline void* device_pointer(Address address) {
  return static_cast<std::byte*>(address.handle) + address.offset;
}

/// Each method throws Error with the driver's words.
class CudaStream {
 public:
  virtual ~CudaStream() = default;

  // These three only enqueue.
  virtual void start_timer() = 0;
  virtual void stop_timer() = 0;
  /// Copies the rows next to each other.
  virtual void gather(Address from, const Rows& rows, Address to) = 0;

  /// Waits for every stream of the device, then returns the timer's nanoseconds.
  virtual double drain() = 0;
};

/// Loads the driver. Throws `unsupported` if there is none, or if this build had no toolkit.
std::unique_ptr<CudaStream> open_cuda_stream(void* stream);

}  // namespace kingpost
