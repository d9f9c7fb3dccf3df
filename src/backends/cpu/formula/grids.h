// Work on blocks of any type and strides. What is common goes to the routines.
#pragma once

#include "backends/cpu/routines.h"

namespace kingpost::cpu {

inline Grid grid_of(In in, int64_t pitch, int64_t step = 1) {
  return {const_cast<void*>(in.data), pitch, step, in.dtype, false};
}
inline Grid grid_of(Out out, int64_t pitch, int64_t step = 1) {
  return {out.data, pitch, step, out.dtype, out.stream};
}

inline bool can_spread(const Routines& routines, const Grid& grid, int64_t columns) {
  return grid.dtype == DType::f32 && (grid.step == 0 || grid.step == 1) &&
         columns < routines.short_row();
}

/// Copies, and converts as the operator `copy` does.
void move_block(const Routines& routines, Grid from, Grid to, int64_t rows, int64_t columns);

/// The same to a dense grid of the same type, beyond which it may write a vector.
inline void gather_rows(const Routines& routines, const Grid& from, const Grid& to, int64_t rows,
                        int64_t columns) {
  if (!can_spread(routines, from, columns)) return move_block(routines, from, to, rows, columns);
  routines.spread_rows(from, rows, columns, static_cast<float*>(to.data));
}

/// Combines floats, at a step of 1, with f64 totals. Those are one for each row if their step is 0,
/// and one for each column if their pitch is. Otherwise each row of x is runs of that pitch, which
/// are combined with each other.
void reduce_block(const Routines& routines, Reduction reduction, const Grid& x, const Grid& totals,
                  int64_t rows, int64_t columns);
inline bool has_runs(const Grid& totals) { return totals.step != 0 && totals.pitch != 0; }

/// total += more.
void add_into(const Routines& routines, float* total, const float* more, int64_t count);

/// `Routines::map` for i64 at any steps. Each result is wrapped to `dtype`.
void map_integers(const MapBlock& block, DType dtype);

void wrap_integers(int64_t* values, int64_t count, DType dtype);

/// The sum, product, greater or lesser, which wrap.
int64_t combine_integers(Reduction reduction, int64_t a, int64_t b);
/// Combines each element of x with the total in its place. Both are i64, and one of the totals'
/// pitch and step is 0.
void reduce_integers(Reduction reduction, Grid x, Grid totals, int64_t rows, int64_t columns);

}  // namespace kingpost::cpu
