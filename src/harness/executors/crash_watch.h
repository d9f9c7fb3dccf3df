// Saying where a user's library crashed.
#pragma once

#include <string>
#include <vector>

#include "kingpost/kernel.h"

namespace kingpost {

/// While one lives, a crash prints its address, the tensor that this is nearest to, and the frames
/// of the stack, as process/crash_report.h reads them. AddressSanitizer's reports gain the tensor.
class CrashWatch {
 public:
  /// `names` has those of the call's inputs, and then of its outputs.
  CrashWatch(const KingpostCall& call, std::vector<std::string> names);
  CrashWatch(const CrashWatch&) = delete;
  CrashWatch& operator=(const CrashWatch&) = delete;
  ~CrashWatch();

  /// Safe in a signal handler.
  void print_fault(const void* address) const;

 private:
  const KingpostCall& call_;
  std::vector<std::string> names_;
};

}  // namespace kingpost
