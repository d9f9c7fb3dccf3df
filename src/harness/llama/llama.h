// A Llama case in the harness: its inputs, its checking, and kingpost's own decoder as a worker.
#pragma once

#include <memory>

#include "harness/checking/oracle.h"
#include "harness/worker/implementation.h"
#include "models/model.h"

namespace kingpost {

/// The model before any quantising: from its folder, or generated as it is read.
llama::Model llama_model_of(const Workload& workload, std::uint64_t seed);

/// The case and `parallel` must outlive the oracle.
std::unique_ptr<Oracle> make_llama_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel);

/// With the types that the case asks for, which hold for an implementation that states none.
Generation describe_generation(const Workload& workload);

std::unique_ptr<Prepared> prepare_llama(const Job& job);

/// All that `prepare_llama` allocates.
int64_t llama_decoder_bytes(const Context& context, Math math, const Workload& workload);

}  // namespace kingpost
