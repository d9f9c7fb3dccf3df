#include "models/tokenizer/bpe.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/error.h"
#include "text/utf8.h"

namespace kingpost::llama {
namespace {

/// The file spells each byte as a visible character: itself if it is visible in Latin-1, and
/// otherwise the next free code from 256 on. This gives the byte of each code, or -1.
constexpr auto byte_of_code = [] {
  std::array<int, 256 + 68> bytes{};
  int next = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes.at(byte) = -1;
    bytes.at(visible ? byte : next++) = byte;
  }
  return bytes;
}();

/// A merge is written "a b" or, in newer files, ["a", "b"].
std::vector<std::string> halves_of(const JsonValue& merge) {
  std::vector<std::string> halves;
  if (merge.is_array()) {
    merge.each_item([&](const JsonValue& half) { halves.push_back(half.text()); });
  } else if (const std::string& text = merge.text(); std::ranges::count(text, ' ') == 1) {
    halves = {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
  }
  if (halves.size() != 2) merge.refuse("a merge must be two tokens");
  return halves;
}

void check_plain_bpe(const JsonValue& model) {
  const std::string type = model.text_or("type", "BPE");
  if (type != "BPE") {
    model.unsupported(
        fmt::format("a {} tokenizer is not supported, only byte-level BPE", quote(type)));
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text_or(affix, "").empty()) model.at(affix).unsupported("this is not supported");
  }
  const std::optional<JsonValue> dropout = model.find("dropout");
  if (dropout && dropout->number() != 0) dropout->unsupported("this is not supported");
  if (model.flag("byte_fallback", false)) {
    model.unsupported(
        "a SentencePiece tokenizer (byte_fallback), as in Llama 2, is not supported, only "
        "byte-level BPE, as in Llama 3 and SmolLM2");
  }
}

}  // namespace

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Character character = first_character(spelling);
    if (character.code >= std::ssize(byte_of_code) || byte_of_code[character.code] < 0) return {};
    bytes += static_cast<char>(byte_of_code[character.code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

/// The tokens as the file spells them, while it is read.
class Bpe::Spellings {
 public:
  void add(std::string_view spelling, Token token) { tokens_[spelling] = token; }

  Token at(std::string_view spelling, const JsonValue& user) const {
    const auto found = tokens_.find(spelling);
    if (found == tokens_.end()) user.refuse(quote(spelling) + " is not in the vocabulary");
    return found->second;
  }

 private:
  std::unordered_map<std::string_view, Token> tokens_;
};

Bpe::Bpe(const JsonValue& model) {
  check_plain_bpe(model);
  Spellings spellings;
  read_vocabulary(model.at("vocab"), spellings);
  read_merges(model.at("merges"), spellings);
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] = find(std::string(1, static_cast<char>(byte)));
  }
  if (const std::optional<JsonValue> unknown = model.find("unk_token")) {
    // Where every byte has a token this one is never needed, and some files do not define it.
    if (std::ranges::count(byte_tokens_, std::optional<Token>()) != 0) {
      unknown_ = spellings.at(unknown->text(), *unknown);
    }
  }
  fuses_unknown_ = model.flag("fuse_unk", false);
  ignores_merges_ = model.flag("ignore_merges", false);
}

void Bpe::read_vocabulary(const JsonValue& vocabulary, Spellings& spellings) {
  vocabulary.each_member([&](const std::string& spelling, const JsonValue& id) {
    const auto token = static_cast<Token>(id.integer(0, largest_token));
    spellings.add(spelling, token);
    // A token with other characters stands for those, and no text is ever encoded as it.
    const std::optional<std::string> bytes = spelled_bytes(spelling);
    const std::string& meaning = bytes ? *bytes : spelling;
    by_token_.push_back({token, static_cast<std::uint32_t>(bytes_.size()),
                         static_cast<std::uint32_t>(meaning.size())});
    if (bytes) by_bytes_.push_back(by_token_.back());
    if (!bytes) unspelled_[spelling] = token;
    bytes_ += meaning;
  });
  if (by_token_.empty()) vocabulary.refuse("it is empty");
  std::ranges::sort(by_token_, {}, &Entry::token);
  const auto twice = std::ranges::adjacent_find(by_token_, {}, &Entry::token);
  if (twice != by_token_.end()) {
    vocabulary.refuse(fmt::format("two tokens have the id {}", twice->token));
  }
  std::ranges::sort(by_bytes_, {}, [this](const Entry& entry) { return bytes_of(entry); });
}

void Bpe::read_merges(const JsonValue& merges, const Spellings& spellings) {
  merges.each_item([&](const JsonValue& merge) {
    if (merge.is_text() && merges_.empty() && merge.text().starts_with("#version")) return;
    const std::vector<std::string> halves = halves_of(merge);
    merges_.push_back({{spellings.at(halves[0], merge), spellings.at(halves[1], merge)},
                       static_cast<std::uint32_t>(merges_.size()),
                       spellings.at(halves[0] + halves[1], merge)});
  });
  std::ranges::sort(merges_, {},
                    [](const Merge& merge) { return std::pair(merge.pair, ~merge.rank); });
}

std::string_view Bpe::bytes_of(const Entry& entry) const {
  return std::string_view(bytes_).substr(entry.offset, entry.size);
}

std::string_view Bpe::bytes_of(Token token) const {
  const auto found = std::ranges::lower_bound(by_token_, token, {}, &Entry::token);
  return found != by_token_.end() && found->token == token ? bytes_of(*found) : "";
}

std::optional<Token> Bpe::find(std::string_view bytes) const {
  const auto found = std::ranges::lower_bound(
      by_bytes_, bytes, {}, [this](const Entry& entry) { return bytes_of(entry); });
  if (found == by_bytes_.end() || bytes_of(*found) != bytes) return std::nullopt;
  return found->token;
}

std::optional<Token> Bpe::token_spelled(const std::string& spelling) const {
  if (const std::optional<std::string> bytes = spelled_bytes(spelling)) return find(*bytes);
  const auto found = unspelled_.find(spelling);
  return found != unspelled_.end() ? std::optional(found->second) : std::nullopt;
}

const Bpe::Merge* Bpe::find_merge(Token left, Token right) const {
  const std::pair pair(left, right);
  const auto found = std::ranges::lower_bound(merges_, pair, {}, &Merge::pair);
  return found != merges_.end() && found->pair == pair ? &*found : nullptr;
}

std::vector<Token> Bpe::single_bytes(std::string_view word) const {
  std::vector<Token> tokens;
  bool after_unknown = false;
  for (const char byte : word) {
    const std::optional<Token> token = byte_tokens_[static_cast<unsigned char>(byte)];
    if (token) tokens.push_back(*token);
    if (!token && unknown_ && !(fuses_unknown_ && after_unknown)) tokens.push_back(*unknown_);
    after_unknown = !token;
  }
  return tokens;
}

// The word is a linked list of tokens, and a heap holds the pairs that can merge, lowest rank and
// then leftmost first. A pair that has changed since it was pushed is passed over.
void Bpe::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const std::optional<Token> whole = ignores_merges_ ? find(word) : std::nullopt) {
    return tokens.push_back(*whole);
  }
  constexpr Token merged_away = -1;
  std::vector<Token> parts = single_bytes(word);
  const int64_t count = std::ssize(parts);
  std::vector<int64_t> previous(count);
  std::vector<int64_t> next(count);
  using Waiting = std::pair<std::uint32_t, int64_t>;
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;

  const auto merge_at = [&](int64_t left) {
    return left >= 0 && next[left] < count ? find_merge(parts[left], parts[next[left]]) : nullptr;
  };
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) waiting.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < count; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    offer(i);
  }
  while (!waiting.empty()) {
    const auto [rank, left] = waiting.top();
    waiting.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    parts[left] = merge->result;
    parts[next[left]] = merged_away;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (int64_t i = 0; i < count; i = next[i]) tokens.push_back(parts[i]);
}

}  // namespace kingpost::llama
