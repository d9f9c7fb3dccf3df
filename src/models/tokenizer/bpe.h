// Byte-pair encoding over bytes.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "models/config.h"
#include "models/json.h"

namespace kingpost::llama {

/// Sixteen times the largest vocabulary in use.
inline constexpr int64_t largest_token = 1 << 22;

/// The bytes that a token's spelling in the file stands for. Empty if a character stands for none.
std::optional<std::string> spelled_bytes(std::string_view spelling);

/// Its tables are sorted arrays, which for Llama 3 take 8 MiB beside the weights.
class Bpe {
 public:
  /// Reads the `model` of a tokenizer.json.
  explicit Bpe(const JsonValue& model);

  /// Appends the tokens of one word. n bytes take O(n log n).
  void encode(std::string_view word, std::vector<Token>& tokens) const;

  /// Empty for a token that the vocabulary lacks.
  std::string_view bytes_of(Token token) const;

  std::optional<Token> token_spelled(const std::string& spelling) const;
  Token size() const { return static_cast<Token>(by_token_.size()); }

 private:
  struct Entry {
    Token token;
    std::uint32_t offset, size;
  };
  struct Merge {
    std::pair<Token, Token> pair;
    std::uint32_t rank;
    Token result;
  };
  class Spellings;

  void read_vocabulary(const JsonValue& vocabulary, Spellings& spellings);
  void read_merges(const JsonValue& merges, const Spellings& spellings);

  std::string_view bytes_of(const Entry& entry) const;
  std::optional<Token> find(std::string_view bytes) const;
  const Merge* find_merge(Token left, Token right) const;
  std::vector<Token> single_bytes(std::string_view word) const;

  std::string bytes_;
  std::vector<Entry> by_token_;
  std::vector<Entry> by_bytes_;
  /// Tokens whose spelling stands for no bytes.
  std::map<std::string, Token> unspelled_;
  /// By pair, and then latest first: a pair that is listed twice takes its last rank.
  std::vector<Merge> merges_;
  /// A byte with no token becomes the unknown token or, if there is none, is dropped.
  std::array<std::optional<Token>, 256> byte_tokens_{};
  std::optional<Token> unknown_;
  bool fuses_unknown_ = false;
  /// Whether a word that is in the vocabulary is taken whole.
  bool ignores_merges_ = false;
};

}  // namespace kingpost::llama
