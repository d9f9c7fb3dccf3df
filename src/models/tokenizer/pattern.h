// The regular expressions of tokenizer.json, on Oniguruma as in `tokenizers`.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct re_pattern_buffer;

namespace kingpost::llama {

class Pattern {
 public:
  using Visit = std::function<void(std::string_view piece, bool matched)>;

  /// With `literal`, no character of `source` is special.
  explicit Pattern(std::string_view source, bool literal = false);

  /// Cuts valid UTF-8 into the matches and what lies between them. No piece is empty.
  void split(std::string_view text, const Visit& visit) const;

 private:
  std::shared_ptr<re_pattern_buffer> regex_;
};

}  // namespace kingpost::llama
