#include "suites/recorded_steps.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "graph/running/step_log.h"
#include "suites/graph_writer.h"

namespace kingpost {
namespace {

struct LoggedCall {
  int64_t start_ns = 0;
  double ns = 0;
  std::vector<StepLog::Event> events{};
};

double middle_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

Json step_to_json(const StepFacts& step) {
  const Json graph = write_graph(step.graph);
  return {{"label", step.label},
          {"layers", step.layers},
          {"kernel", step.kernel},
          {"method", step.method},
          {"flops", step.cost.flops},
          {"bf16_flops", step.cost.bf16_flops},
          {"int8_flops", step.cost.int8_flops},
          {"bytes_read", step.cost.bytes_read},
          {"bytes_written", step.cost.bytes_written},
          {"constant_bytes", step.constant_bytes},
          {"graph", graph.is_null() ? "" : graph.dump()}};
}

/// The steps are those of the median call.
Json summary_of(std::vector<LoggedCall>& calls) {
  constexpr std::size_t most_traced = 100'000;
  std::ranges::sort(calls, {}, &LoggedCall::ns);
  const LoggedCall& typical = calls[calls.size() / 2];
  Json steps = Json::array();
  Json trace = Json::array();
  std::unordered_map<const StepFacts*, std::size_t> places;
  std::vector<int64_t> runs;
  for (const auto& [step, start_ns, ns] : typical.events) {
    const auto [place, is_new] = places.try_emplace(step, places.size());
    if (is_new) steps.push_back(step_to_json(*step));
    runs.resize(places.size());
    ++runs[place->second];
    if (trace.size() < most_traced) {
      trace.push_back({place->second, start_ns - typical.start_ns, ns});
    }
  }
  std::vector<std::vector<double>> times(places.size());
  for (const LoggedCall& call : calls) {
    std::vector<double> sums(places.size());
    for (const StepLog::Event& event : call.events) {
      if (places.contains(event.step)) sums[places[event.step]] += event.ns;
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (sums[i] > 0 || &call == &typical) times[i].push_back(sums[i]);
    }
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    steps[i].update({{"runs", runs[i]}, {"median_ns", middle_of(times[i])}});
  }
  return {{"steps", steps}, {"trace", trace}, {"traced_ns", typical.ns}};
}

}  // namespace

Json record_steps(const std::function<void()>& call, double seconds) {
  constexpr std::size_t most_events = 1'000'000;
  constexpr std::size_t most_calls = 10'000;
  constexpr std::size_t fewest_calls = 3;
  const auto timed = [&call](int64_t start) {
    call();
    return static_cast<double>(StepLog::now_ns() - start);
  };
  std::unordered_map<const StepFacts*, StepFactsPtr> alive;
  const auto logged = [&] {
    const StepLog log;
    LoggedCall result{StepLog::now_ns()};
    result.ns = timed(result.start_ns);
    result.events = log.events();
    for (const StepFactsPtr& step : log.steps()) alive.try_emplace(step.get(), step);
    return result;
  };
  logged();  // It works out the facts of each step.

  std::vector<double> plain;
  std::vector<LoggedCall> calls;
  std::size_t events = 0;
  for (double spent_ns = 0;
       calls.size() < fewest_calls ||
       (spent_ns < 1e9 * seconds && calls.size() < most_calls && events < most_events);) {
    spent_ns += plain.emplace_back(timed(StepLog::now_ns()));
    spent_ns += calls.emplace_back(logged()).ns;
    events += calls.back().events.size();
  }
  Json recording = summary_of(calls);
  recording.update({{"whole_ns", middle_of(plain)}, {"calls", plain.size()}});
  return recording;
}

}  // namespace kingpost
