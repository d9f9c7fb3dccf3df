#include "harness/worker/left_results.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/failure.h"

namespace kingpost {
namespace {

void read_left_bytes(int memory, std::uint64_t address, int64_t bytes, void* out) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(memory, static_cast<char*>(out) + done, bytes - done,
                              static_cast<off_t>(address + done));
    if (got <= 0) {
      throw Failure(Status::policy_violation,
                    "the result was not all in memory when the call returned");
    }
    done += got;
  }
}

void require_one_address_each(const LeftResults& left, const std::vector<View>& outputs) {
  if (left.addresses.empty() || left.addresses.size() == outputs.size()) return;
  throw Failure(Status::runtime_error,
                fmt::format("the worker broke the protocol: {} addresses were due, but it sent {}",
                            outputs.size(), left.addresses.size()));
}

}  // namespace

// Unlike process_vm_readv, this file never waits for a page that the stopped worker is to supply.
Descriptor open_memory_of(pid_t worker) {
  return Descriptor(open(fmt::format("/proc/{}/mem", worker).c_str(), O_RDONLY | O_CLOEXEC));
}

bool LeftResults::overlap(const std::vector<View>& outputs) const {
  require_one_address_each(*this, outputs);
  std::vector<std::pair<std::uint64_t, int64_t>> spans;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const TensorType& type = outputs[i].type;
    const int64_t bytes = byte_size(type) * (widened && type.dtype == DType::bf16 ? 2 : 1);
    if (addresses[i] != 0 && bytes > 0) spans.emplace_back(addresses[i], bytes);
  }
  std::ranges::sort(spans);
  return std::ranges::adjacent_find(spans, [](const auto& low, const auto& high) {
           return std::cmp_less(high.first - low.first, low.second);
         }) != spans.end();
}

void LeftResults::copy_to(const std::vector<View>& outputs) const {
  require_one_address_each(*this, outputs);
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const TensorType& type = outputs[i].type;
    if (addresses[i] == 0) continue;
    if (!widened || type.dtype != DType::bf16) {
      read_left_bytes(memory, addresses[i], byte_size(type), outputs[i].data);
      continue;
    }
    const int64_t total = element_count(type.shape);
    std::vector<float> wide(std::min<int64_t>(total, 1 << 16));
    for (int64_t first = 0; first < total; first += std::ssize(wide)) {
      const int64_t count = std::min(std::ssize(wide), total - first);
      constexpr int64_t size = sizeof(float);
      read_left_bytes(memory, addresses[i] + first * size, count * size, wide.data());
      from_floats(wide.data(), count, type.dtype,
                  static_cast<std::uint16_t*>(outputs[i].data) + first);
    }
  }
}

}  // namespace kingpost
