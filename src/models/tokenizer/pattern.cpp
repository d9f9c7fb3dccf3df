#include "models/tokenizer/pattern.h"

#include <oniguruma.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "base/error.h"
#include "models/tokenizer/unicode16.h"
#include "text/utf8.h"

namespace kingpost::llama {
namespace {

std::string onig_message(int error, OnigErrorInfo* detail = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  onig_error_code_to_str(message.data(), error, detail);
  return Utf8Stream().push(reinterpret_cast<const char*>(message.data()));
}

template <class T, class Release>
std::unique_ptr<T, Release> onig_owner(T* made, Release release) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

}  // namespace

Pattern::Pattern(std::string_view source, bool literal) {
  // The first took in the symbols in Oniguruma 6.9.9, and graphemes have tables of their own.
  for (const std::string_view changed : {"punct:]", "\\X", "\\y", "\\Y"}) {
    if (!literal && source.find(changed) != std::string_view::npos) {
      reject("the pattern cannot be used: [:punct:], \\X, \\y and \\Y are not supported");
    }
  }
  const auto* begin = reinterpret_cast<const OnigUChar*>(source.data());
  OnigRegex regex = nullptr;
  OnigErrorInfo detail{};
  const int status =
      onig_new(&regex, begin, begin + source.size(), ONIG_OPTION_NONE, unicode16_encoding(),
               literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_ONIGURUMA, &detail);
  if (status != ONIG_NORMAL) {
    reject("the pattern cannot be used: {}", onig_message(status, &detail));
  }
  regex_.reset(regex, onig_free);
}

void Pattern::split(std::string_view text, const Visit& visit) const {
  if (text.size() > std::numeric_limits<int>::max()) reject("the text is over the limit of 2 GiB");
  const auto match = onig_owner(onig_region_new(), [](OnigRegion* r) { onig_region_free(r, 1); });
  const auto limits = onig_owner(onig_new_match_param(), onig_free_match_param);
  // A sound pattern takes a few steps for each byte, however long a run of spaces may be.
  const std::size_t most_steps = 10'000'000 + 64 * text.size();
  onig_set_retry_limit_in_match_of_match_param(limits.get(), most_steps);
  onig_set_retry_limit_in_search_of_match_param(limits.get(), most_steps);

  const auto* first = reinterpret_cast<const OnigUChar*>(text.data());
  const OnigUChar* last = first + text.size();
  std::size_t done = 0;
  for (std::size_t from = 0; from < text.size();) {
    const int found = onig_search_with_param(regex_.get(), first, last, first + from, last,
                                             match.get(), ONIG_OPTION_NONE, limits.get());
    if (found == ONIG_MISMATCH) break;
    if (found < 0) reject("the tokenizer's pattern failed on this text: {}", onig_message(found));
    const std::size_t begin = std::max<std::size_t>(match->beg[0], from);
    const std::size_t end = std::max<std::size_t>(match->end[0], begin);
    if (begin > done) visit(text.substr(done, begin - done), false);
    if (end > begin) visit(text.substr(begin, end - begin), true);
    done = from = end;
    if (end == begin && end < text.size()) from += first_character(text.substr(end)).size;
  }
  if (done < text.size()) visit(text.substr(done), false);
}

}  // namespace kingpost::llama
