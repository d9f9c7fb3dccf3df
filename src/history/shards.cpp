#include "history/shards.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "harness/cases/case_kind.h"
#include "harness/cases/computation.h"
#include "harness/files.h"
#include "history/schema.h"
#include "suites/text.h"

namespace kingpost {
namespace {

/// In bytes that the harness draws and checks. One takes about as long as 64 flops of the kernel
/// and its reference, and even the smallest case is sampled for as long as 100 MB take.
double shard_cost(const Case& test_case) {
  constexpr double flops_per_byte = 64;
  constexpr double sampling = 1e8;
  constexpr double refusal = 1;
  if (test_case.problem) return refusal;
  try {
    const Cost cost = cost_of(test_case);
    return sampling + static_cast<double>(cost.flops) / flops_per_byte +
           static_cast<double>(cost.bytes_read) + static_cast<double>(cost.bytes_written);
  } catch (const Error&) {
    return refusal;  // Its shard will report the fault, and at once.
  }
}

/// The cases that share one computation.
struct CaseGroup {
  double cost = 0;
  std::vector<std::size_t> places;
};

std::vector<CaseGroup> dearest_groups_first(const std::vector<const Case*>& cases) {
  std::vector<CaseGroup> groups;
  std::map<std::string, std::size_t> group_of;
  for (std::size_t place = 0; place < cases.size(); ++place) {
    const std::string key = computation_key(*cases[place]);
    const std::size_t group =
        key.empty() ? groups.size() : group_of.try_emplace(key, groups.size()).first->second;
    if (group == groups.size()) groups.push_back({shard_cost(*cases[place]), {}});
    groups[group].places.push_back(place);
  }
  std::ranges::stable_sort(groups, std::greater(), &CaseGroup::cost);
  return groups;
}

std::string selection_digest(const std::vector<const Case*>& cases) {
  std::string text;
  for (const Case* each : cases) {
    // A problem's message names the suite's path, which may differ between machines.
    text += fmt::format("{}\n{}\n{}\n", each->suite, each->name,
                        each->problem ? "" : describe_case(*each).workload);
  }
  return content_digest(text);
}

using CaseKey = std::pair<std::string, std::string>;
using MergeFaults = std::vector<std::string>;

std::string first_few(std::vector<std::string> words) {
  constexpr std::size_t shown = 8;
  if (words.size() <= shown) return join(words);
  const std::size_t others = words.size() - shown;
  words.resize(shown);
  return fmt::format("{} and {} more", join(words), others);
}

std::vector<std::string> cases_without_results(const Run& run) {
  if (!run.header.shard) return {};
  std::set<CaseKey> present;
  for (const CaseRecord& record : run.cases) {
    present.emplace(record.outcome.suite, record.outcome.name);
  }
  std::vector<std::string> names;
  for (const Shard::Member& member : run.header.shard->cases) {
    if (!present.contains({member.suite, member.name})) names.push_back(member.name);
  }
  return names;
}

/// The operating system's release is left out: a cluster is updated node by node. So is the
/// device's number, so that shards may run on several GPUs of one model.
Json hardware_of(const RunHeader& header) {
  Json hardware = environment_to_json(header.environment);
  hardware.erase("device_index");
  hardware.erase("os");
  hardware.erase("version");
  return hardware;
}

Json code_of(const RunHeader& header) { return header.identities; }

Json settings_of(const RunHeader& header) { return protocol_to_json(header.settings); }

void find_mixtures(const std::vector<RunPart>& parts, std::string_view what,
                   Json (*fields_of)(const RunHeader&), MergeFaults& faults) {
  const RunPart& first = parts.front();
  const Json wanted = fields_of(first.run.header);
  for (const RunPart& part : parts) {
    for (const auto& [key, one, other] : changed_fields(wanted, fields_of(part.run.header))) {
      faults.push_back(fmt::format("mixed {}: {} is {} in {}, but {} in {}", what, key, one,
                                   first.file, other, part.file));
    }
  }
}

std::string split_name(const RunPart& part) {
  const auto& shard = part.run.header.shard;
  if (!shard) return "is not a shard";
  return fmt::format("is one of {} shards of the selection {:.8}", shard->count, shard->selection);
}

void find_shard_faults(const std::vector<RunPart>& parts, MergeFaults& faults) {
  const RunPart& first = parts.front();
  std::map<int, std::string> files;
  for (const RunPart& part : parts) {
    if (split_name(part) != split_name(first)) {
      faults.push_back(fmt::format("different splits: {} {}, but {} {}", first.file,
                                   split_name(first), part.file, split_name(part)));
    } else if (const auto& shard = part.run.header.shard) {
      const auto [earlier, is_new] = files.emplace(shard->index, part.file);
      if (is_new) continue;
      faults.push_back(fmt::format("shard {}/{} is repeated: it is in {} and in {}", shard->index,
                                   shard->count, earlier->second, part.file));
    }
  }
  const int count = first.run.header.shard.value_or(Shard{.count = 0}).count;
  std::vector<std::string> absent;
  for (int index = 1; index <= count; ++index) {
    if (!files.contains(index)) absent.push_back(fmt::format("{}/{}", index, count));
  }
  if (absent.size() == 1) faults.push_back(fmt::format("shard {} is missing", absent.front()));
  if (absent.size() > 1) faults.push_back(fmt::format("shards {} are missing", first_few(absent)));
}

void find_case_faults(const std::vector<RunPart>& parts, MergeFaults& faults) {
  std::set<CaseKey> seen;
  for (const RunPart& part : parts) {
    if (const auto absent = cases_without_results(part.run); !absent.empty()) {
      faults.push_back(
          fmt::format("{} is missing {}; finish it with --resume", part.file, first_few(absent)));
    } else if (!part.run.header.complete) {
      faults.push_back(fmt::format("{} is incomplete; finish it with --resume", part.file));
    }
    std::vector<std::string> repeats;
    for (const CaseRecord& record : part.run.cases) {
      const CaseOutcome& outcome = record.outcome;
      if (!seen.emplace(outcome.suite, outcome.name).second) repeats.push_back(outcome.name);
    }
    if (!repeats.empty()) {
      faults.push_back(
          fmt::format("{} repeats {} from an earlier file", part.file, first_few(repeats)));
    }
  }
}

void absorb(RunHeader& whole, const RunHeader& part) {
  whole.started = std::min(whole.started, part.started);
  for (const auto& [name, rate] : part.ceilings) {
    whole.ceilings[name] = std::max(whole.ceilings[name], rate);
  }
  std::set<CaseKey> known;
  for (const InvalidCase& invalid : whole.invalid_cases) known.emplace(invalid.suite, invalid.name);
  for (const InvalidCase& invalid : part.invalid_cases) {
    if (known.emplace(invalid.suite, invalid.name).second) whole.invalid_cases.push_back(invalid);
  }
}

}  // namespace

std::vector<Shard> split_into_shards(const std::vector<const Case*>& cases, int count) {
  std::vector<double> loads(count);
  std::vector<std::size_t> owners(cases.size());
  for (const CaseGroup& group : dearest_groups_first(cases)) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += group.cost;
    for (const std::size_t place : group.places) owners[place] = lightest - loads.begin();
  }

  const std::string selection = selection_digest(cases);
  std::vector<Shard> shards;
  for (int index = 1; index <= count; ++index) shards.push_back({index, count, selection});
  for (std::int64_t place = 0; place < std::ssize(cases); ++place) {
    shards[owners[place]].cases.push_back({cases[place]->suite, cases[place]->name, place});
  }
  return shards;
}

bool is_whole(const Run& run) { return run.header.complete && cases_without_results(run).empty(); }

Run merge_runs(const std::vector<RunPart>& parts) {
  MergeFaults faults;
  find_shard_faults(parts, faults);
  find_case_faults(parts, faults);
  find_mixtures(parts, "hardware", hardware_of, faults);
  find_mixtures(parts, "settings", settings_of, faults);
  find_mixtures(parts, "code", code_of, faults);
  if (!faults.empty()) reject("these results cannot be merged:\n{}", join(faults, "\n"));

  Run whole{.header = parts.front().run.header};
  whole.header.shard.reset();
  std::map<CaseKey, std::int64_t> places;
  for (const RunPart& part : parts) {
    absorb(whole.header, part.run.header);
    whole.cases.insert(whole.cases.end(), part.run.cases.begin(), part.run.cases.end());
    for (const auto& [suite, name, place] : part.run.header.shard.value_or(Shard{}).cases) {
      places[{suite, name}] = place;
    }
  }
  std::ranges::stable_sort(whole.cases, {}, [&places](const CaseRecord& record) {
    return places[{record.outcome.suite, record.outcome.name}];
  });
  return whole;
}

}  // namespace kingpost
