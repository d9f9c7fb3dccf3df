#include "backends/cpu/formula/grids.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/scalar/table.h"

namespace kingpost::cpu {
namespace {

// NOLINTBEGIN(bugprone-branch-clone, bugprone-signed-char-misuse)

template <class From, class To, class Convert>
void move_each(Grid from, Grid to, int64_t rows, int64_t columns, Convert convert) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto* source = static_cast<const From*>(from.at(row, 0));
    auto* target = static_cast<To*>(to.at(row, 0));
    if (from.step == 0 && to.step == 1) {
      std::fill_n(target, columns, static_cast<To>(convert(*source)));
    } else if (from.step == 1 && to.step == 1) {
      for (int64_t i = 0; i < columns; ++i) target[i] = static_cast<To>(convert(source[i]));
    } else {
      for (int64_t i = 0; i < columns; ++i) {
        target[i * to.step] = static_cast<To>(convert(source[i * from.step]));
      }
    }
  }
}

constexpr auto unchanged = [](auto element) { return element; };

void move_bits(Grid from, Grid to, int64_t rows, int64_t columns) {
  switch (element_size(to.dtype)) {
    case 1: return move_each<std::uint8_t, std::uint8_t>(from, to, rows, columns, unchanged);
    case 2: return move_each<std::uint16_t, std::uint16_t>(from, to, rows, columns, unchanged);
    case 4: return move_each<float, float>(from, to, rows, columns, unchanged);
    default: return move_each<int64_t, int64_t>(from, to, rows, columns, unchanged);
  }
}

/// To f32, or from integers or bool to i64.
template <class Held>
void read_as(Grid from, Grid to, int64_t rows, int64_t columns) {
  const auto each = [&]<class Stored>(Stored /*type*/, auto convert) {
    move_each<Stored, Held>(from, to, rows, columns, convert);
  };
  switch (from.dtype) {
    case DType::f16: return each(std::uint16_t(), f16_to_float);
    case DType::bf16: return each(std::uint16_t(), bf16_to_float);
    case DType::boolean: return each(std::uint8_t(), [](int byte) { return byte != 0; });
    case DType::u8: return each(std::uint8_t(), unchanged);
    case DType::i8: return each(std::int8_t(), unchanged);
    case DType::i32: return each(std::int32_t(), unchanged);
    default: return each(int64_t(), unchanged);
  }
}

/// From f32, or from i64 to integers or bool.
template <class Held>
void write_from(Grid from, Grid to, int64_t rows, int64_t columns) {
  const auto each = [&]<class Stored>(Stored /*type*/, auto convert) {
    move_each<Held, Stored>(from, to, rows, columns, convert);
  };
  const auto whole = [](Held x) {
    return std::is_integral_v<Held> ? static_cast<int64_t>(x) : truncated(static_cast<double>(x));
  };
  switch (to.dtype) {
    case DType::f16:
      return each(std::uint16_t(), [](Held x) { return float_to_f16(static_cast<float>(x)); });
    case DType::bf16:
      return each(std::uint16_t(), [](Held x) { return float_to_bf16(static_cast<float>(x)); });
    case DType::boolean: return each(std::uint8_t(), [](Held x) { return x != 0; });
    case DType::i32: return each(std::int32_t(), whole);
    case DType::i64: return each(int64_t(), whole);
    default: return each(std::uint8_t(), whole);
  }
}

// NOLINTEND(bugprone-branch-clone, bugprone-signed-char-misuse)

/// Between two types of which neither is f32 or i64.
void move_through_buffer(const Routines& routines, Grid from, Grid to, int64_t rows,
                         int64_t columns) {
  std::array<int64_t, 256> buffer;  // NOLINT(*-member-init)
  const bool is_real = is_float(from.dtype) || is_float(to.dtype);
  const Grid held{buffer.data(), 0, 1, is_real ? DType::f32 : DType::i64, false};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < columns; first += std::ssize(buffer)) {
      const int64_t count = std::min(std::ssize(buffer), columns - first);
      move_block(routines, {from.at(row, first), 0, from.step, from.dtype, false}, held, 1, count);
      move_block(routines, held, {to.at(row, first), 0, to.step, to.dtype, to.stream}, 1, count);
    }
  }
}

/// Returns false if no routine does it.
bool move_by_routine(const Routines& routines, Grid from, Grid to, int64_t rows, int64_t columns) {
  const bool are_floats = is_float(from.dtype) && is_float(to.dtype);
  const bool are_rows = from.step == 1 && to.step == 1;
  const auto by_row = [&](auto move) {
    for (int64_t row = 0; row < rows; ++row) move(from.at(row, 0), to.at(row, 0));
  };
  if (are_floats && are_rows && rows == 1) {
    routines.convert({from.data, from.dtype}, {to.data, to.dtype, to.stream}, columns);
  } else if (are_floats &&
             (are_rows || (from.step == 0 && to.step == 1 && from.dtype == DType::f32))) {
    routines.map({function_of<scalar::Copy>, rows, columns, {&from}, &to});
  } else if (are_floats && from.pitch == 1 && to.step == 1 && from.step > 1 && rows > 3) {
    routines.transpose({from.data, from.dtype}, from.step, columns, rows, {to.data, to.dtype},
                       to.pitch);
  } else if (from.step == 2 && to.step == 1 && from.dtype == DType::f32 && to.dtype == DType::f32) {
    by_row([&](void* a, void* b) {
      routines.take_even(static_cast<float*>(a), static_cast<float*>(b), columns);
    });
  } else if (are_rows && element_size(from.dtype) == 1 && to.dtype == DType::f32) {
    by_row([&](void* a, void* b) {
      routines.widen_bytes({a, from.dtype}, static_cast<float*>(b), columns);
    });
  } else if (are_rows && from.dtype == DType::f32 && to.dtype == DType::boolean) {
    by_row([&](void* a, void* b) {
      routines.narrow_to_bool(static_cast<float*>(a), static_cast<std::uint8_t*>(b), columns);
    });
  } else if (are_rows && from.dtype == DType::f32 && element_size(to.dtype) == 1) {
    by_row([&](void* a, void* b) {
      routines.narrow_to_bytes(static_cast<float*>(a), static_cast<std::uint8_t*>(b), columns);
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace

void move_block(const Routines& routines, Grid from, Grid to, int64_t rows, int64_t columns) {
  if (columns == 1) {
    from.step = from.pitch;
    to.step = to.pitch;
    std::swap(rows, columns);
  } else if (from.is_flat(columns) && to.is_flat(columns)) {
    columns *= std::exchange(rows, 1);
  }
  if (move_by_routine(routines, from, to, rows, columns)) return;
  if (from.dtype == to.dtype) return move_bits(from, to, rows, columns);
  if (to.dtype == DType::f32) return read_as<float>(from, to, rows, columns);
  if (from.dtype == DType::f32) return write_from<float>(from, to, rows, columns);
  if (to.dtype == DType::i64 && !is_float(from.dtype)) {
    return read_as<int64_t>(from, to, rows, columns);
  }
  if (from.dtype == DType::i64) return write_from<int64_t>(from, to, rows, columns);
  move_through_buffer(routines, from, to, rows, columns);
}

void reduce_block(const Routines& routines, Reduction reduction, const Grid& x, const Grid& totals,
                  int64_t rows, int64_t columns) {
  auto* first = static_cast<double*>(totals.data);
  if (!has_runs(totals)) {
    const auto routine = totals.step == 0 ? routines.reduce_rows : routines.reduce_columns;
    return routine({reduction, rows, columns, x, first});
  }
  const int64_t runs = columns / totals.pitch;
  for (int64_t row = 0; row < rows; ++row) {
    const Grid own{x.at(row, 0), totals.pitch, 1, x.dtype, false};
    routines.reduce_columns({reduction, runs, totals.pitch, own, first + row * totals.pitch});
  }
}

void add_into(const Routines& routines, float* total, const float* more, int64_t count) {
  const Grid sums = grid_of(Out{total}, 0);
  const Grid terms = grid_of(In{more}, 0);
  routines.map({function_of<scalar::Add>, 1, count, {&sums, &terms}, &sums});
}

}  // namespace kingpost::cpu
