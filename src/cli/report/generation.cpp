// What a Llama case has beyond a time: its phases, its types and its memory.
#include <fmt/core.h>

#include <utility>

#include "cli/report/sections.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

Row generation_row(const Result& result, const Generation& generation) {
  const StatedTypes& types = generation.types;
  Row row{{"  " + result.implementation},
          {join({types.weights, types.activations, types.cache}, "/")}};
  if (result.timing && result.timing->phases) {
    const auto& [prefill, decode] = *result.timing->phases;
    row.push_back({format_time(prefill.median_ns), Ink::bold});
    row.push_back({three_digits(generation.tokens_per_second(decode)), Ink::bold});
    row.push_back({decode.ceiling_share ? format_share(*decode.ceiling_share) : ""});
  }
  constexpr std::size_t before_memory = 5;
  row.resize(before_memory);
  // A runner's process is a shell, and the model is elsewhere.
  if (const auto peak = result.peak_bytes; peak && result.role != Role::runner) {
    const auto held = static_cast<double>(generation.weight_bytes + generation.cache_bytes);
    row.push_back({format_bytes(*peak)});
    row.push_back({three_digits(static_cast<double>(*peak) / held) + "x"});
  }
  return row;
}

std::string generation_table(Records records, const Palette& palette) {
  std::vector<Row> rows;
  for (const CaseRecord& record : records) {
    bool named = false;
    for (const Result& result : record.outcome.results) {
      const auto& generation = result.generation;
      if (!generation || result.status != Status::passed) continue;
      if (!std::exchange(named, true)) {
        const std::string held =
            fmt::format("  {} of weights, {} of cache", format_bytes(generation->weight_bytes),
                        format_bytes(generation->cache_bytes));
        rows.push_back({{record.outcome.name, Ink::plain, true}});
        rows.push_back({{held, Ink::faint, true}});
      }
      rows.push_back(generation_row(result, *generation));
    }
  }
  if (rows.empty()) return "";
  const std::string legend =
      "types: of the weights, activations and cache. read: decoding's share of the read ceiling. "
      "over: the peak of memory over the weights and cache.";
  return render_table({{.heading = "case", .yields = true},
                       {"types"},
                       {"first token", Align::right},
                       {"tokens/s", Align::right},
                       {"read", Align::right},
                       {"peak", Align::right},
                       {"over", Align::right}},
                      std::move(rows), palette) +
         palette(Ink::faint, wrap(legend, 0, 2));
}

std::string phase_table(Records records, const Palette& palette) {
  std::vector<Row> rows;
  for (const CaseRecord& record : records) {
    bool named = false;
    for (const Comparison& comparison : record.outcome.comparisons) {
      for (const PhaseRatio& phase : comparison.phases) {
        if (!std::exchange(named, true)) rows.push_back({{record.outcome.name, Ink::plain, true}});
        const auto [low, high] = phase.interval;
        rows.push_back({{fmt::format("  {} against {}", comparison.subject, comparison.baseline)},
                        {phase.name},
                        {three_digits(phase.speedup) + "x", Ink::bold},
                        {three_digits(low) + "-" + three_digits(high), Ink::faint},
                        {std::string(verdict_name(phase.verdict))},
                        {std::to_string(phase.rounds)}});
      }
    }
  }
  if (rows.empty()) return "";
  return render_table({{.heading = "case", .yields = true},
                       {"phase"},
                       {"speed-up", Align::right},
                       {"95%", Align::right, 1},
                       {"verdict"},
                       {"rounds", Align::right}},
                      std::move(rows), palette);
}

}  // namespace

std::string generation_tables(Records records, const Palette& palette) {
  return join({generation_table(records, palette), phase_table(records, palette)}, "\n");
}

}  // namespace kingpost::cli
