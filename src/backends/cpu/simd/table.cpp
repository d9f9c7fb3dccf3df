#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/vector.h"

namespace kingpost::cpu::KINGPOST_ISA {

Routines make_routines() {
  Routines routines{};
  routines.lanes = lanes;
  routines.tile_rows = tile_rows;
  routines.tile_columns = tile_columns;
  routines.easy_turn_depth = lanes == 16 ? 8 : 16;
  add_byte_products(routines);
  add_byte_rounding(routines);
  add_channelwise(routines);
  add_folded(routines);
  add_functions(routines);
  add_layout(routines);
  add_limits(routines);
  add_map(routines);
  add_multiply(routines);
  add_mxfp4(routines);
  add_norm(routines);
  add_reduce(routines);
  add_registers(routines);
  add_thin(routines);
  add_totals(routines);
  add_windows(routines);
  add_winograd(routines);
  return routines;
}

}  // namespace kingpost::cpu::KINGPOST_ISA
