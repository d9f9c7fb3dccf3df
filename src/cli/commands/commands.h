// The subcommands. Each returns the process's exit status, or throws Error for status 2.
#pragma once

#include "cli/arguments/options.h"

namespace kingpost::cli {

constexpr int exit_ok = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_interrupted = 130;

/// For a command that has no results to show yet.
int report_interruption();

int info_command(const Options& options);
int list_command(const Options& options);
int merge_command(const Options& options);
int records_command(const Options& options);
/// `check` and `bench`, which differ only in `Settings::timed`.
int run_command(const Options& options);
int tune_command(const Options& options);
int compare_command(const Options& options);
int report_command(const Options& options);
int generate_command(const Options& options);
int save_command(const Options& options);

}  // namespace kingpost::cli
