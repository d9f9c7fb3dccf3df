// What kingpost's cases, implementations and measurements are in KernelIndex's terms.
#pragma once

#include <string>
#include <string_view>

#include "history/run.h"

namespace kingpost::kernelindex {

/// A run's `sourceNative.benchmark` is this and `CaseRecord::workload`, by which an import knows
/// the case under any name.
inline constexpr std::string_view own_workload_prefix = "workload ";

/// Lower-case letters and digits, with one `separator` for each stretch of anything else.
std::string simplified(std::string_view text, char separator, std::size_t longest);

/// These two throw if the record's definition is damaged. Their digests are left to the caller.
Json operation_spec(const CaseRecord& record);
Json workload_spec(const CaseRecord& record, std::uint64_t run_seed);

Json implementation_spec(const RunHeader& header, const Result& result, const Json& workload,
                         const Json& environment);
/// `timing` is any of the implementation's in this run, or null.
Json protocol_spec(const RunHeader& header, const Timing* timing);
Json environment_spec(const RunHeader& header, const Result& result);
/// Without the digests of the other documents.
Json run_spec(const RunHeader& header, const CaseRecord& record, const Result& result);

}  // namespace kingpost::kernelindex
