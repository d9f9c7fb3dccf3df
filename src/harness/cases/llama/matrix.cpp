#include "harness/cases/llama/matrix.h"

#include <algorithm>

#include "base/dtype.h"
#include "ops/reference/mxfp4.h"

namespace kingpost {
namespace {

/// Rows of a weight that one thread widens and multiplies at a time.
constexpr int64_t weight_strip = 128;

void decode_block(llama::Coding coding, const std::uint8_t* codes, double scale, double* out) {
  const bool is_mxfp4 = coding == llama::Coding::mxfp4;
  if (is_mxfp4) scale = mxfp4_scale_value(static_cast<int>(scale));
  for (int64_t j = 0; j < llama::coded_group; ++j) {
    const int half = codes[j / 2] >> (j % 2 * 4) & 15;
    out[j] = scale * (coding == llama::Coding::int8 ? codes[j] - 128
                      : is_mxfp4                    ? mxfp4_code_value(half)
                                                    : half - 8);
  }
}

}  // namespace

int64_t StoredWeight::rows() const {
  const Dims& shape = elements->type().shape;
  return shape.rank() == 1 ? 1 : shape[0];
}

int64_t StoredWeight::columns() const {
  return elements->type().shape[-1] * (scales ? 8 / llama::bits_of(coding) : 1);
}

void StoredWeight::read(Range wanted_rows, RowsOf out) const {
  const DType dtype = elements->type().dtype;
  const int64_t stored = elements->type().shape[-1];
  const DType scale_type = llama::scale_type_of(coding);
  const int64_t blocks = scales ? columns() / llama::coded_group : 0;
  const int64_t count = wanted_rows.size();
  const int64_t row_bytes = stored * element_size(dtype);
  std::vector<std::uint8_t> bytes(count * row_bytes);
  std::vector<std::uint8_t> factors(count * blocks * element_size(scale_type));
  elements->read(wanted_rows.begin * stored, count * stored, bytes.data());
  if (scales) scales->read(wanted_rows.begin * blocks, count * blocks, factors.data());
  for (int64_t i = 0; i < count; ++i) {
    const std::uint8_t* from = &bytes[i * row_bytes];
    double* row = out.row(i);
    if (!scales) {
      widen_to_f64(from, dtype, stored, row);
      continue;
    }
    for (int64_t block = 0; block < blocks; ++block) {
      double scale = 0;
      to_doubles(&factors[(i * blocks + block) * element_size(scale_type)], scale_type, 1, &scale);
      decode_block(coding, from + block * stored / blocks, scale, row + block * llama::coded_group);
    }
  }
}

void add_product(RowsOf a, RowsOf b, RowsOf c, int64_t rows, int64_t columns, int64_t depth) {
  PackedColumns packed;
  for (int64_t k = 0; k < depth; k += product_depth) {
    packed.pack({b.data + k, b.stride}, columns, std::min(product_depth, depth - k));
    packed.multiply_add({a.data + k, a.stride}, rows, c);
  }
}

F64Matrix times_weight(F64Matrix& x, int64_t first_row, const StoredWeight& weight,
                       Parallel& parallel) {
  F64Matrix y(x.rows() - first_row, weight.rows());
  std::vector<F64Matrix> strips(parallel.threads(), F64Matrix(weight_strip, x.columns()));
  parallel.for_each(ceil_div(y.columns(), weight_strip), [&](int64_t item, int thread) {
    const Range part{item * weight_strip, std::min(y.columns(), (item + 1) * weight_strip)};
    weight.read(part, strips[thread].from(0));
    add_product(x.from(first_row), strips[thread].from(0), y.from(0, part.begin), y.rows(),
                part.size(), x.columns());
  });
  return y;
}

int64_t times_weight_scratch(int64_t depth) {
  return weight_strip * (2 * depth + product_depth) * int64_t{sizeof(double)};
}

}  // namespace kingpost
