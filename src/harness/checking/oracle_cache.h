// For a session that runs one case on candidate after candidate.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "harness/checking/oracle.h"

namespace kingpost {

/// Keeps each case's oracle, with its first draws and the references for them and their variations.
/// Secret draws are never kept.
class OracleCache {
 public:
  using Make = std::function<std::unique_ptr<Oracle>(const Case&)>;

  std::shared_ptr<Oracle> get(const Case& test_case, bool has_other_gains, const Make& make);
  void clear() { oracles_.clear(); }

 private:
  std::map<std::string, std::shared_ptr<Oracle>> oracles_;
};

}  // namespace kingpost
