// YAML as another spelling of JSON.
#pragma once

#include <string>
#include <vector>

#include "suites/workload.h"

namespace kingpost::kernelindex {

/// The documents of a stream, typed as YAML 1.2 types them. Throws Error, naming the line, if the
/// text is broken, repeats a key, or is over a limit.
std::vector<Json> parse_yaml(const std::string& text);

/// Readers of YAML 1.1 and 1.2 both get `value` back.
std::string to_yaml(const Json& value);

}  // namespace kingpost::kernelindex
