#include "history/kernelindex/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/error.h"
#include "history/schema.h"
#include "suites/json_builder.h"
#include "suites/text.h"

namespace kingpost::kernelindex {
namespace {

/// Aliases let a few lines stand for any amount of text.
constexpr std::size_t max_expanded_yaml_bytes = 2 * max_suite_file_bytes;

/// Empty unless all of the text is one decimal number.
std::optional<double> decimal_number(std::string_view text) {
  if (text.find_first_not_of("0123456789+-.eE") != std::string_view::npos) return std::nullopt;
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

std::string yaml_string(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

struct YamlEvent {
  yaml_event_type_t type = YAML_NO_EVENT;
  /// Whether a scalar's quotes or tag make it text, whatever it looks like.
  bool is_text = false;
  std::string word{};

  Json value() const {
    if (is_text) return word;
    if (word.empty() || word == "~" || word == "null" || word == "Null" || word == "NULL") {
      return nullptr;
    }
    if (word == "true" || word == "True" || word == "TRUE") return true;
    if (word == "false" || word == "False" || word == "FALSE") return false;
    const std::optional<double> amount = decimal_number(word);
    return amount ? Json(*amount) : Json(word);
  }
};

/// Builds the values as the events come, so that a limit stops it before the rest is parsed.
class YamlReader {
 public:
  explicit YamlReader(const std::string& text) : text_(text) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()),
                                 text.size());
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;
  ~YamlReader() { yaml_parser_delete(&parser_); }

  std::vector<Json> read() {
    std::vector<Json> documents;
    for (;;) {
      std::string anchor;
      const YamlEvent event = next(anchor);
      if (event.type == YAML_STREAM_END_EVENT) return documents;
      if (event.type == YAML_DOCUMENT_END_EVENT) {
        if (Json root = builder_.take(); !root.is_null()) documents.push_back(std::move(root));
        anchors_.clear();
      } else if (event.type == YAML_ALIAS_EVENT) {
        expand(anchor);
      } else {
        if (!anchor.empty()) open_anchors_.push_back({anchor, depth_, log_.size()});
        apply(event);
      }
    }
  }

 private:
  struct OpenAnchor {
    std::string name;
    int depth = 0;
    std::size_t first = 0;
  };

  YamlEvent next(std::string& anchor) {
    yaml_event_t parsed;
    if (yaml_parser_parse(&parser_, &parsed) == 0) {
      line_ = parser_.error == YAML_READER_ERROR
                  ? std::ranges::count(text_.substr(0, parser_.problem_offset), '\n')
                  : parser_.problem_mark.line;
      refuse(
          fmt::format("not valid YAML: {}", parser_.problem ? parser_.problem : "out of memory"));
    }
    line_ = parsed.start_mark.line;
    YamlEvent event{parsed.type};
    const auto& data = parsed.data;
    if (event.type == YAML_ALIAS_EVENT) anchor = yaml_string(data.alias.anchor);
    if (event.type == YAML_MAPPING_START_EVENT) anchor = yaml_string(data.mapping_start.anchor);
    if (event.type == YAML_SEQUENCE_START_EVENT) anchor = yaml_string(data.sequence_start.anchor);
    if (event.type == YAML_SCALAR_EVENT) {
      anchor = yaml_string(data.scalar.anchor);
      const std::string tag = yaml_string(data.scalar.tag);
      event.is_text = tag.empty() ? data.scalar.style != YAML_PLAIN_SCALAR_STYLE
                                  : tag == "!" || tag == YAML_STR_TAG;
      event.word.assign(data.scalar.value, data.scalar.value + data.scalar.length);
    }
    yaml_event_delete(&parsed);
    return event;
  }

  void expand(const std::string& anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      refuse(fmt::format("aliases must name a value that has ended, and {} does not",
                         excerpt(anchor)));
    }
    has_aliases_ = true;
    // A copy, since the log may grow.
    for (auto [i, end] = found->second; i < end; ++i) apply(YamlEvent(log_[i]));
  }

  void apply(const YamlEvent& event) {
    if (!build(event)) refuse_size(builder_.fault());
    bytes_ += event.word.size();
    if (bytes_ > max_expanded_yaml_bytes) {
      refuse_size("the text is over the limit of " + format_bytes(max_expanded_yaml_bytes));
    }
    if (open_anchors_.empty()) return;
    log_.push_back(event);
    if (const OpenAnchor& last = open_anchors_.back(); last.depth == depth_) {
      anchors_[last.name] = {last.first, log_.size()};
      open_anchors_.pop_back();
    }
  }

  bool build(const YamlEvent& event) {
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        return builder_.wants_key() ? builder_.key(event.word) : builder_.scalar(event.value());
      case YAML_MAPPING_START_EVENT:
      case YAML_SEQUENCE_START_EVENT:
        if (builder_.wants_key()) refuse("a key must be text");
        ++depth_;
        return builder_.open(event.type == YAML_MAPPING_START_EVENT ? Json::value_t::object
                                                                    : Json::value_t::array);
      case YAML_MAPPING_END_EVENT:
      case YAML_SEQUENCE_END_EVENT: --depth_; return builder_.close();
      default: return true;
    }
  }

  [[noreturn]] void refuse_size(const std::string& why) const {
    refuse(why + (has_aliases_ ? ", once its aliases are expanded" : ""));
  }

  [[noreturn]] void refuse(const std::string& why) const { reject("line {}: {}", line_ + 1, why); }

  std::string_view text_;
  yaml_parser_t parser_{};
  std::size_t line_ = 0;
  std::size_t bytes_ = 0;
  int depth_ = 0;
  JsonBuilder builder_{JsonScope::limited};
  /// The events of the values that have anchors, and the stretch of them that each name stands for.
  std::vector<YamlEvent> log_;
  std::map<std::string, std::pair<std::size_t, std::size_t>> anchors_;
  std::vector<OpenAnchor> open_anchors_;
  bool has_aliases_ = false;
};

bool reads_as_text_unquoted(const std::string& word) {
  static const std::set<std::string> keywords{"y",   "n",    "yes",   "no",  "on",
                                              "off", "true", "false", "null"};
  const bool starts_as_a_word = !word.empty() && word[0] >= 'a' && word[0] <= 'z';
  std::string lower = word;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  return starts_as_a_word && !keywords.contains(lower) && std::ranges::all_of(word, is_plain);
}

class YamlWriter {
 public:
  YamlWriter() {
    if (yaml_emitter_initialize(&emitter_) == 0) throw std::bad_alloc();
    const auto append = [](void* text, unsigned char* bytes, std::size_t size) {
      static_cast<std::string*>(text)->append(bytes, bytes + size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, append, &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  YamlWriter(const YamlWriter&) = delete;
  YamlWriter& operator=(const YamlWriter&) = delete;
  ~YamlWriter() { yaml_emitter_delete(&emitter_); }

  std::string document(const Json& root) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, /*implicit=*/1);
    write(root);
    emit(yaml_document_end_event_initialize, /*implicit=*/1);
    emit(yaml_stream_end_event_initialize);
    return text_;
  }

 private:
  template <class Initialize, class... Arguments>
  void emit(Initialize initialize, Arguments... arguments) {
    yaml_event_t event;
    if (initialize(&event, arguments...) == 0 || yaml_emitter_emit(&emitter_, &event) == 0) {
      fail(ErrorKind::runtime, "cannot write YAML: {}",
           emitter_.problem ? emitter_.problem : "some text is not UTF-8");
    }
  }

  void write_scalar(std::string word, bool quoted) {
    emit(yaml_scalar_event_initialize, nullptr, nullptr,
         reinterpret_cast<yaml_char_t*>(word.data()), static_cast<int>(word.size()), 1, 1,
         quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
  }

  void write(const Json& value) {
    if (value.is_string()) {
      const auto word = value.get<std::string>();
      write_scalar(word, !reads_as_text_unquoted(word));
    } else if (value.is_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto& member : value.items()) {
        write(member.key());
        write(member.value());
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (value.is_array()) {
      const bool on_one_line = !value.empty() && value.front().is_number();
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           on_one_line ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      for (const Json& item : value) write(item);
      emit(yaml_sequence_end_event_initialize);
    } else {
      // YAML 1.1 takes 1e-05 for text, and 1.0e-05 for a number.
      std::string word = compact_text(value);
      if (value.is_number_float() && word.find('.') == std::string::npos) {
        word.insert(std::min(word.find('e'), word.size()), ".0");
      }
      write_scalar(word, false);
    }
  }

  yaml_emitter_t emitter_{};
  std::string text_;
};

}  // namespace

std::vector<Json> parse_yaml(const std::string& text) { return YamlReader(text).read(); }

std::string to_yaml(const Json& value) { return YamlWriter().document(value); }

}  // namespace kingpost::kernelindex
