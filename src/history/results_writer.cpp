#include "history/results_writer.h"

namespace kingpost {

void ResultsWriter::save_case(const RunHeader& header, const ResultsText& text,
                              const CaseRecord& record) {
  constexpr std::size_t few_cases = 16;
  if (cases_until_rewrite_ > 0) {
    --cases_until_rewrite_;
    if (has_written_) journal_.append(header, record);
    return;
  }
  // Each version is a third longer than the last, so together they are four times the final one.
  if (text.size() >= few_cases) cases_until_rewrite_ = text.size() / 3;
  try {
    save_all(header, text);
  } catch (const Error&) {
    // A disk that has no room for a second copy may have room for a line.
    if (has_written_) journal_.append(header, record);
    throw;
  }
}

void ResultsWriter::save_all(const RunHeader& header, const ResultsText& text) {
  file_.write(text.render(header));
  if (file_.is_stream()) return;
  has_written_ = true;
  journal_.remove();
}

}  // namespace kingpost
