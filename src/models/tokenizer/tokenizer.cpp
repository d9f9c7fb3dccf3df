#include "models/tokenizer/tokenizer.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/bpe.h"
#include "models/tokenizer/pre_tokenizer.h"
#include "text/utf8.h"

namespace kingpost::llama {

/// What the post-processor puts around a text.
struct Frame {
  std::vector<Token> opening, closing;
};

/// The lengths that the file's truncation and padding leave alone.
struct Lengths {
  int64_t most = std::numeric_limits<int64_t>::max();
  int64_t least = 0;
  int64_t multiple = 1;
};

namespace {

Lengths read_lengths(const JsonValue& root) {
  constexpr int64_t longest = std::numeric_limits<int64_t>::max();
  Lengths lengths;
  if (const std::optional<JsonValue> truncation = root.find("truncation")) {
    lengths.most =
        static_cast<int64_t>(std::min(truncation->at("max_length").number(0, 1e300), 1e18));
  }
  if (const std::optional<JsonValue> padding = root.find("padding")) {
    const JsonValue strategy = padding->at("strategy");
    if (strategy.is_object()) lengths.least = strategy.at("Fixed").integer(0, longest);
    if (const std::optional<JsonValue> multiple = padding->find("pad_to_multiple_of")) {
      lengths.multiple = std::max<int64_t>(multiple->integer(0, longest), 1);
    }
  }
  return lengths;
}

Frame read_template(const JsonValue& step) {
  // A template's items each name a list, so without a limit their product could be anything.
  constexpr std::size_t most_tokens = 1024;
  Frame frame;
  int texts = 0;
  step.at("single").each_item([&](const JsonValue& item) {
    if (const std::optional<JsonValue> text = item.find("Sequence")) {
      if (text->text_or("id", "A") != "A") text->refuse("a single text is named 'A'");
      ++texts;
      return;
    }
    const std::string name = item.at("SpecialToken").at("id").text();
    std::vector<Token>& side = texts == 0 ? frame.opening : frame.closing;
    step.at("special_tokens").at(name).at("ids").each_item([&](const JsonValue& id) {
      if (side.size() == most_tokens) item.unsupported("the template is too long");
      side.push_back(static_cast<Token>(id.integer(0, largest_token)));
    });
  });
  if (texts != 1) step.at("single").unsupported("the template must hold the text once");
  return frame;
}

Frame read_frame(const JsonValue& root) {
  std::optional<Frame> frame;
  for (const JsonValue& step : steps_of(root.find("post_processor"), "processors")) {
    const std::string type = step.at("type").text();
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (type != "TemplateProcessing") {
      step.unsupported(quote(type) + " is not supported, only ByteLevel and TemplateProcessing");
    }
    // In `tokenizers`, a second one takes the first one's parts for separate texts.
    if (frame) step.unsupported("a second template is not supported");
    frame = read_template(step);
  }
  return frame.value_or(Frame{});
}

void check_text_is_kept(const JsonValue& root) {
  for (const JsonValue& step : steps_of(root.find("normalizer"), "normalizers")) {
    step.unsupported(fmt::format("{} is not supported; the tokenizer must have no normalizer",
                                 quote(step.at("type").text())));
  }
}

bool has_decoder(const JsonValue& root) {
  const std::vector<JsonValue> steps = steps_of(root.find("decoder"), "decoders");
  for (const JsonValue& step : steps) {
    const std::string type = step.at("type").text();
    if (type != "ByteLevel") step.unsupported(quote(type) + " is not supported, only ByteLevel");
  }
  if (steps.size() > 1) steps[1].unsupported("a second decoder is not supported");
  return !steps.empty();
}

}  // namespace

struct Tokenizer::Stages {
  Stages(const JsonValue& root, std::string file, const TokenizerSettings& settings)
      : origin(std::move(file)),
        bpe(root.at("model")),
        pre_tokenizer(root, settings),
        added(root, settings, bpe),
        frame(read_frame(root)),
        lengths(read_lengths(root)),
        decodes(has_decoder(root) || settings.is_gpt2) {
    check_text_is_kept(root);
  }

  std::string origin;
  Bpe bpe;
  PreTokenizer pre_tokenizer;
  AddedTokens added;
  Frame frame;
  Lengths lengths;
  bool decodes;
};

Tokenizer::Tokenizer(std::string_view json, const std::string& origin,
                     const TokenizerSettings& settings) {
  read_json(json, origin, [&](const JsonValue& root) {
    if (root.text_or("version", "1.0") != "1.0") {
      root.at("version").unsupported("only '1.0' is supported");
    }
    stages_ = std::make_shared<Stages>(root, origin, settings);
  });
}

std::vector<Token> Tokenizer::encode_bare(std::string_view text, int64_t context,
                                          const Checkpoint& checkpoint) const {
  if (const std::size_t at = find_invalid_utf8(text); at != std::string_view::npos) {
    reject("the text is not UTF-8: it has the byte 0x{:02X} at offset {}",
           static_cast<unsigned char>(text[at]), at);
  }
  std::vector<Token> tokens;
  constexpr int64_t words_between_checkpoints = 1 << 16;
  int64_t words = 0;
  stages_->added.split(text, tokens, [&](std::string_view plain) {
    stages_->pre_tokenizer.split(plain, [&](std::string_view word) {
      if (++words % words_between_checkpoints == 0) {
        if (std::ssize(tokens) > context) {
          reject("the prompt has over {} tokens, which is beyond the model's context of {}",
                 tokens.size(), context);
        }
        if (checkpoint) checkpoint();
      }
      stages_->bpe.encode(word, tokens);
    });
  });
  return tokens;
}

std::vector<Token> Tokenizer::encode(std::string_view text, bool framed,
                                     const Checkpoint& checkpoint) const {
  std::vector<Token> tokens = encode_bare(text, std::numeric_limits<int64_t>::max(), checkpoint);
  if (framed) {
    const Frame& frame = stages_->frame;
    tokens.insert(tokens.begin(), frame.opening.begin(), frame.opening.end());
    tokens.insert(tokens.end(), frame.closing.begin(), frame.closing.end());
  }
  const int64_t count = std::ssize(tokens);
  const auto [most, least, multiple] = stages_->lengths;
  if (count > most || count < least || count % multiple != 0) {
    fail(ErrorKind::unsupported,
         "{}: {}: it would change these {} tokens, which is not supported; set it to null",
         stages_->origin, count > most ? "truncation" : "padding", count);
  }
  return tokens;
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text, int64_t context,
                                            const Checkpoint& checkpoint) const {
  const std::vector<Token>& opening = stages_->frame.opening;
  std::vector<Token> tokens = encode_bare(text, context, checkpoint);
  if (std::ranges::mismatch(opening, tokens).in1 != opening.end()) {
    tokens.insert(tokens.begin(), opening.begin(), opening.end());
  }
  return tokens;
}

std::string_view Tokenizer::bytes_of(Token token, bool special) const {
  if (!stages_->decodes) {
    fail(ErrorKind::unsupported, "{}: 'decoder' is missing; only ByteLevel is supported",
         stages_->origin);
  }
  const std::string* added = stages_->added.bytes_of(token);
  if (added == nullptr) return stages_->bpe.bytes_of(token);
  return special || !stages_->added.is_special(token) ? *added : std::string_view();
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool special) const {
  Utf8Stream stream;
  std::string text;
  for (const Token token : tokens) text += stream.push(bytes_of(token, special));
  return text + stream.finish();
}

}  // namespace kingpost::llama
