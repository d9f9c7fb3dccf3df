// IRON's tests as pytest names them: test_relu[input_length_2048-num_aie_columns_1].
// suites/graphs/iron-tests.json says what each test's keys mean.
#pragma once

#include <optional>

#include "suites/case.h"
#include "suites/graph_template.h"

namespace kingpost {

struct IronTest {
  std::string test;   ///< Without "test_".
  std::string pairs;  ///< Without the number of a repetition.

  /// Such as relu/input_length_2048-num_aie_columns_1.
  std::string name() const { return test + "/" + pairs; }
};

/// The one on a line, whatever is around it. It must be a known test, or have IRON's path.
std::optional<IronTest> find_iron_test(std::string_view line);

void fill_iron_test(const IronTest& test, Case& target);

/// Gives the graph's values for a form's `set`, whose expressions are of the `given` names.
Attributes iron_values(const Field& form, const GraphTemplate& graph, const Attributes& given);

}  // namespace kingpost
