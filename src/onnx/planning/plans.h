// The compiled stages of the runs that came last.
#pragma once

#include <list>
#include <string>

#include "kingpost/program.h"
#include "onnx/planning/stage.h"

namespace kingpost::onnx {

struct Plan {
  /// Empty if there is nothing to compute.
  std::optional<Program> program;
  std::vector<std::variant<int, Noise>> reads;
  /// The values that it writes, with their types.
  std::vector<std::pair<int, TensorType>> writes;
  std::optional<int> question;
  Progress end;
  /// Never the same for two plans.
  int64_t serial = 0;
  int64_t nodes = 0;
};
using PlanPtr = std::shared_ptr<Plan>;

class Plans {
 public:
  /// The model must outlive them.
  Plans(const Model& model, Context context, CompileOptions options);

  /// There is a type for each of the model's inputs, and `outputs` are values.
  PlanPtr first(const std::vector<TensorType>& inputs, const std::vector<int>& outputs);
  /// `answer` holds the elements of the question that ended `before`.
  PlanPtr next(const Plan& before, const std::string& answer, const std::vector<int>& outputs);

 private:
  /// The serial of the plan before, or 0, and what was learnt since.
  using Key = std::pair<int64_t, std::string>;
  using Kept = std::list<std::pair<Key, PlanPtr>>;

  PlanPtr find(const Key& key);
  PlanPtr make(const Key& key, const Progress& start, const std::vector<int>& outputs);

  const Model& model_;
  Context context_;
  CompileOptions options_;
  StageTranslator translator_;
  Kept kept_;  ///< The latest first.
  std::map<Key, Kept::iterator> places_;
  int64_t made_ = 0;
  int64_t kept_nodes_ = 0;
};

}  // namespace kingpost::onnx
