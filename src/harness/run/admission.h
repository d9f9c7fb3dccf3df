// Deciding, before anything large is allocated, who can take part in a case.
#pragma once

#include <span>

#include "harness/checking/oracle.h"
#include "harness/launch/implementation.h"

namespace kingpost {

/// Gives a status to each result whose implementation cannot run the case, or would not fit in
/// `available` bytes, or in the device's own memory, beside the harness and those before it.
void admit(const Case& test_case, const Context& context, Math math, const Oracle& oracle,
           int64_t available, std::span<Implementation* const> implementations,
           std::span<Result> results);

}  // namespace kingpost
