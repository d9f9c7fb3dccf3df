// A transpose goes through a square of shared memory, so that both its reads and its writes are
// coalesced. Every other movement is a copy of rows.
#include "backends/cuda/device/movement.h"

#include "backends/cuda/device/access.cuh"

namespace kingpost::cuda {
namespace {

template <class T>
__device__ __forceinline__ void move_elements(const MoveParams& p, int64_t from_offset,
                                              int64_t to_offset, int count) {
  const T* from = static_cast<const T*>(p.from.data) + from_offset;
  T* to = static_cast<T*>(p.to.data) + to_offset;
  if (count * sizeof(T) == MoveParams::move_bytes && p.from.step == 1 && p.to.step == 1 &&
      is_aligned(from) && is_aligned(to)) {
    as<uint4>(to) = as<uint4>(from);
    return;
  }
  for (int i = 0; i < count; ++i) to[i * p.to.step] = from[i * p.from.step];
}

__global__ void __launch_bounds__(stream_threads, 5)
    move_rows(const __grid_constant__ MoveParams p) {
  const bool converts = p.from.dtype != p.to.dtype;
  const int share = converts ? chunk_size : MoveParams::move_bytes / p.element_bytes;
  int64_t row = thread_in_grid();
  const int64_t first = peel(row, (p.length + share - 1) / share) * share;
  if (row >= p.rows) return;

  const int64_t index = p.indices != nullptr    ? p.indices[row]
                        : p.position != nullptr ? *p.position
                                                : 0;
  if (index < 0 || index > p.last_index) {
    if (first == 0) report(p.faults, index);
    return;
  }
  if (p.position != nullptr && *p.faults.is_spoilt != 0) return;
  const int64_t from = offset_at(p.from.rows, row) + index * p.from_stride + first * p.from.step;
  const int64_t to = offset_at(p.to.rows, row) + index * p.to_stride + first * p.to.step;
  const int count = present(first, p.length, share);
  if (converts) {
    store_chunk(shifted(p.to, to), 0, count, load_chunk(shifted(p.from, from), 0, count));
  } else if (p.element_bytes == 8) {
    move_elements<std::uint64_t>(p, from, to, count);
  } else if (p.element_bytes == 4) {
    move_elements<uint32_t>(p, from, to, count);
  } else if (p.element_bytes == 2) {
    move_elements<std::uint16_t>(p, from, to, count);
  } else {
    move_elements<std::uint8_t>(p, from, to, count);
  }
}

template <class T>
__global__ void __launch_bounds__(stream_threads)
    transpose_tiles(const __grid_constant__ TransposeParams p) {
  constexpr int side = TransposeParams::side;
  constexpr int pitch = side + 1;  // Odd, so that a column touches every bank.
  constexpr int lines_at_once = stream_threads / side;
  int64_t matrix = blockIdx.x;
  const int64_t column = peel(matrix, (p.columns + side - 1) / side) * side;
  const int64_t row = peel(matrix, (p.rows + side - 1) / side) * side;
  const int rows = present(row, p.rows, side);
  const int columns = present(column, p.columns, side);
  const T* from = static_cast<const T*>(p.from) + offset_at(p.from_matrices, matrix) +
                  column * p.from_stride + row;
  T* to = static_cast<T*>(p.to) + offset_at(p.to_matrices, matrix) + row * p.to_stride + column;
  auto* tile = reinterpret_cast<uint32_t*>(shared_memory());
  const int along = thread_in_block() % side;
  const auto line = [](int i) { return i * lines_at_once + thread_in_block() / side; };

  uint32_t held[side / lines_at_once];
  for_each<side / lines_at_once>([&](int i) {
    held[i] = line(i) < columns && along < rows ? from[line(i) * p.from_stride + along] : 0;
  });
  for_each<side / lines_at_once>([&](int i) { tile[line(i) * pitch + along] = held[i]; });
  __syncthreads();
  for_each<side / lines_at_once>([&](int i) {
    if (line(i) >= rows || along >= columns) return;
    to[line(i) * p.to_stride + along] = static_cast<T>(tile[along * pitch + line(i)]);
  });
}

__global__ void __launch_bounds__(stream_threads)
    press_arithmetic(const __grid_constant__ ProbeParams p) {
  Chunk x;
  for_each([&](int i) { x[i] = static_cast<float>(thread_in_block() + i); });
  const float factor = 1 / static_cast<float>(p.passes + 1);
  for (int pass = 0; pass < p.passes; ++pass) {
    for_each<ProbeParams::multiply_adds>(
        [&](int i) { x[i % chunk_size] = fmaf(x[i % chunk_size], factor, 1); });
  }
  float total = 0;
  for_each([&](int i) { total += x[i]; });
  if (total < 0) as<float>(p.to) = total;
}

/// The loads pass by the first-level cache, which holds nothing when a kernel starts. The data are
/// zeros.
template <bool Copies>
__global__ void __launch_bounds__(stream_threads)
    press_memory(const __grid_constant__ ProbeParams p) {
  constexpr int in_flight = 4;
  const int64_t stride = static_cast<int64_t>(gridDim.x) * blockDim.x;
  const auto* from = static_cast<const uint4*>(p.from);
  uint32_t seen = 0;
  for (int pass = 0; pass < p.passes; ++pass) {
    for (int64_t first = thread_in_grid(); first < p.pieces; first += in_flight * stride) {
      uint4 pieces[in_flight]{};
      for_each<in_flight>([&](int i) {
        if (first + i * stride < p.pieces) pieces[i] = __ldcg(from + first + i * stride);
      });
      for_each<in_flight>([&](int i) {
        seen += pieces[i].x | pieces[i].y | pieces[i].z | pieces[i].w;
        if (Copies && first + i * stride < p.pieces) {
          static_cast<uint4*>(p.to)[first + i * stride] = pieces[i];
        }
      });
    }
    if (!Copies && seen != 0) as<uint32_t>(p.to) = seen;
  }
}

}  // namespace

Entry<MoveParams> move_entry() { return entry<MoveParams, move_rows>(); }

Entry<TransposeParams> transpose_entry(int element_bytes) {
  if (element_bytes == 4) return entry<TransposeParams, transpose_tiles<uint32_t>>();
  if (element_bytes == 2) return entry<TransposeParams, transpose_tiles<std::uint16_t>>();
  return entry<TransposeParams, transpose_tiles<std::uint8_t>>();
}

Entry<ProbeParams> multiply_probe_entry() { return entry<ProbeParams, press_arithmetic>(); }

Entry<ProbeParams> memory_probe_entry(bool copies) {
  return copies ? entry<ProbeParams, press_memory<true>>()
                : entry<ProbeParams, press_memory<false>>();
}

}  // namespace kingpost::cuda
