#pragma once

#include <memory>

#include "backends/cpu/isa.h"
#include "base/parallel.h"
#include "runtime/backend.h"

namespace kingpost::cpu {

/// With a `delegate`, which must have that many threads, its loops are left to that.
std::shared_ptr<Backend> make_cpu_backend(const Isa& isa, int threads,
                                          const std::shared_ptr<Parallel>& delegate = {});

}  // namespace kingpost::cpu
