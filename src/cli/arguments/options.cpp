#include "cli/arguments/options.h"

#include <limits>

#include "base/error.h"
#include "cli/arguments/flags.h"
#include "cli/arguments/values.h"
#include "cli/terminal/text.h"
#include "harness/foreign/compiler.h"
#include "harness/foreign/files.h"
#include "harness/timing/protocol.h"
#include "history/run.h"
#include "runtime/math_mode.h"

namespace kingpost::cli {
namespace {

void add_case_flags(Flags& flags, Options& options) {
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
  flags.text("--op", "NAME", "The operator of a file that does not name its own", options.load.op);
  flags.texts("--set", "NAME=V1,V2", "Values for a named size or type", options.load.settings);
  flags.text("--model", "DIR", "Llama cases: a Hugging Face folder (default: seeded weights)",
             options.load.llama.model);
  flags.text("--weights", "FORMAT", "Llama cases: stored, mxfp4 or mxfp4-layers",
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

void add_math_flag(Flags& flags, Settings& settings) {
  flags.value("--math", "MODE", "fast allows methods with a norm-wise error bound (default: exact)",
              [&settings](const std::string& flag, const std::string& name) {
                const std::optional<Math> math = parse_math(name);
                if (!math) reject("{} takes exact or fast, not '{}'", flag, name);
                settings.math = *math;
              });
}

void add_method_flags(Flags& flags, Settings& settings) {
  flags.heading("Methods");
  add_math_flag(flags, settings);
  flags.value("--tuning", "FILE", "Use the winners that 'kingpost tune' kept there",
              [&settings](const std::string& /*flag*/, const std::string& path) {
                settings.tuning_digest = content_digest(read_user_file(path, "tuning file"));
                settings.context.tuning = path;
              });
}

void add_user_code_flags(Flags& flags, Settings& settings) {
  flags.texts("--kernel", "FILE", "Yours: .c, .cpp, .cu, .py, .wgsl or a shared library",
              settings.kernels);
  flags.value("--kernel-flags", "FLAGS", "Compiler flags for a .c, .cpp or .cu kernel",
              [&settings](const std::string&, const std::string& text) {
                settings.kernel_flags += (settings.kernel_flags.empty() ? "" : " ") + text;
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

void add_implementation_flags(Flags& flags, Settings& settings) {
  flags.heading("Other implementations");
  flags.texts("--against", "PEER", "torch, onnxruntime, llama.cpp or a kingpost binary",
              settings.against);
  add_user_code_flags(flags, settings);
  flags.text("--baseline", "FILE", "An earlier version of your kernel", settings.baseline);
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

void add_timing_flags(Flags& flags, Settings& settings) {
  flags.heading("Timing");
  flags.value("--protocol", "NAME", "kernelbench: the mean of 100 cold calls (default: kingpost)",
              [&settings](const std::string& flag, const std::string& name) {
                if (name != "kingpost" && find_protocol(name) == nullptr) {
                  reject("{} takes kingpost or {}, not '{}'", flag, kernelbench_protocol.name,
                         name);
                }
                settings.protocol = name == "kingpost" ? "" : name;
              });
  flags.toggle("--cold", "Flush the caches before each timed call", settings.cold);
  flags.value("--budget", "SECONDS", "Sampling time for one implementation on one case",
              [&settings](const std::string& flag, const std::string& text) {
                settings.budget_seconds = parse_seconds(flag, text);
              });
  flags.value(
      "--threshold", "PCT",
      fmt::format("A change within this is 'same' (default: {})", settings.threshold_percent),
      [&settings](const std::string& flag, const std::string& text) {
        settings.threshold_percent = parse_percent(flag, text);
      });
}

void add_json_flag(Flags& flags, Options& options) {
  flags.heading("Output");
  flags.text("--json", "FILE", "Write JSON too; '-' is standard output", options.json);
}

void add_history_flags(Flags& flags, Options& options) {
  flags.text("--history", "FILE", "The history of runs (default: .kingpost/history.db)",
             options.history);
  flags.toggle("--no-history", "Leave the history alone", options.no_history);
}

void add_run_command(Flags flags, Options& options, bool timed) {
  add_case_flags(flags, options);
  add_machine_flags(flags, options.settings.context);
  flags.value("--slurm", "N", "Run N shards as a Slurm job array, and merge them",
              [&options](const std::string& flag, const std::string& text) {
                options.slurm_shards = static_cast<int>(parse_whole(flag, text, 1, max_shards));
              });
  add_method_flags(flags, options.settings);
  add_checking_flags(flags, options.settings);
  flags.value("--repeat", "N", "Check N more calls, to find races (default: your code, up to 256)",
              [&options](const std::string& flag, const std::string& text) {
                constexpr std::uint64_t most_calls = 1'000'000'000;
                options.settings.repeat = parse_whole(flag, text, 0, most_calls);
              });
  if (timed) add_timing_flags(flags, options.settings);
  add_implementation_flags(flags, options.settings);
  add_json_flag(flags, options);
  if (timed) add_history_flags(flags, options);
  flags.toggle("--resume", "Continue a run that was stopped", options.resume);
}

void add_tune_command(Flags flags, Options& options) {
  Settings& settings = options.settings;
  add_case_flags(flags, options);
  add_machine_flags(flags, settings.context);
  flags.heading("Search");
  add_math_flag(flags, settings);
  flags.value("--budget", "SECONDS", "For the trials of one case (default: 10, or 120 calls)",
              [&settings](const std::string& flag, const std::string& text) {
                settings.budget_seconds = parse_seconds(flag, text);
              });
  flags.value("--sweep", "NAME=V1,V2", "Values to try for a knob or parameter (repeatable)",
              [&options](const std::string& flag, const std::string& text) {
                const auto sweep = parse_sweep(flag, text);
                if (!options.sweeps.insert(sweep).second) {
                  reject("{} {} is given twice", flag, sweep.first);
                }
              });
  flags.value("--threshold", "PCT",
              fmt::format("The least gain that is kept (default: {})", settings.threshold_percent),
              [&settings](const std::string& flag, const std::string& text) {
                settings.threshold_percent = parse_percent(flag, text);
              });
  flags.toggle("--cold", "Flush the caches before each timed call", settings.cold);
  add_checking_flags(flags, settings);
  flags.heading("Your code, in place of kingpost's");
  add_user_code_flags(flags, settings);
  add_json_flag(flags, options);
  flags.text("--tuning", "FILE", "Where winners are kept (default: .kingpost/tuning.txt)",
             options.winners_file);
}

void add_review_flags(Flags& flags, Options& options) {
  flags.value("--threshold", "PCT", "A change within this is 'same' (default: that of head's run)",
              [&options](const std::string& flag, const std::string& text) {
                options.threshold_percent = parse_percent(flag, text);
              });
  add_history_flags(flags, options);
}

void add_review_commands(Flags& app, Options& options) {
  Flags compare = app.command("compare", "Find new failures and regressions between two runs");
  compare.argument("BASE", "A results file, a commit, a branch or 'latest'", options.base, true);
  compare.argument("HEAD", "The same", options.head, true);
  add_review_flags(compare, options);
  add_json_flag(compare, options);

  Flags report =
      app.command("report", "Write a pull-request comment, an HTML page, CSV or JUnit XML");
  report.argument("HEAD", "A results file, a commit or a branch (default: the latest run)",
                  options.head, false);
  report.text("--base", "BASE", "What to compare with (default: main, or the code before head)",
              options.base);
  add_review_flags(report, options);
  report.heading("Output");
  report.text("--format", "NAME",
              "markdown, html, csv or junit (default: by --output, or markdown)",
              options.report_format);
  report.text("--output", "FILE", "Where to write it (default: standard output)",
              options.report_file);
}

void add_merge_command(Flags& app, Options& options) {
  Flags merge = app.command("merge", "Join the results of shards");
  merge.positionals("FILE", "The --json file of each shard", options.files);
  add_json_flag(merge, options);
  merge.text("--history", "FILE", "Record the joined run in this history", options.history);
}

void add_records_commands(Flags& app, Options& options) {
  Flags records = app.command("records", "Validate, import and export KernelIndex documents");
  const std::string documents = "JSON or YAML, or a folder of such files";
  records.command("validate", "Check the structure, and recompute the digests")
      .positionals("FILE", documents, options.files);

  Flags take = records.command("import", "Put published runs in the history, beside their cases");
  take.positionals("FILE", documents, options.files);
  take.text("--history", "FILE", "The history of runs (default: .kingpost/history.db)",
            options.history);

  Flags give = records.command("export", "Write a run's documents and its submission.yaml");
  give.positionals("RESULTS", "A file from --json", options.files);
  give.text("--output", "DIR", "The folder to write to", options.records_folder);
}

void add_sampling_flags(Flags& flags, GenerateRequest& request) {
  constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  flags.heading("Sampling");
  flags.value("--max-tokens", "N", "Stop after so many (default: the model's, or 256)",
              [&request](const std::string& flag, const std::string& text) {
                request.max_tokens = parse_whole(flag, text, 1, most);
              });
  flags.value("--temperature", "T",
              "Divides the logits; 0 is greedy (default: the model's, or 0.7)",
              [&request](const std::string& flag, const std::string& text) {
                request.temperature = parse_real(flag, text, 0, 1e6);
              });
  flags.value("--top-k", "K", "Keep the K likeliest tokens (default: the model's, or 0 for all)",
              [&request](const std::string& flag, const std::string& text) {
                request.top_k = parse_whole(flag, text, 0, most);
              });
  flags.value("--top-p", "P",
              "Keep the likeliest that hold this share (default: the model's, or 1)",
              [&request](const std::string& flag, const std::string& text) {
                request.top_p = parse_real(flag, text, 0, 1);
              });
  flags.value("--seed", "S", "Repeats a text (default: a new one, which is printed)",
              [&request](const std::string& flag, const std::string& text) {
                request.seed =
                    parse_whole(flag, text, 0, std::numeric_limits<std::uint64_t>::max());
              });
}

void add_generate_command(Flags& app, Options& options) {
  GenerateRequest& request = options.generate;
  Flags flags = app.command("generate", "Continue a text with a Llama model");
  flags.text("--model", "DIR", "A Hugging Face folder", request.model);
  flags.value("--prompt", "TEXT", "The text to continue",
              [&request](const std::string& flag, const std::string& text) {
                if (request.prompt) reject("{} takes one value, but was given two", flag);
                request.prompt = text;
              });
  flags.text("--prompt-file", "FILE", "Or a file that holds it; '-' is standard input",
             request.prompt_file);
  flags.text("--weights", "NAME", "mxfp4, or mxfp4-layers to spare the head (default: stored)",
             request.weights);
  flags.text("--cache", "TYPE", "Of keys and values: f32, f16 or bf16 (default: f32)",
             request.cache);
  add_sampling_flags(flags, request);
  add_machine_flags(flags, options.settings.context);
  add_method_flags(flags, options.settings);
}

void add_commands(Flags app, Options& options) {
  Flags info =
      app.command("info", "Show the processor, the devices, measured ceilings and the peers found");
  add_machine_flags(info, options.settings.context);
  add_json_flag(info, options);

  Flags list = app.command("list", "Show cases with their shapes, flops and memory; run nothing");
  add_case_flags(list, options);
  add_machine_flags(list, options.settings.context);
  add_method_flags(list, options.settings);
  add_json_flag(list, options);
  list.toggle("--explain", "Print each case's run list and memory plan", options.explain);

  add_run_command(app.command("check", "Verify cases against the f64 reference"), options, false);
  add_run_command(app.command("bench", "Verify cases, then time them"), options, true);
  add_tune_command(app.command("tune", "Search the candidates, and keep the winners"), options);
  add_review_commands(app, options);
  add_merge_command(app, options);
  add_records_commands(app, options);
  add_generate_command(app, options);

  app.hidden_command("save", "Copy the results on standard input to a file")
      .argument("FILE", "As for --json", options.json, true);
  app.hidden_command("worker", "Serve the worker protocol")
      .argument("LIBRARY", "A user's kernel to serve in place of kingpost's", options.library,
                false);
}

void settle_protocol(Settings& settings) {
  if (settings.protocol.empty()) return;
  if (settings.budget_seconds) {
    reject("--protocol {} fixes the number of trials, so it takes no --budget", settings.protocol);
  }
  settings.cold = true;
}

void require_kernel(const Settings& settings) {
  if (!settings.kernels.empty()) return;
  if (!settings.baseline.empty()) reject("--baseline needs a --kernel to be compared with");
  if (!settings.kernel_flags.empty()) reject("--kernel-flags needs a --kernel to compile");
}

}  // namespace

std::optional<Options> parse_arguments(int argc, const char* const* argv) {
  Options options;
  if (argc > 0) options.program = argv[0];
  if (argc > 0) options.arguments.assign(argv + 1, argv + argc);

  FlagParser parser;
  add_commands(parser.flags(), options);
  const std::vector<std::string> words = parser.parse(argc, argv);
  if (words.empty()) return std::nullopt;
  options.command = words.front();
  if (words.size() > 1) options.action = words.back();
  options.settings.timed = options.command == "bench" || options.command == "tune";
  if (options.slurm_shards > 0 && options.shard_count > 0) {
    reject("--slurm runs every shard, so it takes no --shard");
  }
  settle_protocol(options.settings);
  require_kernel(options.settings);
  options.settings.compilers = chosen_compilers(options.settings.kernels);
  return options;
}

}  // namespace kingpost::cli
