// Each file in this folder fills in its own part of the table of routines.
#pragma once

#include "backends/cpu/routines.h"

namespace kingpost::cpu::KINGPOST_ISA {

void add_byte_products(Routines& routines);
void add_byte_rounding(Routines& routines);
void add_channelwise(Routines& routines);
void add_folded(Routines& routines);
void add_functions(Routines& routines);
void add_layout(Routines& routines);
void add_limits(Routines& routines);
void add_map(Routines& routines);
void add_multiply(Routines& routines);
void add_mxfp4(Routines& routines);
void add_norm(Routines& routines);
void add_reduce(Routines& routines);
void add_registers(Routines& routines);
void add_thin(Routines& routines);
void add_totals(Routines& routines);
void add_windows(Routines& routines);
void add_winograd(Routines& routines);

}  // namespace kingpost::cpu::KINGPOST_ISA
