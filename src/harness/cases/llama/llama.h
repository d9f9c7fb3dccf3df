// A Llama case in the harness: its inputs, its checking, and kingpost's own decoder as a worker.
#pragma once

#include <memory>

#include "harness/cases/case_kind.h"
#include "models/model.h"

namespace kingpost {

const CaseKind& llama_kind();

/// The model before any quantising: from its folder, or generated as it is read.
llama::Model llama_model_of(const Workload& workload, std::uint64_t seed);

/// Those that the case asks for.
StatedTypes llama_types_of(const Workload& workload);

/// The case and `parallel` must outlive the oracle.
std::unique_ptr<Oracle> make_llama_oracle(const Case& test_case, std::uint64_t seed,
                                          Parallel& parallel);

std::unique_ptr<Prepared> prepare_llama(const Job& job);

/// All that `prepare_llama` allocates.
int64_t llama_decoder_bytes(const Context& context, Math math, const Workload& workload);

}  // namespace kingpost
