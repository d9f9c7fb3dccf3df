// Running a trial on the kernels of the back end that KINGPOST_TEST_BACKEND names, or the CPU's.
// KINGPOST_TEST_DEVICE is the device's number.
//
// Where the processor stands in for a GPU, only KINGPOST_TEST_PERCENT (20) of the draws run, and
// trials of more than KINGPOST_TEST_WORK (4e6) flops are passed over.
#pragma once

#include <string>
#include <vector>

#include "support/draws.h"
#include "support/trial.h"

namespace kingpost::testing {

/// The instruction sets that the tests cover.
std::vector<std::string> tested_isas();
/// A new context with the back end's default options.
Context tested_context();
/// Each instruction set with 1, 2 and 5 threads, or the one context of another back end.
std::vector<Context> tested_contexts();

/// Compiles and runs the trial, on outputs that start as NaN. The test fails if the run allocates,
/// changes an input or writes outside an output.
std::vector<Floats> run_trial(const Context& context, const Trial& trial,
                              const CompileOptions& options = {});

/// The same on each context and with every candidate kernel. The test fails unless each result
/// passes the checker.
void expect_right(const Trial& trial, const std::vector<Context>& contexts = tested_contexts(),
                  const CompileOptions& options = {});

/// The same for each instruction set, however large the trial. The norm of each output's error must
/// also be below `limit` times that of its true value.
void expect_within(const Trial& trial, double limit);

/// Whether the processor stands in for a GPU, which is slow.
bool tests_in_software();

/// The first output is `wanted` on every context, within `tolerance`. NaN matches NaN.
void expect_elements(const Trial& trial, const Floats& wanted, float tolerance = 0);

/// Calls `expect_right` on `count` trials that `build` declares, or many more in an extensive run.
/// A trial of several operators runs fused, unfused, and without one of the passes. Each also runs
/// once as the tuner might have it, and every other one under `Math::fast`.
void expect_right_on_draws(int count, void (*build)(Trial&, Draws&));

}  // namespace kingpost::testing
