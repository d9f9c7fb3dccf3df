// The groups of flags that more than one command has.
#pragma once

#include "cli/arguments/flags.h"
#include "cli/arguments/options.h"

namespace kingpost::cli {

void add_case_flags(Flags& flags, CaseOptions& options);
void add_machine_flags(Flags& flags, ContextOptions& context);
void add_math_flag(Flags& flags, Math& math);
/// `--math` and `--tuning`.
void add_method_flags(Flags& flags, Math& math, ContextOptions& context);
void add_checking_flags(Flags& flags, Settings& settings);
void add_user_code_flags(Flags& flags, Settings& settings);
void add_json_flag(Flags& flags, std::string& file);
void add_history_flags(Flags& flags, HistoryOptions& history);
/// All but BASE and HEAD.
void add_comparison_flags(Flags& flags, ComparisonOptions& options);

/// The settings with what follows from their flags. Throws Error if those contradict each other.
Settings completed(Settings settings);

}  // namespace kingpost::cli
