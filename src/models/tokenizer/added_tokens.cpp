#include "models/tokenizer/added_tokens.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace kingpost::llama {
namespace {

std::size_t leading_spaces(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && u_isUWhiteSpace(first_character(rest).code) != 0) {
    rest.remove_prefix(first_character(rest).size);
  }
  return text.size() - rest.size();
}

std::string_view without_trailing_spaces(std::string_view text) {
  while (!text.empty() && u_isUWhiteSpace(last_character(text).code) != 0) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

}  // namespace

AddedTokens::AddedTokens(const JsonValue& root, const TokenizerSettings& settings, const Bpe& bpe)
    : next_id_(bpe.size()), splits_special_(settings.splits_special_tokens) {
  std::map<Token, AddedToken> listed = settings.listed;
  if (const std::optional<JsonValue> list = root.find("added_tokens")) {
    list->each_item([&](const JsonValue& entry) {
      const AddedToken added = read_added_token(entry);
      add(added, bpe);
      const auto id = static_cast<Token>(entry.at("id").integer(0, largest_token));
      if (!settings.lists_all) listed[id] = added;
    });
  }
  std::set<std::string_view> named;
  for (const auto* group : {&settings.named, &settings.own_named}) {
    for (const AddedToken& token : *group) named.insert(token.text);
  }
  for (auto& [id, added] : listed) {
    // GPT2Tokenizer starts with no added token, so to it every one is new.
    const auto known = ids_.find(added.text);
    if (!settings.is_gpt2 && known != ids_.end() && entries_.at(known->second).declared == added) {
      continue;
    }
    added.special = added.special || named.contains(added.text);
    add(added, bpe);
  }
  add_named(settings, bpe);

  for (const auto& [token, entry] : entries_) {
    std::size_t node = entry.declared.normalized ? 1 : 0;
    for (const char byte : entry.declared.text) {
      node = edges_.emplace(std::pair(node, byte), edges_.size() + 2).first->second;
    }
    ends_.emplace(node, token);
  }
}

void AddedTokens::add_named(const TokenizerSettings& settings, const Bpe& bpe) {
  const auto add_missing = [&](const std::vector<AddedToken>& group) {
    for (const AddedToken& added : group) {
      if (!ids_.contains(added.text)) add(added, bpe);
    }
  };
  add_missing(settings.named);
  // Their ids would follow the order of an object's members, which JSON does not keep.
  const Token first_own = next_id_;
  add_missing(settings.own_named);
  if (next_id_ > first_own + 1) {
    fail(ErrorKind::unsupported,
         "it has no id for the special tokens {} and {}, which extra_special_tokens or a field of "
         "their own names; list them in added_tokens_decoder of tokenizer_config.json",
         quote(entries_.at(first_own).declared.text),
         quote(entries_.at(first_own + 1).declared.text));
  }
  add_missing(settings.extra);
}

// As in `tokenizers`, the id that a file states is not used: a new token takes the next free one.
void AddedTokens::add(const AddedToken& added, const Bpe& bpe) {
  if (added.text.empty()) return;
  const auto [id, is_new] = ids_.emplace(added.text, 0);
  if (is_new) {
    const std::optional<Token> in_vocabulary = bpe.token_spelled(added.text);
    id->second = in_vocabulary ? *in_vocabulary : next_id_++;
  }
  const Token token = id->second;
  entries_[token] = {added, token, spelled_bytes(added.text).value_or(added.text)};
  if (added.special) special_.insert(token);
}

const std::string* AddedTokens::bytes_of(Token token) const {
  const auto found = entries_.find(token);
  return found != entries_.end() ? &found->second.bytes : nullptr;
}

const AddedTokens::Entry* AddedTokens::longest_at(bool normalized, std::string_view text) const {
  const Entry* longest = nullptr;
  std::size_t node = normalized ? 1 : 0;
  for (const char byte : text) {
    const auto edge = edges_.find({node, byte});
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto end = ends_.find(node); end != ends_.end()) longest = &entries_.at(end->second);
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<Token>& tokens,
                        const Plain& plain) const {
  split(false, text, tokens, [&](std::string_view rest) { split(true, rest, tokens, plain); });
}

// The search goes on from a token's own end, so it finds tokens within the spaces that one took.
void AddedTokens::split(bool normalized, std::string_view text, std::vector<Token>& tokens,
                        const Plain& plain) const {
  std::size_t done = 0;
  std::size_t spaces_end = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Entry* entry = longest_at(normalized, text.substr(at));
    const std::size_t begin = at;
    at += entry != nullptr ? entry->declared.text.size() : 1;
    if (entry == nullptr || (splits_special_ && is_special(entry->token))) continue;

    const AddedToken& added = entry->declared;
    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (added.strips_left) before = without_trailing_spaces(before);
    if (!before.empty()) plain(before);
    if (added.strips_right && at > spaces_end) spaces_end = at + leading_spaces(text.substr(at));
    const std::size_t end = added.strips_right ? spaces_end : at;
    if (!added.strips_left || end > done) tokens.push_back(entry->token);
    done = end;
  }
  if (done < text.size()) plain(text.substr(done));
}

}  // namespace kingpost::llama
