// Runs a formula. Every thread decodes each instruction the same way, so nothing diverges.
//
// There are two machines. That for reals takes a chunk at a time, which spreads the decoding over
// eight elements. That for cells takes one element at a time, and has integers too.
#pragma once

#include "backends/cuda/device/cell.cuh"
#include "backends/cuda/device/real.cuh"
#include "ops/scalar/table.h"
#include "ops/scalar/whole.h"

namespace kingpost::cuda {

/// Any function. One copy serves all that are not worth inlining, which keeps the kernels small.
static __device__ __noinline__ float apply_to_reals(Function function, float a, float b, float c) {
  float result = 0;
  with_function(function,
                [&]<class F>(F /*function*/) { result = scalar::real_body<F, Real>(a, b, c).v; });
  return result;
}

__device__ __forceinline__ float rounded_to(DType dtype, float x) {
  return widen(narrow(x, 0, dtype), dtype);
}

/// Functions of up to `InlinedCycles` are inlined. Only with `HasParts` may a tensor have parts.
template <int InlinedCycles, bool HasParts>
struct RealMachine {
  using Value = Chunk;
  static constexpr int width = chunk_size;

  static __device__ __forceinline__ Chunk literal(int64_t bits) {
    Chunk x;
    for_each([&](int i) { x[i] = Cell{bits}.real(); });
    return x;
  }

  static __device__ __forceinline__ Chunk load(const Formula::Tensor& tensor, int64_t offset,
                                               int count) {
    Chunk total{};
    if (tensor.dtype == DType::boolean) {
      for_each([&](int i) {
        if (i < count && element_at<std::uint8_t>(tensor, offset + i * tensor.step) != 0) {
          total[i] = 1;
        }
      });
      return total;
    }
#pragma unroll 1
    for (int part = 0; part < (HasParts ? tensor.parts : 1); ++part) {
      const Chunk x = load_chunk(shifted(tensor, offset + part * tensor.part_stride), 0, count);
      for_each([&](int i) { total[i] = part == 0 ? x[i] : total[i] + x[i]; });
    }
    return total;
  }

  static __device__ __forceinline__ void store(const Line& line, int64_t offset, int count,
                                               const Chunk& x) {
    if (line.dtype != DType::boolean) return store_chunk(shifted(line, offset), 0, count, x);
    for_each([&](int i) {
      if (i < count) element_at<std::uint8_t>(line, offset + i * line.step) = x[i] != 0 ? 1 : 0;
    });
  }

  // The halves of a chunk lie apart, so that neighbouring threads use neighbouring banks.
  static __device__ __forceinline__ char* half_of(char* slot, int half) {
    return slot + (half * stream_threads + thread_in_block()) * sizeof(float4);
  }
  static __device__ __forceinline__ void save(char* slot, const Chunk& x) {
    for_each<2>([&](int i) { store_quad(half_of(slot, i), x.values + 4 * i); });
  }
  static __device__ __forceinline__ Chunk recall(char* slot) {
    Chunk x;
    for_each<2>([&](int i) { load_quad(half_of(slot, i), x.values + 4 * i); });
    return x;
  }

  static __device__ __forceinline__ void apply(const Formula::Instruction& instruction, Chunk& a,
                                               const Chunk& b, const Chunk& c) {
    if (instruction.code == Formula::Code::narrow) {
      return for_each([&](int i) { a[i] = rounded_to(instruction.dtype, a[i]); });
    }
    if (instruction.value > InlinedCycles) {
      return for_each(
          [&](int i) { a[i] = apply_to_reals(instruction.function, a[i], b[i], c[i]); });
    }
    with_function(instruction.function, [&]<class F>(F /*function*/) {
      if constexpr (F::traits.cycles <= InlinedCycles) {
        for_each([&](int i) { a[i] = scalar::real_body<F, Real>(a[i], b[i], c[i]).v; });
      }
    });
  }
};

/// For the kernels whose formula is seldom more than a sum or a product.
using LeanMachine = RealMachine<2, false>;

struct CellMachine {
  using Value = Cell;
  static constexpr int width = 1;

  static __device__ __forceinline__ Cell literal(int64_t bits) { return {bits}; }

  static __device__ __forceinline__ Cell load(const Formula::Tensor& tensor, int64_t offset,
                                              int /*count*/) {
    Cell total = load_cell(tensor, offset);
#pragma unroll 1
    for (int part = 1; part < tensor.parts; ++part) {
      total =
          Cell::of(total.real() + element_at<float>(tensor, offset + part * tensor.part_stride));
    }
    return total;
  }

  static __device__ __forceinline__ void store(const Line& line, int64_t offset, int /*count*/,
                                               Cell x) {
    store_cell(line, offset, x);
  }

  static __device__ __forceinline__ void save(char* slot, Cell x) {
    as<Cell>(slot + thread_in_block() * sizeof(Cell)) = x;
  }
  static __device__ __forceinline__ Cell recall(char* slot) {
    return as<Cell>(slot + thread_in_block() * sizeof(Cell));
  }

  /// Towards zero, as far as the ends of i64. NaN gives 0.
  static __device__ __forceinline__ int64_t truncate(float x) {
    if (fabsf(x) < 0x1p63F) return static_cast<int64_t>(x);
    return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
  }

  static __device__ __forceinline__ Cell narrowed(DType dtype, Cell x) {
    switch (dtype) {
      case DType::i32: return {static_cast<std::int32_t>(x.whole)};
      case DType::i8: return {((x.whole & 0xff) ^ 0x80) - 0x80};
      case DType::u8: return {x.whole & 0xff};
      default: return Cell::of(rounded_to(dtype, x.real()));
    }
  }

  static __device__ __forceinline__ void apply(const Formula::Instruction& instruction, Cell& a,
                                               Cell b, Cell c) {
    if (instruction.code == Formula::Code::narrow) {
      a = narrowed(instruction.dtype, a);
    } else if (instruction.code == Formula::Code::convert) {
      a = holds_integers(instruction.dtype) ? Cell{truncate(a.real())}
                                            : Cell::of(static_cast<float>(a.whole));
    } else if (!holds_integers(instruction.dtype)) {
      a = Cell::of(apply_to_reals(instruction.function, a.real(), b.real(), c.real()));
    } else {
      with_function(instruction.function, [&]<class F>(F /*function*/) {
        if constexpr (scalar::takes_integers<F>) {
          a.whole = scalar::integer_body<F, scalar::Whole>(a.whole, b.whole, c.whole).value;
        }
      });
    }
  }
};

/// The formula's last value, for `count` elements of a row. The others are meaningless. Only if it
/// `Stores` may the formula have outputs.
template <class Machine, bool Stores = false>
__device__ __forceinline__ typename Machine::Value evaluate(const Formula& formula, int64_t row,
                                                            int64_t first, int count) {
  using Code = Formula::Code;
  typename Machine::Value a{}, b{}, c{};
#pragma unroll 1
  for (int index = 0; index < formula.length; ++index) {
    const Formula::Instruction& instruction = formula.instructions[index];
    const Code code = instruction.code;
    const auto slot = [&] {
      return shared_memory() + formula.slots_offset + instruction.value * Formula::slot_bytes;
    };
    const auto offset_in = [&](const Strided& tensor) {
      return offset_at(tensor.rows, row) + first * tensor.step;
    };
    if (code <= Code::move) {
      typename Machine::Value x = a;
      if (code == Code::load) {
        const Formula::Tensor& tensor = formula.tensors[instruction.value];
        x = Machine::load(tensor, offset_in(tensor), count);
      } else if (code == Code::literal) {
        x = Machine::literal(instruction.value);
      } else if (code == Code::recall) {
        x = Machine::recall(slot());
      }
      if (instruction.target == 0) a = x;
      if (instruction.target == 1) b = x;
      if (instruction.target == 2) c = x;
    } else if (code == Code::save) {
      Machine::save(slot(), a);
    } else if (Stores && code == Code::store) {
      const Formula::Tensor& tensor = formula.tensors[instruction.value];
      Machine::store(tensor, offset_in(tensor), count, a);
    } else {
      Machine::apply(instruction, a, b, c);
    }
  }
  return a;
}

}  // namespace kingpost::cuda
