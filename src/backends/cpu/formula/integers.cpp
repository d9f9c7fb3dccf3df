// Integers are mostly indices and masks, and few. So they get plain loops.
#include "backends/cpu/formula/grids.h"
#include "ops/primitives/reduction.h"
#include "ops/scalar/table.h"
#include "ops/scalar/whole.h"

namespace kingpost::cpu {
namespace {

int64_t* integers_in(const Grid& grid, int64_t row) {
  return static_cast<int64_t*>(grid.at(row, 0));
}

template <class F>
void map_integer_row(const MapBlock& block, int64_t row) {
  constexpr int last = scalar::arity<F> - 1;
  const Grid a = *block.arguments[0];
  const Grid b = *block.arguments[last < 1 ? 0 : 1];
  const Grid c = *block.arguments[last];
  const int64_t* first = integers_in(a, row);
  const int64_t* second = integers_in(b, row);
  const int64_t* third = integers_in(c, row);
  int64_t* out = integers_in(*block.out, row);
  for (int64_t i = 0, columns = block.columns; i < columns; ++i) {
    out[i] = scalar::integer_body<F, scalar::Whole>(first[i * a.step], second[i * b.step],
                                                    third[i * c.step])
                 .value;
  }
}

}  // namespace

void map_integers(const MapBlock& block, DType dtype) {
  void (*map_row)(const MapBlock&, int64_t) = nullptr;
  with_function(block.function, [&]<class F>(F /*function*/) {
    if constexpr (scalar::takes_integers<F>) map_row = map_integer_row<F>;
  });
  for (int64_t row = 0; row < block.rows && map_row != nullptr; ++row) {
    map_row(block, row);
    if (dtype != DType::i64) wrap_integers(integers_in(*block.out, row), block.columns, dtype);
  }
}

void wrap_integers(int64_t* values, int64_t count, DType dtype) {
  for (int64_t i = 0; i < count; ++i) values[i] = wrapped(values[i], dtype);
}

int64_t combine_integers(Reduction reduction, int64_t a, int64_t b) {
  switch (reduction) {
    case Reduction::sum: return (scalar::Whole(a) + b).value;
    case Reduction::prod: return (scalar::Whole(a) * b).value;
    case Reduction::max: return a > b ? a : b;
    default: return a < b ? a : b;
  }
}

void reduce_integers(Reduction reduction, Grid x, Grid totals, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t* elements = integers_in(x, row);
    int64_t* total = integers_in(totals, row);
    for (int64_t i = 0; i < columns; ++i, total += totals.step) {
      *total = combine_integers(reduction, *total, elements[i * x.step]);
    }
  }
}

}  // namespace kingpost::cpu
