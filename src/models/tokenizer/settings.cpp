// Fields that only batches and chat templates use are passed over. So are add_bos_token and
// add_eos_token, which transformers drops where there is a tokenizer.json.
#include "models/tokenizer/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "base/error.h"
#include "models/tokenizer/bpe.h"

namespace kingpost::llama {
namespace {

/// The search may read so far from each byte of the text.
constexpr std::size_t longest_added_token = 1024;

/// In the order in which they are given ids.
constexpr auto usual_names = std::to_array<std::string_view>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

/// Classes that take a byte-level tokenizer.json as it is.
constexpr auto plain_classes =
    std::to_array<std::string_view>({"PreTrainedTokenizer", "TokenizersBackend", "PythonBackend",
                                     "LlamaTokenizer", "BloomTokenizer"});

using TokenList = std::vector<AddedToken>;

TokenList read_token_list(const JsonValue& list) {
  TokenList tokens;
  list.each_item([&](const JsonValue& item) { tokens.push_back(read_added_token(item, true)); });
  return tokens;
}

/// Takes the files in the order in which each overrides the last.
class SettingsReader {
 public:
  void read_class(const JsonValue& root) {
    const std::optional<JsonValue> field = root.find("tokenizer_class");
    if (!field || has_class_) return;
    has_class_ = true;
    std::string_view name = field->text();
    if (name.ends_with("Fast")) name.remove_suffix(4);
    settings_.is_gpt2 = name == "GPT2Tokenizer";
    if (settings_.is_gpt2) {
      for (const char* key : {"bos_token", "eos_token", "unk_token"}) {
        names_.emplace(key, AddedToken{.text = "<|endoftext|>", .special = true});
      }
    } else if (std::ranges::count(plain_classes, name) == 0) {
      field->unsupported(quote(field->text()) +
                         " is not supported, only PreTrainedTokenizerFast, LlamaTokenizer and "
                         "GPT2Tokenizer");
    }
  }

  void read_config(const JsonValue& root) {
    read_class(root);
    refuse_if_set(root, {"fast_tokenizer_files", "init_inputs"});
    if (root.flag("clean_up_tokenization_spaces", false)) {
      refuse_if_set(root,
                    {"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"});
    }
    settings_.splits_special_tokens = root.flag("split_special_tokens", false);
    settings_.adds_prefix_space = root.flag("add_prefix_space", false);
    read_special_tokens(root);
    const std::optional<JsonValue> extra = root.find("extra_special_tokens");
    if (root.find("additional_special_tokens") && !(extra && extra->is_set())) extra_ = additional_;
    if (const std::optional<JsonValue> listed = root.find("added_tokens_decoder")) {
      read_listed(*listed);
    }
  }

  void read_special_tokens(const JsonValue& root) {
    root.each_member([&](const std::string& key, const JsonValue& value) {
      if (!key.ends_with("_token")) return;
      const bool is_usual = std::ranges::count(usual_names, key) != 0;
      if (is_usual || value.is_text() || (value.is_object() && value.find("content"))) {
        name(key, value);
      }
    });
    if (const std::optional<JsonValue> list = root.find("additional_special_tokens")) {
      additional_ = read_token_list(*list);
    }
    const std::optional<JsonValue> extra = root.find("extra_special_tokens");
    if (!extra) return;
    if (extra->is_object()) {
      return extra->each_member(
          [&](const std::string& key, const JsonValue& value) { name(key, value); });
    }
    if (!extra_) extra_.emplace();
    std::ranges::copy(read_token_list(*extra), std::back_inserter(*extra_));
  }

  void read_added_tokens(const JsonValue& root) {
    std::set<std::string> special;
    for (const AddedToken& token : extra_.value_or(TokenList())) special.insert(token.text);
    for (const std::string_view key : usual_names) {
      const auto found = names_.find(key);
      if (found != names_.end()) special.insert(found->second.text);
    }
    root.each_member([&](const std::string& text, const JsonValue& id) {
      if (text.size() > longest_added_token) id.unsupported("the token is too long");
      const bool is_special = special.contains(text);
      settings_.listed[static_cast<Token>(id.integer(0, largest_token))] = {
          .text = text, .special = is_special, .normalized = !is_special};
    });
  }

  bool lists_all() const { return settings_.lists_all; }

  TokenizerSettings finish() {
    for (const std::string_view key : usual_names) {
      const auto found = names_.find(key);
      if (found != names_.end()) settings_.named.push_back(names_.extract(found).mapped());
    }
    for (const auto& [key, token] : names_) settings_.own_named.push_back(token);
    settings_.extra = extra_.value_or(additional_);
    return settings_;
  }

 private:
  /// Null leaves a token with no text, which is never added.
  void name(const std::string& key, const JsonValue& value) {
    AddedToken& token = names_[key] = value.is_set() ? read_added_token(value, true) : AddedToken{};
    token.special = true;
  }

  void read_listed(const JsonValue& listed) {
    settings_.lists_all = true;
    listed.each_member([&](const std::string& key, const JsonValue& entry) {
      Token id = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      if (error != std::errc() || end != key.data() + key.size()) {
        entry.refuse("its key must be a token's id");
      }
      settings_.listed[id] = read_added_token(entry);
    });
  }

  TokenizerSettings settings_;
  bool has_class_ = false;
  std::map<std::string, AddedToken, std::less<>> names_;
  /// The second is the first's older name, and counts only where the first is not given.
  std::optional<TokenList> extra_;
  TokenList additional_;
};

}  // namespace

AddedToken read_added_token(const JsonValue& entry, bool special) {
  AddedToken added{.text = (entry.is_object() ? entry.at("content") : entry).text(),
                   .special = special,
                   .normalized = !special};
  if (added.text.size() > longest_added_token) entry.unsupported("the token is too long");
  if (!entry.is_object()) return added;
  refuse_if_set(entry, {"single_word"});
  added.special = entry.flag("special", special);
  added.normalized = entry.flag("normalized", !added.special);
  added.strips_left = entry.flag("lstrip", false);
  added.strips_right = entry.flag("rstrip", false);
  return added;
}

TokenizerSettings parse_tokenizer_settings(const TokenizerFiles& files) {
  SettingsReader reader;
  const auto read = [&](const std::optional<JsonFile>& file, auto part) {
    if (!file) return;
    read_json(file->text, file->origin, [&](const JsonValue& root) { (reader.*part)(root); });
  };
  read(files.config, &SettingsReader::read_config);
  read(files.model_config, &SettingsReader::read_class);
  if (!reader.lists_all()) {
    read(files.special_tokens_map, &SettingsReader::read_special_tokens);
    read(files.added_tokens, &SettingsReader::read_added_tokens);
  }
  return reader.finish();
}

}  // namespace kingpost::llama
