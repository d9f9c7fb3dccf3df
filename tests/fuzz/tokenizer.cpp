#include "models/tokenizer/tokenizer.h"

#include "target.h"
#include "text/utf8.h"

// The input's last line is a text to encode, and the rest is a tokenizer.json.
void fuzz(std::string_view input) {
  using namespace kingpost::llama;
  const std::size_t cut = input.substr(0, input.size() - 1).rfind('\n') + 1;
  const Tokenizer tokenizer(input.substr(0, cut), "input");
  std::vector<Token> tokens = tokenizer.encode_prompt(input.substr(cut), 1024);
  for (Token token = -1; token < 32; ++token) tokens.push_back(token);
  require(find_invalid_utf8(tokenizer.decode(tokens, true)) == std::string_view::npos);
}
