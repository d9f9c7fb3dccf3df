// The subcommands. Each file here declares one: its options, its flags and its help.
#pragma once

#include "cli/arguments/flags.h"
#include "cli/arguments/options.h"

namespace kingpost::cli {

void add_info_command(Flags& program);
void add_list_command(Flags& program);
/// `check` and `bench`, which differ only in `Settings::timed`.
void add_run_commands(Flags& program, const Invocation& invocation);
/// `evaluate check` and `evaluate bench`, which take their kernels from standard input.
int serve_candidates(RunOptions options);
void add_profile_commands(Flags& program);
void add_history_command(Flags& program);
void add_tune_command(Flags& program);
void add_compare_command(Flags& program);
void add_report_command(Flags& program);
void add_merge_command(Flags& program, const Invocation& invocation);
void add_records_commands(Flags& program);
void add_generate_command(Flags& program);
void add_save_command(Flags& program);
void add_worker_command(Flags& program);

/// For a command that has no results to show yet. Returns the exit status.
int report_interruption();

}  // namespace kingpost::cli
