// How the host describes tensors and formulas to a kernel. Like every .h file in this folder, it is
// read by both compilers.
#pragma once

#include <cstdint>

#include "kingpost/tensor.h"
#include "ops/scalar/function.h"

namespace kingpost::cuda {

/// The largest MXFP4 elements are beyond f32, though their products need not be. So against floats
/// they are all divided by this, which is exact, and the sums are multiplied by it.
inline constexpr float mxfp4_headroom = 4;

using std::int64_t;

inline constexpr int warp_size = 32;
/// The neighbouring elements that one thread moves at a time: 16 bytes of a 16-bit type.
inline constexpr int chunk_size = 8;
/// The threads in a block of a kernel that is bound by memory.
inline constexpr int stream_threads = 256;

/// A kernel, whose one argument is a `Params`.
template <class Params>
struct Entry {
  const void* function = nullptr;
};

/// Turns a row-major index into an offset. The axes are innermost first.
struct Walk {
  int rank = 0;
  int64_t sizes[Dims::max_rank]{};
  int64_t strides[Dims::max_rank]{};
};

/// Elements that lie `step` apart.
struct Line {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t step = 1;
};

/// A tensor as rows of one length. The line is row 0.
struct Strided : Line {
  Walk rows{};
};

/// An element-wise formula, as a program for a machine with a register for each argument of a
/// function. The first also takes the result. Values that must wait do so in slots of shared
/// memory.
struct Formula {
  static constexpr int most_instructions = 64;
  static constexpr int most_tensors = 10;
  static constexpr int most_slots = 4;
  /// For a block of `stream_threads`.
  static constexpr int slot_bytes = stream_threads * chunk_size * 4;

  enum class Code : std::uint8_t {
    // These set the register `target`.
    load,     ///< From the tensor `value`.
    literal,  ///< `value` is an integer, or a float's bits.
    recall,   ///< From the slot `value`.
    move,     ///< From the first register.
    // These work on the first register.
    save,     ///< In the slot `value`.
    store,    ///< In the tensor `value`.
    apply,    ///< `function`, which takes `value` cycles, on reals or integers as `dtype` is.
    convert,  ///< From a real to an integer if `dtype` is one, and otherwise back.
    narrow,   ///< Rounds or wraps to `dtype`.
  };
  struct Instruction {
    Code code = Code::load;
    std::uint8_t target = 0;
    Function function{};
    DType dtype = DType::f32;
    int64_t value = 0;
  };
  /// It is read as the sum of `parts` tensors, which lie `part_stride` apart.
  struct Tensor : Strided {
    int parts = 1;
    int64_t part_stride = 0;
  };

  int length = 0;
  /// Where the slots begin in shared memory.
  int slots_offset = 0;
  Instruction instructions[most_instructions]{};
  Tensor tensors[most_tensors]{};
};

/// An index that is out of range.
struct Fault {
  const void* op = nullptr;
  int64_t index = 0;
};

/// How a kernel reports one. Only a run's first counts, and no state is updated after it.
struct FaultReporter {
  /// Null for a kernel that has no indices.
  const void* op = nullptr;
  Fault* first = nullptr;    ///< In the host's memory.
  int* is_spoilt = nullptr;  ///< In the device's.
};

}  // namespace kingpost::cuda
