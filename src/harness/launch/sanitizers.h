// Running a kernel that was built with -fsanitize, in a worker that was not.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "harness/process/process.h"

namespace kingpost {

/// Clang leaves a sanitizer's runtime for the program to bring. If the command asks for one, these
/// words make the library name it, as GCC's do.
std::vector<std::string> clang_sanitizer_words(const std::vector<std::string>& command);

/// Makes the worker load first the runtimes that `library` needs, and end at their first report.
void start_with_sanitizers(Command& worker, const std::filesystem::path& library);

/// Whether this process has AddressSanitizer.
bool has_address_sanitizer();

/// While it lasts, AddressSanitizer reports any use of the memory around the tensors that it is
/// given. That memory is part of a larger block, so it would otherwise count as valid.
class PoisonedBands {
 public:
  PoisonedBands() = default;
  PoisonedBands(const PoisonedBands&) = delete;
  PoisonedBands& operator=(const PoisonedBands&) = delete;
  ~PoisonedBands();

  /// For a tensor in a frame, which has a guard band on each side.
  void surround(const void* data, int64_t bytes);
  /// For one that starts a block of its own, which may be padded.
  void follow(const void* data, int64_t bytes);

 private:
  void poison(const char* start);

  std::vector<std::span<const char>> bands_;
};

}  // namespace kingpost
