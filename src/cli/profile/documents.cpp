// Profiles as files.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/formats/formats.h"
#include "cli/profile/step_profile.h"
#include "history/schema.h"

namespace kingpost::cli {
namespace {

Json profiled_step_json(const StepProfile& profile, const ProfiledStep& step) {
  const std::optional<double> fraction = step.roofline_fraction();
  return {{"suite", profile.suite},
          {"case", profile.name},
          {"name", step.name},
          {"operators", step.label},
          {"layers", step.layers},
          {"implementation", step.kernel.empty() ? "torch" : "kingpost"},
          {"kernel", step.kernel},
          {"method", step.method},
          {"runs", step.runs},
          {"median_ns", std::llround(step.ns)},
          {"flops", step.flops},
          {"bytes", step.bytes},
          {"roofline_fraction", fraction ? Json(*fraction) : Json()},
          {"roofline_limit", step.floor.limit},
          {"spare_ns", std::llround(step.spare_ns())}};
}

Json spots_json(const std::vector<HotSpot>& spots) {
  Json list = Json::array();
  for (const HotSpot& spot : spots) {
    Json& added = list.emplace_back(Json{{"text", spot.text}, {"share", spot.share}});
    if (!spot.file.empty()) added["file"] = spot.file;
    if (spot.line > 0) added["line"] = spot.line;
    if (spot.offset != 0) added["offset"] = spot.offset;
  }
  return list;
}

}  // namespace

Json steps_to_json(const StepProfiles& profiles) {
  Json json{{"cases", Json::array()}, {"steps", Json::array()}, {"groups", Json::array()}};
  for (const StepProfile& profile : profiles) {
    json["cases"].push_back({{"suite", profile.suite},
                             {"case", profile.name},
                             {"status", "passed"},
                             {"median_ns", std::llround(profile.whole_ns)},
                             {"steps_ns", std::llround(profile.steps_ns())},
                             {"calls", profile.calls}});
    for (const ProfiledStep& step : profile.steps) {
      json["steps"].push_back(profiled_step_json(profile, step));
    }
    for (const ProfiledStep& group : profile.groups) {
      json["groups"].push_back(profiled_step_json(profile, group));
    }
  }
  return json;
}

std::string render_trace(const StepProfiles& profiles) {
  std::string text = R"({"displayTimeUnit":"ns","kingpost_trace":1,"traceEvents":[)";
  for (int track = 0; const StepProfile& profile : profiles) {
    ++track;
    const auto add = [&](const std::string& name, double start_ns, double ns, const Json& details) {
      text += ",\n" + compact_text({{"name", name},
                                    {"ph", "X"},
                                    {"pid", 1},
                                    {"tid", track},
                                    {"ts", start_ns / 1e3},
                                    {"dur", ns / 1e3},
                                    {"args", details}});
    };
    text += (track > 1 ? ",\n" : "\n") + compact_text({{"name", "thread_name"},
                                                       {"ph", "M"},
                                                       {"pid", 1},
                                                       {"tid", track},
                                                       {"args", {{"name", profile.name}}}});
    add(profile.name, 0, profile.traced_ns, Json::object());
    for (const auto& [index, start_ns, ns] : profile.trace) {
      const ProfiledStep& step = profile.steps.at(index);
      add(step.name, start_ns, ns,
          {{"operators", step.label},
           {"kernel", step.kernel.empty() ? "PyTorch" : step.kernel},
           {"method", step.method},
           {"flops", step.flops / step.runs},
           {"bytes", step.bytes / step.runs}});
    }
  }
  return text + "\n]}\n";
}

std::string render_steps_page(const StepProfiles& profiles, const std::string& machine,
                              const std::map<std::string, double>& ceilings) {
  Json data{{"machine", machine},
            {"ceilings", ceilings},
            {"others", Json::array()},
            {"cases", steps_to_json(profiles)["cases"]},
            {"changes", Json::array()}};
  for (const StepProfile& profile : profiles) {
    for (const ProfiledStep& group : profile.groups) {
      // Under the names that the report's roofline reads.
      Json& row = data["changes"].emplace_back(profiled_step_json(profile, group));
      row.update({{"suite", profile.name},
                  {"case", group.name},
                  {"ns", group.ns},
                  {"roofline", row["roofline_fraction"]},
                  {"limit", group.floor.limit},
                  {"share", group.ns / std::max(profile.whole_ns, profile.steps_ns())}});
    }
  }
  return render_page("profile.html", data);
}

std::string render_steps_suite(const StepProfiles& profiles) {
  struct Distinct {
    std::string name, graph;
    double ns = 0;
    int64_t runs = 0;
  };
  std::vector<Distinct> steps;
  std::map<std::string, std::size_t> places;
  for (const StepProfile& profile : profiles) {
    for (const ProfiledStep& group : profile.groups) {
      if (group.graph.empty()) continue;
      const auto [place, is_new] = places.try_emplace(group.graph, steps.size());
      if (is_new) steps.push_back({group.name, group.graph});
      steps[place->second].ns += group.ns;
      steps[place->second].runs += group.runs;
    }
  }
  std::ranges::stable_sort(steps, std::greater(), &Distinct::ns);
  std::string graphs;
  std::string cases;
  std::set<std::string> names;
  for (Distinct& step : steps) {
    std::ranges::replace(step.name, '*', 'N');  // A star would be a glob to --filter.
    std::string name = step.name;
    for (int copy = 2; !names.insert(name).second; ++copy) {
      name = fmt::format("{}#{}", step.name, copy);
    }
    const char* separator = cases.empty() ? "\n  " : ",\n  ";
    graphs += fmt::format("{}\"step{}\": {}", separator, names.size(), step.graph);
    cases += separator + compact_text({{"name", name},
                                       {"graph", fmt::format("step{}", names.size())},
                                       {"labels", {{"runs", step.runs}}}});
  }
  return fmt::format(
      "{{\"kingpost_suite\": 1, \"about\": \"From kingpost profile, the slowest step first.\",\n"
      " \"cases\": [{}],\n \"graphs\": {{{}}}}}\n",
      cases, graphs);
}

Json hot_spots_to_json(const KernelProfile& profile) {
  return {{"median_ns", std::llround(profile.call_ns)},
          {"event", profile.event},
          {"samples", profile.samples},
          {"note", profile.note},
          {"functions", spots_json(profile.functions)},
          {"lines", spots_json(profile.lines)},
          {"instructions", spots_json(profile.instructions)},
          {"remarks", spots_json(profile.remarks)}};
}

}  // namespace kingpost::cli
