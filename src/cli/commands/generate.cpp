// `kingpost generate`.
#include <limits>

#include "base/error.h"
#include "cli/arguments/shared_flags.h"
#include "cli/arguments/values.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/units.h"
#include "models/generation.h"
#include "suites/text.h"
#include "text/encoding.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view generate_examples = R"(Examples:
  kingpost generate --model HuggingFaceTB/SmolLM2-360M --prompt 'Once upon a time'
  kingpost generate --model Llama-3.2-1B --prompt-file story.txt --temperature 0 --weights int8

DIR holds config.json, safetensors and tokenizer.json. The continuation goes to standard output, and
its speed to standard error.)";

/// What is left empty takes the default of src/models.
struct GenerateOptions {
  std::string model;
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::string weights;
  std::string cache;
  llama::GenerationOptions sampling;
  ContextOptions context;
  Math math = Math::exact;
};

/// To a model, CR LF is other tokens than LF.
std::string with_unix_line_ends(std::string_view text) {
  std::string lines;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") lines += text[i];
  }
  return lines;
}

std::string prompt_of(const GenerateOptions& options) {
  if (options.prompt.has_value() != options.prompt_file.empty()) {
    reject("generate needs either --prompt TEXT or --prompt-file FILE");
  }
  if (options.prompt) return *options.prompt;
  try {
    return with_unix_line_ends(
        to_utf8(read_bytes(options.prompt_file == "-" ? "/dev/stdin" : options.prompt_file)));
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", options.prompt_file, error.what());
  }
}

llama::DecoderOptions decoder_options_of(const GenerateOptions& options) {
  llama::DecoderOptions decoder{.compile = {.math = options.math}};
  if (!options.weights.empty()) decoder.weights = llama::parse_weight_format(options.weights);
  if (!options.cache.empty()) decoder.cache = llama::parse_cache_type(options.cache);
  return decoder;
}

std::string describe_speed(const llama::Generation& generation) {
  const auto tokens = [](int64_t count) {
    return fmt::format("{} token{}", count, count == 1 ? "" : "s");
  };
  std::string text =
      fmt::format("time to first token: {}, for a prompt of {}\ngenerated {}",
                  format_time(generation.first_token_seconds().value_or(0) * 1e9),
                  tokens(generation.prompt_length()), tokens(std::ssize(generation.tokens())));
  if (const std::optional<double> rate = generation.tokens_per_second()) {
    text += fmt::format(": {} tokens/s after the first", three_digits(*rate));
  }
  if (generation.is_sampled()) text += fmt::format(" (--seed {})", generation.seed());
  return text + "\n";
}

void add_sampling_flags(Flags& flags, llama::GenerationOptions& sampling) {
  constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  flags.heading("Sampling");
  flags.value("--max-tokens", "N", "Stop after so many (default: the model's, or 256)",
              [&sampling](const std::string& flag, const std::string& text) {
                sampling.max_tokens = parse_whole(flag, text, 1, most);
              });
  flags.value("--temperature", "T",
              "Divides the logits; 0 is greedy (default: the model's, or 0.7)",
              [&sampling](const std::string& flag, const std::string& text) {
                sampling.temperature = parse_real(flag, text, 0, 1e6);
              });
  flags.value("--top-k", "K", "Keep the K likeliest tokens (default: the model's, or 0 for all)",
              [&sampling](const std::string& flag, const std::string& text) {
                sampling.top_k = parse_whole(flag, text, 0, most);
              });
  flags.value("--top-p", "P",
              "Keep the likeliest that hold this share (default: the model's, or 1)",
              [&sampling](const std::string& flag, const std::string& text) {
                sampling.top_p = parse_real(flag, text, 0, 1);
              });
  flags.value("--seed", "S", "Repeats a text (default: a new one, which is printed)",
              [&sampling](const std::string& flag, const std::string& text) {
                sampling.seed =
                    parse_whole(flag, text, 0, std::numeric_limits<std::uint64_t>::max());
              });
}

int generate_command(const GenerateOptions& options) {
  if (options.model.empty()) reject("generate needs --model DIR, a Hugging Face folder");
  const std::string prompt = prompt_of(options);
  const auto model = std::make_shared<llama::TextModel>(Context(options.context), options.model,
                                                        decoder_options_of(options));
  llama::Generation generation(
      model, model->tokenizer().encode_prompt(prompt, model->config().context), options.sampling);

  bool within_line = false;
  while (const std::optional<std::string> text = generation.next()) {
    show(stdout, *text);
    if (!text->empty()) within_line = text->back() != '\n';
  }
  // Standard output gets nothing but the continuation, and may share a terminal or a log with this.
  if (within_line) show_status("\n");
  if (generation.stop() == llama::Stop::context) {
    show_warning(fmt::format("stopped at the end of the model's context of {} tokens",
                             model->config().context));
  }
  if (const std::string why = generation.why_empty(); !why.empty()) show_warning(why);
  show_status(describe_speed(generation));
  return exit_ok;
}

}  // namespace

void add_generate_command(Flags& program) {
  Flags flags = program.command("generate", "Continue a text with a Llama model");
  GenerateOptions& options = flags.runs(generate_command);
  flags.text("--model", "DIR", "A Hugging Face folder, or a name in its cache", options.model);
  flags.value("--prompt", "TEXT", "The text to continue",
              [&options](const std::string& flag, const std::string& text) {
                if (options.prompt) reject("{} takes one value, but was given two", flag);
                options.prompt = text;
              });
  flags.text("--prompt-file", "FILE", "Or a file that holds it; '-' is standard input",
             options.prompt_file);
  flags.text("--weights", "NAME", "int8, int4, mxfp4 or mxfp4-layers (default: stored)",
             options.weights);
  flags.text("--cache", "TYPE", "Of keys and values: f32, f16 or bf16 (default: f32)",
             options.cache);
  add_sampling_flags(flags, options.sampling);
  add_machine_flags(flags, options.context);
  add_method_flags(flags, options.math, options.context);
  flags.footer(generate_examples);
}

}  // namespace kingpost::cli
