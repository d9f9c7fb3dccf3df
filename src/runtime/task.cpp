#include "runtime/task.h"

#include "ops/scalar/table.h"

namespace kingpost {

bool Task::is_copy() const {
  const std::vector<Expression::Term>& terms = epilogue.terms;
  return calls.empty() && terms.size() == 2 && operands.size() == 1 && outputs.size() == 1 &&
         terms[1].kind == Expression::Term::Kind::apply &&
         terms[1].function == function_of<scalar::Copy> && operands[0].type == output();
}

}  // namespace kingpost
