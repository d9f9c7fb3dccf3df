#include "cli/arguments/help.h"

#include <fmt/core.h>

#include "cli/terminal/text.h"
#include "suites/load.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view first_examples = R"(Examples:
  kingpost bench conv-transpose                    verify and time a built-in suite
  kingpost bench nkibench --against torch          compare with a rival library
  kingpost check iron --kernel mine.cpp            verify a kernel of your own
  kingpost bench --help                            the flags of one command
)";

constexpr std::string_view info_examples = R"(Examples:
  kingpost info
  kingpost info --threads 1 --isa avx2 --json machine.json
)";

constexpr std::string_view list_examples = R"(Examples:
  kingpost list conv-transpose --preset smoke
  kingpost list nkibench --filter 'swiglu/*' --explain
)";

constexpr std::string_view check_examples = R"(Examples:
  kingpost check conv-transpose iron
  kingpost check bench.json --filter '*depthwise*' --isa portable --seed 7
  kingpost check task.py --kernel mine.cpp --dump failed/
)";

constexpr std::string_view bench_examples = R"(Examples:
  kingpost bench conv-transpose --json results.json
  kingpost bench matmul --set M=128,4096 --set N=4096 --set K=4096 --set dtype=bf16
  kingpost bench nkibench --against torch --against onnxruntime
  kingpost bench iron --against ../main/build/kingpost --threshold 3
  kingpost bench task.py --kernel new.cpp --baseline old.cpp
  kingpost bench KernelBench/level1 --kernel solutions/
  kingpost bench kernelbench --resume
)";

constexpr std::string_view tune_examples = R"(Examples:
  kingpost tune conv-transpose --tuning winners.txt
  kingpost bench conv-transpose --tuning winners.txt
  kingpost tune nkibench --math fast --budget 60 --json trials.json
  kingpost tune task.py --kernel mine.cpp --sweep TILE=16,32,64
)";

constexpr std::string_view compare_examples = R"(Examples:
  kingpost compare before.json after.json
  kingpost compare main my-branch
  kingpost compare HEAD latest                     the last commit against what you ran since

Exit status: 0 no new failure or regression, 1 a new failure or a regression,
             2 bad usage, unreadable input or runs that are not comparable.)";

constexpr std::string_view report_examples = R"(Examples:
  kingpost report                                  the latest run against main, as Markdown
  kingpost report --output report.html
  kingpost report after.json --base before.json --format junit

The exit status is 0 once the report is written, whatever it says.)";

constexpr std::string_view merge_examples = R"(Examples:
  kingpost bench iron --shard 1/2 --json 1.json    and --shard 2/2 on another machine
  kingpost merge 1.json 2.json --json iron.json
)";

constexpr std::string_view records_examples = R"(Examples:
  kingpost records validate record.json
  kingpost records import submission.yaml
  kingpost records export results.json --output records/
)";

constexpr std::string_view generate_examples = R"(Examples:
  kingpost generate --model SmolLM2-135M-Instruct --prompt 'Once upon a time'
  kingpost generate --model Llama-3.2-1B --prompt-file story.txt --temperature 0 --weights mxfp4

DIR holds config.json, safetensors and tokenizer.json. The continuation goes to standard output, and
its speed to standard error.)";

constexpr std::string_view exit_statuses = R"(
Exit status: 0 nothing failed, 1 a case failed or regressed,
             2 bad usage, unreadable input, no case to run, or none of your code was checked,
             130 interrupted.)";

std::string what_a_suite_is() {
  return wrap(
      fmt::format("SUITE is a file, a built-in suite ({}), or an operator to be sized with "
                  "--set ({}).",
                  join(builtin_suite_names(), ", "), join(builtin_operator_names(), ", ")));
}

}  // namespace

std::string help_footer(std::string_view command) {
  if (command == "info") return std::string(info_examples);
  if (command == "compare") return std::string(compare_examples);
  if (command == "report") return std::string(report_examples);
  if (command == "generate") return std::string(generate_examples);
  if (command == "merge") return std::string(merge_examples);
  if (command == "records" || command == "validate" || command == "import" || command == "export") {
    return std::string(records_examples);
  }
  if (command == "list") return fmt::format("{}\n{}", what_a_suite_is(), list_examples);
  const std::string_view examples = command == "check"   ? check_examples
                                    : command == "bench" ? bench_examples
                                    : command == "tune"  ? tune_examples
                                                         : first_examples;
  return fmt::format("{}\n{}{}", what_a_suite_is(), examples, exit_statuses);
}

}  // namespace kingpost::cli
