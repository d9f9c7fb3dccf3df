// Reading one long stream from memory.
#pragma once

#include "backends/cpu/simd/access.h"

namespace kingpost::cpu::KINGPOST_ISA {

/// For each line of a stream, fetches one of its next four pages, taking them in turn. The
/// hardware follows each page by itself, so that draws a fifth more from memory than one at a time.
KINGPOST_INLINE void prefetch_across_pages(const void* place) {
  constexpr std::uintptr_t pages = 4;
  constexpr std::uintptr_t page = 4096;
  const std::uintptr_t within = reinterpret_cast<std::uintptr_t>(place) % (pages * page);
  const std::uintptr_t line = within / 64;
  __builtin_prefetch(static_cast<const char*>(place) +
                     (pages * page - within + line % pages * page + line / pages * 64));
}

}  // namespace kingpost::cpu::KINGPOST_ISA
