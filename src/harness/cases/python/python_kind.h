// What task files and PyTorch problems have in common.
#pragma once

#include "harness/cases/case_kind.h"
#include "harness/cases/python/task_oracle.h"

namespace kingpost {

class PythonKind : public CaseKind {
 public:
  PythonKind(KindTraits traits, TaskFile file);

  std::optional<std::string> source() const override;
  std::string fault() const override;
  Cost cost(const Case& test_case) const override;
  Overview overview(const Case& test_case, const Context& context, Math math) const override;
  std::unique_ptr<Oracle> oracle(const Case& test_case, const Settings& settings,
                                 Parallel& parallel) const override;
  bool compares_draws(const Case& /*test_case*/, bool /*varies*/) const override { return true; }

 protected:
  const TaskFile& file() const { return file_; }
  TaskFile file_with_other_gains() const;

 private:
  virtual TaskReference reference(const Limits& limits) const = 0;
  /// Why `kingpost list` shows no steps.
  virtual std::string explanation() const = 0;

  TaskFile file_;
};

}  // namespace kingpost
