// Whether a case's bound tells a right result from one that took no work.
#pragma once

#include "harness/checking/checker.h"

namespace kingpost {

/// It sees the references of successive draws. One is rarely enough to condemn a case, since a
/// small output may be zero, or the same as another, by chance.
class SelfTest {
 public:
  /// What must fail.
  struct Demands {
    bool zeros = true;
    bool other_output = true;
  };

  explicit SelfTest(Demands demands)
      : rejects_zeros_(!demands.zeros), rejects_other_(!demands.other_output) {}

  /// Throws `invalid_reference` once enough draws have not shown that the bound bites.
  void observe(const Expectation& expectation);
  bool rejects_zeros() const { return rejects_zeros_; }
  bool bites() const { return rejects_zeros_ && rejects_other_; }

 private:
  bool rejects_zeros_;
  bool rejects_other_;
  int draws_ = 0;
  std::vector<WantedOutput> last_;
};

[[noreturn]] void refuse_toothless_bound(std::string_view what_would_pass);

}  // namespace kingpost
