// Tokens such as <|im_start|>, which are found in the text before anything else is done to it.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "models/tokenizer/bpe.h"
#include "models/tokenizer/settings.h"

namespace kingpost::llama {

class AddedTokens {
 public:
  using Plain = std::function<void(std::string_view text)>;

  /// Those of the root of a tokenizer.json, and then those that only the other files declare.
  AddedTokens(const JsonValue& root, const TokenizerSettings& settings, const Bpe& bpe);

  /// The bytes that it decodes to, or null if it is not an added token.
  const std::string* bytes_of(Token token) const;
  bool is_special(Token token) const { return special_.contains(token); }

  /// Goes through `text` in order. It appends each added token to `tokens`, leftmost and then
  /// longest first, and passes what lies between them to `plain`.
  void split(std::string_view text, std::vector<Token>& tokens, const Plain& plain) const;

 private:
  struct Entry {
    AddedToken declared;
    Token token;
    std::string bytes;
  };

  void add(const AddedToken& added, const Bpe& bpe);
  void add_named(const TokenizerSettings& settings, const Bpe& bpe);
  void split(bool normalized, std::string_view text, std::vector<Token>& tokens,
             const Plain& plain) const;
  const Entry* longest_at(bool normalized, std::string_view text) const;

  std::map<Token, Entry> entries_;
  std::map<std::string, Token> ids_;
  /// A token stays special, even if it is declared again as not.
  std::set<Token> special_;
  Token next_id_;
  bool splits_special_;
  /// Two tries, for the two passes. Node 0 and node 1 are their roots.
  std::map<std::pair<std::size_t, char>, std::size_t> edges_;
  std::map<std::size_t, Token> ends_;
};

}  // namespace kingpost::llama
