#include "harness/cases/case_kind.h"
#include "harness/executors/executors.h"

namespace kingpost {
namespace {

class OwnExecutor final : public Executor {
 public:
  WorkerInfo info() const override { return {.version = version()}; }

  std::unique_ptr<Prepared> prepare(const Job& job) override {
    return kind_of(job.workload).prepare(job);
  }
};

}  // namespace

std::unique_ptr<Executor> make_own_executor() { return std::make_unique<OwnExecutor>(); }

}  // namespace kingpost
