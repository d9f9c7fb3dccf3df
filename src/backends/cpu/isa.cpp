#include "backends/cpu/isa.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/error.h"

namespace kingpost::cpu {

namespace avx512 {
Routines make_routines();
}
namespace avx2 {
Routines make_routines();
}
namespace neon {
Routines make_routines();
}
namespace portable {
Routines make_routines();
}

#if defined(__x86_64__)
namespace {

/// Two extensions of AVX-512 are used where they are present.
Routines make_avx512_routines() {
  Routines routines = avx512::make_routines();
  if (!__builtin_cpu_supports("avx512vnni")) {
    routines.folded = avx2::make_routines().folded;
    routines.bytes = avx2::make_routines().bytes;
  }
  // Intel's processors issue the bf16 dot product at no more than half the rate of a multiply-add.
  routines.has_pairs = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  return routines;
}

}  // namespace
#endif

std::vector<Isa> compiled_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers. Every processor with AVX2
  // and FMA has F16C.
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  isas.push_back({"avx512", has_avx512, make_avx512_routines});
  isas.push_back({"avx2", has_avx2, avx2::make_routines});
#elif defined(__aarch64__)
  isas.push_back({"neon", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, neon::make_routines});
#endif
  isas.push_back({"portable", true, portable::make_routines});
  return isas;
}

Isa find_isa(const std::string& name) {
  std::string choices;
  bool known = false;
  for (const Isa& isa : compiled_isas()) {
    known = known || isa.name == name;
    if (!isa.available) continue;
    if (name.empty() || isa.name == name) return isa;
    choices += (choices.empty() ? "" : ", ") + isa.name;
  }
  if (!known) reject("unknown instruction set '{}' (this processor can run {})", name, choices);
  fail(ErrorKind::unsupported, "this processor does not have {} (it can run {})", name, choices);
}

}  // namespace kingpost::cpu
