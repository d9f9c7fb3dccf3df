// How the host describes tensors and formulas to a kernel. Like every .h file in this folder, it is
// read by both compilers.
#pragma once

#include <cstdint>

#include "kingpost/tensor.h"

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

/// An element-wise formula, as a program for a machine with one value and one saved value. Neither
/// is indexed, so both stay in registers.
struct Formula {
  static constexpr int most_instructions = 24;
  static constexpr int most_operands = 6;
  static constexpr int from_saved = -1;

  enum class Code : std::uint8_t {
    // These read a source.
    load,
    add,
    sub,
    mul,
    div,
    axpy,
    // These do not.
    save,
    relu,
    gelu,
    gelu_tanh,
    silu,
    sigmoid,
    tanh,
    round_to_f16,
    round_to_bf16,
  };
  struct Instruction {
    Code code = Code::load;
    /// Whether the source is the first argument, and the value the second.
    bool swapped = false;
    int source = from_saved;
    float alpha = 1;
  };
  /// It is the sum of `parts` tensors, which lie `part_stride` apart.
  struct Operand : Strided {
    int parts = 1;
    int64_t part_stride = 0;
  };

  int length = 0;
  Instruction instructions[most_instructions]{};
  Operand operands[most_operands]{};
};

/// Where a kernel tells the host of an index that is out of range.
struct Fault {
  const void* op = nullptr;
  int64_t index = 0;
};

}  // namespace kingpost::cuda
