#include "harness/checking/self_test.h"

#include <fmt/core.h>

#include "harness/failure.h"

namespace kingpost {

void SelfTest::observe(const Expectation& expectation) {
  rejects_zeros_ = rejects_zeros_ || !expectation.admits_zeros();
  if (!rejects_other_ && !last_.empty()) rejects_other_ = !expectation.admits(last_);
  last_ = bites() ? std::vector<WantedOutput>() : expectation.wanted();
  if (bites()) return;

  constexpr int64_t few_elements = 64;
  int64_t elements = 0;
  for (const WantedOutput& output : last_) elements += output.count();
  if (++draws_ < (!last_.empty() && elements < few_elements ? 32 : 3)) return;
  refuse_toothless_bound(rejects_zeros_ ? "the output for other inputs" : "an output of zeros");
}

void refuse_toothless_bound(std::string_view what_would_pass) {
  throw Failure(Status::invalid_reference,
                fmt::format("{} would pass, so this case cannot tell a right kernel from a wrong "
                            "one",
                            what_would_pass));
}

}  // namespace kingpost
