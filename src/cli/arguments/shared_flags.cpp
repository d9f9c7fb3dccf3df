#include "cli/arguments/shared_flags.h"

#include <limits>

#include "base/error.h"
#include "cli/arguments/baseline_commit.h"
#include "cli/arguments/values.h"
#include "harness/files.h"
#include "harness/launch/compiler.h"
#include "history/run.h"
#include "runtime/math_mode.h"

namespace kingpost::cli {

void add_case_flags(Flags& flags, CaseOptions& options) {
  flags.positionals("SUITE", "A file or a built-in name", options.suites);
  flags.heading("Cases");
  flags.texts("--filter", "GLOB", "Only the cases whose whole name matches", options.filters);
  flags.text("--preset", "NAME", "Only the cases of a preset; 'all' is every case", options.preset);
  flags.texts("--tag", "NAME", "Only the cases with this tag", options.tags);
  flags.texts("--machine", "NAME", "Only the cases listed for this machine", options.machines);
  flags.value("--max-gflop", "N", "Only the cases of at most this much arithmetic",
              [&options](const std::string& flag, const std::string& text) {
                options.max_gflop = parse_gflop(flag, text);
              });
  flags.toggle("--fit", "Shrink Python files to fit the memory and --max-gflop", options.fit);
  flags.text("--op", "NAME", "The operator of a file that does not name its own", options.load.op);
  flags.text("--problems", "DIR", "KernelBench's levels, for the records that name its problems",
             options.load.problems);
  flags.texts("--set", "NAME=V1,V2", "Values for a named size or type", options.load.settings);
  flags.text("--model", "DIR", "Llama cases: a Hugging Face folder (default: seeded weights)",
             options.load.llama.model);
  flags.text("--weights", "FORMAT", "stored or int8; for Llama also int4, mxfp4 or mxfp4-layers",
             options.load.llama.weights);
  flags.text("--cache", "TYPE", "Llama cases: f32, f16 or bf16", options.load.llama.cache);
  flags.value("--shard", "K/N", "Only the Kth of N parts of about equal cost",
              [&options](const std::string& flag, const std::string& text) {
                const std::size_t slash = text.find('/');
                if (slash == std::string::npos) {
                  reject("{} takes K/N, such as 2/4, not '{}'", flag, text);
                }
                options.shard_count = static_cast<int>(
                    parse_whole(flag + " K/N: N", text.substr(slash + 1), 1, max_shards));
                options.shard_index = static_cast<int>(
                    parse_whole(flag + " K/N: K", text.substr(0, slash), 1, options.shard_count));
              });
}

void add_machine_flags(Flags& flags, ContextOptions& context) {
  flags.heading("Machine");
  flags.value("--backend", "NAME", "cpu, cuda or webgpu (default: cpu)",
              [&context](const std::string&, const std::string& name) { context.backend = name; });
  flags.value("--device", "N", "Which of the back end's devices, as 'info' lists them (default: 0)",
              [&context](const std::string& flag, const std::string& text) {
                constexpr std::uint64_t most_devices = 1024;
                context.device = static_cast<int>(parse_whole(flag, text, 0, most_devices));
              });
  flags.text("--isa", "NAME", "avx512, avx2, neon or portable (default: the best here)",
             context.isa);
  flags.value("--threads", "N", "Threads for each implementation (default: all that are usable)",
              [&context](const std::string& flag, const std::string& text) {
                constexpr std::uint64_t most_threads = 1024;
                context.threads = static_cast<int>(parse_whole(flag, text, 1, most_threads));
              });
}

void add_math_flag(Flags& flags, Math& math) {
  flags.value("--math", "MODE", "fast allows methods with a norm-wise error bound (default: exact)",
              [&math](const std::string& flag, const std::string& name) {
                const std::optional<Math> chosen = parse_math(name);
                if (!chosen) reject("{} takes exact or fast, not '{}'", flag, name);
                math = *chosen;
              });
}

void add_method_flags(Flags& flags, Math& math, ContextOptions& context) {
  flags.heading("Methods");
  add_math_flag(flags, math);
  flags.value("--tuning", "FILE", "Use the winners that 'kingpost tune' kept there",
              [&context](const std::string& /*flag*/, const std::string& path) {
                read_user_file(path, "tuning file");  // Or it would be each worker that failed.
                context.tuning = path;
              });
}

void add_checking_flags(Flags& flags, Settings& settings) {
  flags.heading("Checking");
  flags.value("--seed", "N", "Draws other inputs (default: 0)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.seed =
                    parse_whole(flag, text, 0, std::numeric_limits<std::uint64_t>::max());
              });
  flags.value("--timeout", "SECONDS", "For one implementation on one case (default: by its size)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.timeout_seconds = parse_seconds(flag, text);
              });
  flags.text("--dump", "DIR", "Save a failed case's inputs, got and wanted as .npy",
             settings.dump_folder);
}

void add_user_code_flags(Flags& flags, Settings& settings) {
  flags.texts("--kernel", "FILE", "Yours: .c, .cpp, .cu, .py, .wgsl or a shared library",
              settings.kernels);
  flags.value("--kernel-flags", "FLAGS", "Compiler flags for a .c, .cpp or .cu kernel",
              [&settings](const std::string&, const std::string& text) {
                settings.kernel_flags += (settings.kernel_flags.empty() ? "" : " ") + text;
              });
  flags.value("--sanitize", "KIND",
              "Build and run it under a sanitizer: address, thread or undefined",
              [&settings](const std::string& flag, const std::string& kind) {
                if (kind != "address" && kind != "thread" && kind != "undefined") {
                  reject("{} takes address, thread or undefined, not '{}'", flag, kind);
                }
                settings.kernel_flags +=
                    (settings.kernel_flags.empty() ? "-fsanitize=" : " -fsanitize=") + kind;
              });
  flags.texts("--runner", "COMMAND", "Your own worker, for other hardware", settings.runners);
  flags.value("--compile-timeout", "SECONDS", "For its compiler (default: 300, or by --timeout)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.compile_timeout_seconds = parse_seconds(flag, text);
              });
  flags.value("--memory-limit", "SIZE", "For your code, such as 4G (default: what is free)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.memory_limit_bytes = parse_size(flag, text);
              });
}

void add_json_flag(Flags& flags, std::string& file) {
  flags.heading("Output");
  flags.text("--json", "FILE", "Write JSON too; '-' is standard output", file);
}

void add_history_flags(Flags& flags, HistoryOptions& history) {
  flags.text("--history", "FILE", "The history of runs (default: .kingpost/history.db)",
             history.file);
  flags.toggle("--no-history", "Leave the history alone", history.disabled);
}

void add_comparison_flags(Flags& flags, ComparisonOptions& options) {
  flags.value("--threshold", "PCT", "A change within this is 'same' (default: that of head's run)",
              [&options](const std::string& flag, const std::string& text) {
                options.threshold_percent = parse_percent(flag, text);
              });
  add_history_flags(flags, options.history);
}

Settings completed(Settings settings) {
  if (!settings.protocol.empty()) {
    if (settings.budget_seconds) {
      reject("--protocol {} fixes the number of trials, so it takes no --budget",
             settings.protocol);
    }
    settings.cold = true;
  }
  if (!settings.has_kernels()) {
    if (!settings.baseline.empty()) reject("--baseline needs a --kernel to be compared with");
    if (!settings.kernel_flags.empty()) {
      reject("--kernel-flags needs a --kernel to compile, as does --sanitize");
    }
    if (settings.without_ours && settings.runners.empty() && settings.against.empty()) {
      reject("--no-kingpost leaves nothing to run without --kernel, --runner or --against");
    }
  }
  if (!settings.stays_warm && settings.kernel_flags.find("-fsanitize=") != std::string::npos &&
      std::ranges::none_of(settings.kernels, needs_compiling)) {
    reject("a sanitizer needs a --kernel in C, C++ or CUDA");
  }
  check_out_baseline(settings);
  if (!settings.context.tuning.empty()) {
    settings.tuning_digest = content_digest(read_user_file(settings.context.tuning, "tuning file"));
  }
  settings.compilers = chosen_compilers(settings.kernels);
  return settings;
}

}  // namespace kingpost::cli
