// `kingpost generate`.
#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/units.h"
#include "models/generation.h"
#include "suites/encoding.h"
#include "suites/text.h"

namespace kingpost::cli {
namespace {

/// To a model, CR LF is other tokens than LF.
std::string with_unix_line_ends(std::string_view text) {
  std::string lines;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") lines += text[i];
  }
  return lines;
}

std::string prompt_of(const GenerateRequest& request) {
  if (request.prompt.has_value() != request.prompt_file.empty()) {
    reject("generate needs either --prompt TEXT or --prompt-file FILE");
  }
  if (request.prompt) return *request.prompt;
  try {
    return with_unix_line_ends(
        to_utf8(read_bytes(request.prompt_file == "-" ? "/dev/stdin" : request.prompt_file)));
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", request.prompt_file, error.what());
  }
}

llama::DecoderOptions decoder_options_of(const GenerateRequest& request, Math math) {
  llama::DecoderOptions options{.compile = {.math = math}};
  if (!request.weights.empty()) options.weights = llama::parse_weight_format(request.weights);
  if (!request.cache.empty()) options.cache = llama::parse_cache_type(request.cache);
  return options;
}

llama::GenerationOptions generation_options_of(const GenerateRequest& request) {
  return {.max_tokens = request.max_tokens,
          .temperature = request.temperature,
          .top_k = request.top_k,
          .top_p = request.top_p,
          .seed = request.seed};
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

}  // namespace

int generate_command(const Options& options) {
  const GenerateRequest& request = options.generate;
  if (request.model.empty()) reject("generate needs --model DIR, a Hugging Face folder");
  const std::string prompt = prompt_of(request);
  const llama::GenerationOptions settings = generation_options_of(request);
  const auto model =
      std::make_shared<llama::TextModel>(Context(options.settings.context), request.model,
                                         decoder_options_of(request, options.settings.math));
  llama::Generation generation(
      model, model->tokenizer().encode_prompt(prompt, model->config().context), settings);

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
  show_status(describe_speed(generation));
  return exit_ok;
}

}  // namespace kingpost::cli
