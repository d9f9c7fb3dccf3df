// The tensors and attributes of one case of a bench.json.
#pragma once

#include "onnx/translator.h"
#include "suites/field.h"
#include "suites/workload.h"

namespace kingpost {

/// Guessing the operator needs only shapes, and must not trip on a wrong type.
enum class Detail : std::uint8_t { shapes_only, everything };

/// Throws unless the operator gives the outputs that the case declares.
Workload read_bench_workload(const Field& entry, const onnx::Translator& op, Detail detail);

}  // namespace kingpost
