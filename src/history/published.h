// Which published runs in a history are those of a case.
#pragma once

#include "history/store/history.h"
#include "suites/kernelbench_times.h"

namespace kingpost {

/// What stands for a workload's digest where a run names only a KernelBench problem.
std::string problem_key(const std::string& problem);

/// The runs to store for a time: one for the problem's file, and one if it is also built in.
std::vector<PublishedRun> runs_of(const ProblemTime& time);

/// Those of its workload and, if it is a KernelBench problem at its file's own sizes, of its name.
std::vector<PublishedRun> published_runs(History& history, const CaseRecord& record);

}  // namespace kingpost
