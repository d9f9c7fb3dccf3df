// All that one run of `check` or `bench` records.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/result.h"
#include "harness/session/session.h"
#include "runtime/machine.h"
#include "suites/case.h"

namespace kingpost {

struct Environment {
  std::string cpu{};
  std::string isa{};
  int threads = 0;
  std::string backend{};
  std::string device{};
  int device_index = 0;
  bool software = false;
  CacheSizes caches{};
  std::string os{};
  std::string version{};  ///< kingpost's.
};

/// Throws Error if this machine lacks the back end, the device or the instruction set.
Environment describe_environment(const ContextOptions& options);

/// A case's outcome, with what its suite says about it.
struct CaseRecord {
  CaseOutcome outcome{};
  /// A digest of the computation, its inputs' recipes, its parameters and its accuracy rule.
  std::string workload{};
  /// The graph and the accuracy rule, as JSON. Empty for a case that cannot run.
  std::string definition{};
  Attributes parameters{};
  std::map<std::string, std::string> labels{};
  std::vector<Metric> metrics{};
  std::optional<PublishedTime> published{};
  /// Further imported runs of the same workload.
  std::vector<PublishedTime> also_published{};
  bool primary = false;
};

/// The record of a case that has no results yet.
CaseRecord describe_case(const Case& test_case);

/// A case that its file states wrongly.
struct InvalidCase {
  std::string suite;
  std::string name;
  std::string message;
};

/// Where code came from. Outside a git repository it is empty.
struct Revision {
  std::string commit{};
  std::string branch{};
  bool dirty = false;
};

constexpr int max_shards = 10'000;

/// One part of a selection of cases.
struct Shard {
  int index = 1;  ///< From 1.
  int count = 1;
  /// A digest of the whole selection, which all its shards share.
  std::string selection{};
  struct Member {
    std::string suite;
    std::string name;
    std::int64_t place = 0;  ///< In the whole selection.
  };
  std::vector<Member> cases{};
};

/// What holds for every case of a run.
struct RunHeader {
  Environment environment{};
  Settings settings{};
  std::map<std::string, std::string> identities{};
  std::map<std::string, double> ceilings{};
  std::vector<InvalidCase> invalid_cases{};
  std::optional<Shard> shard{};
  std::string started{};  ///< In UTC, as ISO 8601.
  /// False while cases remain to be run.
  bool complete = false;
  std::string run_id{};  ///< Random, and kept by `--resume`.
  /// Of the repository that holds the first kernel, or else the current folder.
  Revision revision{};
  /// For each kernel, baseline and other build that is in a repository, by its path as typed.
  std::map<std::string, Revision> file_revisions{};
  /// For each kernel whose file name another file has too, by its path as typed: its path from the
  /// top of its repository, or else from the current folder.
  std::map<std::string, std::string> kernel_paths{};
};

struct Run {
  RunHeader header{};
  std::vector<CaseRecord> cases{};
};

std::string utc_now();

/// What is only compared against: a peer, another build, or an earlier version of a kernel.
bool is_rival(Role role);
bool has_failed(const Result& result);

}  // namespace kingpost
