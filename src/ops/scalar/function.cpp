#include "ops/scalar/table.h"

namespace kingpost {

const FunctionTraits& traits_of(Function function) {
  const FunctionTraits* traits = &scalar::Copy::traits;
  with_function(function, [&]<class F>(F /*function*/) { traits = &F::traits; });
  return *traits;
}

int arity_of(Function function) {
  int arity = 0;
  with_function(function, [&]<class F>(F /*function*/) { arity = scalar::arity<F>; });
  return arity;
}

}  // namespace kingpost
