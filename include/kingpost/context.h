#pragma once

#include <memory>
#include <string>

namespace kingpost {

class Backend;

struct ContextOptions {
  /// "cpu", "cuda" or "webgpu".
  std::string backend = "cpu";
  /// "avx512", "avx2", "neon" or "portable". Empty picks the best that the processor has.
  std::string isa{};
  /// 0 uses as many as the affinity mask and the container's quota allow.
  int threads = 0;
  /// Which GPU, for a back end that runs on one.
  int device = 0;
  /// A file of winners from `kingpost tune`. With none, kernels are chosen by their own rules.
  std::string tuning{};
  /// The path of a loaded library. If that uses OpenMP, kernels run on its threads, which would
  /// otherwise spin beside ours.
  std::string openmp{};
};

/// Owns threads, buffers and packed constants. Two contexts never affect each other.
/// A copy refers to the same context, which lives until its last copy and program are gone.
class Context {
 public:
  explicit Context(const ContextOptions& options = {});

  std::string backend() const;
  std::string isa() const;
  int threads() const;

 private:
  friend class Access;
  std::shared_ptr<Backend> backend_;
};

/// The library's version, as "major.minor.patch".
const char* version();

}  // namespace kingpost
