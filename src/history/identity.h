// What makes two results the same thing measured twice.
#pragma once

#include <string>
#include <vector>

#include "history/run.h"

namespace kingpost {

/// The setup is the part of the environment and the protocol that decides how long a call takes.
/// Times are ranked only within one setup.
std::string setup_digest(const RunHeader& header);
/// A line for each part of the setup that differs: "threads is 2 in base and 4 in head".
std::vector<std::string> setup_differences(const RunHeader& base, const RunHeader& head);

/// Of the code of every implementation in the run.
std::string code_digest(const RunHeader& header);
/// Of one implementation's code. Empty if the run does not say.
std::string identity_of(const RunHeader& header, const std::string& implementation);
/// That of the repository which holds the implementation's file, or else the run's.
const Revision& revision_of(const RunHeader& header, const std::string& implementation);

/// A kernel's file name, even in a run that calls it by its path to tell it from its baseline.
/// One that has a namesake is known by its path.
std::string tracked_name(const RunHeader& header, const Result& result);
/// The case's workload. Its names stand in where a results file gives none.
std::string tracked_workload(const CaseRecord& record);

}  // namespace kingpost
