#include "backends/cpu/matmul/right_panels.h"

namespace kingpost::cpu {

int64_t RightPanels::packed_bytes() const {
  if (!is_packed()) return 0;
  return checked_mul(round_up(p_.columns, routines_.tile_columns),
                     p_.words() * element_size(packed_type()));
}

void RightPanels::load(Cpu& cpu) {
  if (!is_packed()) return;
  const Strided layout{{}, factor_.outer_stride, factor_.depth_stride, p_.has_pairs, p_.depth};
  packed_ =
      pack_constant(cpu, factor_.constant, layout, p_.columns, p_.words(), routines_.tile_columns);
  if (!p_.has_pairs) return;
  least_packed_ = least_in_groups(routines_, ready(), p_.columns, p_.words(),
                                  routines_.tile_columns, routines_.tile_columns * p_.words());
}

float RightPanels::least_in(const float* panels, int64_t columns, int64_t depth) const {
  if (!p_.has_pairs || packed_) return least_packed_;
  return least_in_groups(routines_, panels, columns, depth, routines_.tile_columns,
                         routines_.tile_columns * depth);
}

void RightPanels::restore_scale(const Product& product) const {
  for (int64_t r = 0; factor_.mxfp4 && r < product.rows; ++r) {
    float* row = product.c + r * product.c_pitch;
    routines_.affine({row}, Mxfp4Rows::headroom, 0, {row},
                     std::min(product.columns, product.c_pitch));
  }
}

const float* RightPanels::ready() const {
  return packed_ && packed_type() == DType::f32 ? pointer<float>(packed_->address()) : nullptr;
}

In RightPanels::packed_at(int64_t column, int64_t depth) const {
  return In{pointer(packed_->address()), packed_type()} +
         (column * p_.words() + depth * routines_.tile_columns);
}

Mxfp4Rows RightPanels::mxfp4_block_at(const Launch& launch, Range columns, Range depth) const {
  constexpr int64_t block = Mxfp4Rows::block_elements;
  return factor_.mxfp4->in(launch).part(columns, {depth.begin / block, depth.end / block});
}

void RightPanels::pack(const Launch& launch, int64_t matrix, Range columns, Range depth,
                       float* out) const {
  const int64_t width = routines_.tile_columns;
  const int64_t panel = width * depth.size();
  if (factor_.mxfp4) {
    routines_.expand_mxfp4_panels(mxfp4_block_at(launch, columns, depth), out, panel);
  } else if (packed_) {
    for (int64_t j = 0; j < columns.size(); j += width) {
      routines_.convert(packed_at(columns.begin + j, depth.begin), {out + j * depth.size()}, panel);
    }
  } else {
    pack_groups(routines_, p_.strided(launch, factor_, matrix).from(columns.begin, depth.begin),
                columns.size(), depth.size(), width, out, panel);
  }
}

Region RightPanels::source(const Launch& launch, int64_t matrix, Range columns, Range depth) const {
  if (factor_.mxfp4) return mxfp4_block_at(launch, columns, depth).code_region();
  if (!packed_) {
    return p_.strided(launch, factor_, matrix)
        .from(columns.begin, depth.begin)
        .region(columns.size(), depth.size());
  }
  const int64_t row_bytes = routines_.tile_columns * element_size(packed_type());
  return {packed_at(columns.begin, depth.begin).data,
          ceil_div(columns.size(), routines_.tile_columns), depth.size() * row_bytes,
          p_.words() * row_bytes};
}

}  // namespace kingpost::cpu
