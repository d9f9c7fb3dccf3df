// Profiles for a terminal.
#include <fmt/core.h>

#include <filesystem>

#include "cli/profile/step_profile.h"
#include "cli/terminal/table.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"

namespace kingpost::cli {
namespace {

std::string rate_of(const ProfiledStep& step) {
  if (step.floor.limit.empty()) return "";
  const bool computes = step.floor.limit == "compute";
  return three_digits(static_cast<double>(computes ? step.flops : step.bytes) / step.ns) +
         (computes ? " GFLOP/s" : " GB/s");
}

std::string place_of(const HotSpot& spot) {
  const std::string file = printable(std::filesystem::path(spot.file).filename().string());
  return spot.line > 0 ? fmt::format("{}:{}", file, spot.line) : file;
}

std::string spots_table(std::string_view title, const std::vector<HotSpot>& spots,
                        const Palette& palette) {
  constexpr int widest = 68;
  if (spots.empty()) return "";
  std::vector<Row> rows;
  rows.reserve(spots.size());
  for (const HotSpot& spot : spots) {
    rows.push_back(
        {{spot.share > 0 ? format_share(spot.share) : ""},
         {place_of(spot), Ink::faint},
         {spot.offset != 0 ? fmt::format("{:x}", spot.offset) : "", Ink::faint},
         {clip(printable(spot.text), widest), spot.share >= 0.1 ? Ink::bold : Ink::plain}});
  }
  return "\n" +
         render_table(
             {{"share", Align::right}, {"where"}, {"offset", Align::right}, {std::string(title)}},
             rows, palette);
}

}  // namespace

std::string render_steps(const StepProfile& profile, const Palette& palette) {
  constexpr std::size_t most_rows = 30;
  constexpr int widest_label = 60;
  const double whole = std::max({profile.whole_ns, profile.steps_ns(), 1.0});
  std::vector<Row> rows;
  const auto add_rest = [&](const std::string& name, double ns) {
    rows.push_back({{name, Ink::faint}, {}, {format_time(ns)}, {format_share(ns / whole)}});
  };
  double rest_ns = 0;
  double spare_ns = 0;
  for (std::size_t i = 0; i < profile.groups.size(); ++i) {
    const ProfiledStep& step = profile.groups[i];
    spare_ns += step.spare_ns();
    rest_ns += i < most_rows ? 0 : step.ns;
    if (i >= most_rows) continue;
    const std::optional<double> fraction = step.roofline_fraction();
    rows.push_back({{printable(step.name)},
                    {step.runs > 1 ? std::to_string(step.runs) : ""},
                    {format_time(step.ns)},
                    {format_share(step.ns / whole)},
                    {rate_of(step)},
                    {step.floor.limit},
                    {fraction ? format_share(*fraction) : ""},
                    {format_time(step.spare_ns())}});
    const std::string by = step.kernel.empty() ? "stayed with PyTorch" : step.kernel;
    rows.push_back({{fmt::format("  {}: {}", by, clip(printable(step.label), widest_label)),
                     step.kernel.empty() ? Ink::doubtful : Ink::faint, true}});
  }
  if (profile.groups.size() > most_rows) {
    add_rest(counted(std::ssize(profile.groups) - int64_t{most_rows}, "other step"), rest_ns);
  }
  add_rest("between the steps", whole - profile.steps_ns());
  return render_table({{.heading = "step", .yields = true},
                       {"runs", Align::right},
                       {"time", Align::right},
                       {"share", Align::right},
                       {"rate", Align::right},
                       {"limit"},
                       {"roof", Align::right},
                       {"to save", Align::right}},
                      rows, palette) +
         wrap(fmt::format("A call takes {}, the median of {}. Its {} add up to {}, of which {} is "
                          "above the roofline.",
                          format_time(profile.whole_ns), profile.calls,
                          counted(std::ssize(profile.steps), "step"),
                          format_time(profile.steps_ns()), format_time(spare_ns)));
}

std::string render_hot_spots(const KernelProfile& profile, const Palette& palette) {
  std::string text = fmt::format("A call takes {}.", format_time(profile.call_ns));
  if (profile.samples > 0) {
    text += fmt::format(" perf took {} of {}.", counted(profile.samples, "sample"), profile.event);
  }
  text = wrap(text) + (profile.note.empty() ? "" : palette(Ink::doubtful, wrap(profile.note))) +
         spots_table("function", profile.functions, palette) +
         spots_table("line", profile.lines, palette) +
         spots_table("instruction", profile.instructions, palette);
  if (!profile.remarks.empty()) text += "\nLoops that the compiler did not vectorise:\n";
  for (const HotSpot& remark : profile.remarks) {
    text += wrap(place_of(remark) + ": " + remark.text, 2, 2);
  }
  return text;
}

}  // namespace kingpost::cli
