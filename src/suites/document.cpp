#include "suites/document.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>

#include "base/error.h"
#include "suites/json_builder.h"

namespace kingpost {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
/// Each starts a parser, which costs far more than passing over other text.
constexpr int max_stray_brackets = 100'000;

/// Lets the parser read from memory, and tells how far it has come.
class CountingBuffer final : public std::streambuf {
 public:
  explicit CountingBuffer(std::string_view text) {
    char* begin = const_cast<char*>(text.data());  // Never written through.
    setg(begin, begin, begin + text.size());
  }

  std::size_t consumed() const { return static_cast<std::size_t>(gptr() - eback()); }
};

class JsonReader final : public JsonEvents {
 public:
  using JsonEvents::JsonEvents;

  /// Empty unless the syntax is at fault.
  const std::string& fault() const { return fault_; }
  bool reached_end() const { return reached_end_; }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const Json::exception& error) override {
    const std::string_view message = error.what();
    const std::size_t dash = message.find(" - ");
    std::string_view cause = message.substr(dash == nowhere ? message.find("] ") + 2 : dash + 3);
    cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 120));
    reached_end_ = cause.starts_with("unexpected end of input");
    fault_ = fmt::format("not valid JSON: {}", cause);
    if (token.ends_with('\xE2')) fault_ += " (a typographic quote or dash?)";
    return false;
  }

 private:
  std::string fault_;
  bool reached_end_ = false;
};

/// The JSON value at the start of some text and its size, or how far it got and why no further.
struct JsonAttempt {
  std::size_t size = 0;
  std::string fault;
  Json value{};
};

JsonAttempt try_json(std::string_view text, std::size_t& values) {
  CountingBuffer buffer(text);
  std::istream stream(&buffer);
  JsonBuilder builder(JsonScope::limited, values);
  JsonReader reader(builder);
  const bool is_whole = Json::sax_parse(stream, &reader, Json::input_format_t::json,
                                        /*strict=*/false, /*ignore_comments=*/true);
  values = builder.values();
  if (is_whole) return {buffer.consumed(), {}, builder.take()};
  const std::size_t size = trim(text.substr(0, buffer.consumed())).size();
  const bool at_end = text.find_first_not_of(" \t\n", buffer.consumed()) == nowhere;
  const bool closed = text[size - 1] == '}' || text[size - 1] == ']';
  if (reader.reached_end() || (at_end && !closed)) {
    return {size, "the JSON is cut short: the text ends before its brackets are closed"};
  }
  return {size, reader.fault().empty() ? builder.fault() : reader.fault()};
}

/// Whether the text starts as `{"` or `[{"`, which prose seldom does.
bool opens_like_a_suite(std::string_view text) {
  const std::size_t quote = text.find_first_not_of("[{ \t\n");
  return quote != nowhere && text[quote] == '"' && trim(text.substr(0, quote)).ends_with('{');
}

/// Whether the text starts as `"key":` does.
bool is_json_member(std::string_view text) {
  const std::size_t close = text.find('"', 1);
  return text.starts_with('"') && close != nowhere && text.substr(close).starts_with("\":");
}

class DocumentFinder {
 public:
  DocumentFinder(std::string_view text, const std::function<bool(const Field&)>& wanted)
      : rest_(text), wanted_(wanted) {}

  FoundDocuments run() {
    while (!rest_.empty()) {
      const std::size_t stop = std::min(rest_.find_first_of("{[\n"), rest_.size());
      pass_over_prose(stop);
      if (rest_.starts_with('\n')) {
        advance(1);
      } else if (!rest_.empty()) {
        try_document();
      }
    }
    if (!stray_piece_.empty()) throw Error(ErrorKind::invalid_argument, stray_piece_);
    if (found_.documents.empty() && !first_fault_.empty()) {
      throw Error(ErrorKind::invalid_argument, first_fault_);
    }
    return std::move(found_);
  }

 private:
  void advance(std::size_t size) {
    const std::string_view text = rest_.substr(0, size);
    line_ += static_cast<std::size_t>(std::ranges::count(text, '\n'));
    if (text.ends_with('\n')) {
      line_start_ = true;
    } else if (!trim(text).empty()) {
      line_start_ = false;
    }
    rest_.remove_prefix(text.size());
  }

  void pass_over(std::size_t size) {
    for (const std::string_view line : split(rest_.substr(0, size), "\n")) {
      found_.passed_over.add(line_, line);
      const std::size_t step = std::min(line.size() + 1, size);
      advance(step);
      size -= step;
    }
  }

  /// A lost first line or one bracket too many leaves part of a document outside it. Reading the
  /// remainder would lose cases without a word.
  void pass_over_prose(std::size_t size) {
    const std::string_view text = trim(rest_.substr(0, size));
    const bool continues = after_document_ && text.find_first_of(",]}") == 0;
    if (stray_piece_.empty() && (continues || (line_start_ && is_json_member(text)))) {
      stray_piece_ = !first_fault_.empty() && found_.documents.empty()
                         ? first_fault_
                         : fmt::format(
                               "line {}: {} is JSON that belongs to no document; a bracket is "
                               "missing or extra, or the start is cut off",
                               line_, excerpt(text));
    }
    if (!text.empty()) after_document_ = false;
    pass_over(size);
  }

  void try_document() {
    JsonAttempt attempt = try_json(rest_, values_);
    if (values_ > max_json_values) reject("line {}: {}", line_, attempt.fault);
    after_document_ = false;
    const Field root(std::make_shared<const Json>(std::move(attempt.value)));
    if (!attempt.fault.empty() || !wanted_(root)) {
      if (++stray_brackets_ > max_stray_brackets) {
        reject("line {}: the file is over the limit of {} brackets that open no document", line_,
               max_stray_brackets);
      }
      return attempt.fault.empty() ? pass_over(attempt.size) : note_fault(attempt);
    }
    found_.documents.push_back({root, line_});
    advance(attempt.size);
    after_document_ = true;
  }

  /// Brackets in prose are not JSON, and so a fault counts only in what set out as a document.
  void note_fault(const JsonAttempt& attempt) {
    const auto lines = std::ranges::count(rest_.substr(0, attempt.size), '\n');
    const std::string message = fmt::format("line {}: {}", line_ + lines, attempt.fault);
    const bool suite_like = opens_like_a_suite(rest_.substr(0, attempt.size));
    if (suite_like && (line_start_ || lines > 0) && stray_piece_.empty()) {
      throw Error(ErrorKind::invalid_argument, message);
    }
    if (first_fault_.empty() && (suite_like || line_start_)) first_fault_ = message;
    // The bracket at which the parser gave up may open the real document.
    pass_over(suite_like ? std::min(rest_.find('\n', attempt.size), rest_.size())
                         : std::max<std::size_t>(attempt.size - 1, 1));
  }

  std::string_view rest_;
  const std::function<bool(const Field&)>& wanted_;
  std::size_t line_ = 1;
  std::size_t values_ = 0;
  int stray_brackets_ = 0;
  bool line_start_ = true;
  bool after_document_ = false;
  std::string first_fault_;
  std::string stray_piece_;
  FoundDocuments found_;
};

}  // namespace

FoundDocuments find_documents(std::string_view text,
                              const std::function<bool(const Field&)>& wanted) {
  return DocumentFinder(text, wanted).run();
}

Field parse_document(std::string_view text) {
  return Field(std::make_shared<const Json>(
      Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true)));
}

}  // namespace kingpost
