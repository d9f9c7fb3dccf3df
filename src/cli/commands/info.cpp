// `kingpost info`.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "cli/arguments/shared_flags.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/formats/wording.h"
#include "cli/output/json_kinds.h"
#include "cli/output/json_output.h"
#include "cli/output/path_clashes.h"
#include "cli/report/devices.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "cli/terminal/units.h"
#include "harness/launch/commands.h"
#include "harness/process/process.h"
#include "runtime/backend.h"

namespace kingpost::cli {
namespace {

constexpr std::string_view info_examples = R"(Examples:
  kingpost info
  kingpost info --threads 1 --isa avx2 --json machine.json
)";

struct InfoOptions {
  ContextOptions context;
  std::string json;
};

struct PeerState {
  std::string name;
  bool found = false;
};

std::vector<PeerState> look_for_peers(int threads) {
  std::vector<PeerState> peers;
  for (const std::string& name : peer_names()) {
    try {
      peer_command(name, {.executable = own_executable(), .threads = threads});
      peers.push_back({name, true});
    } catch (const Error&) {
      peers.push_back({name, false});
    }
  }
  return peers;
}

/// "f32_flops" is shown as "f32 ... GFLOP/s", and "read_bytes" as "read ... GB/s".
std::string ceiling_line(std::string name, double per_second) {
  const char* unit = name.ends_with("_flops") ? "GFLOP/s"
                     : name.ends_with("_ops") ? "GOP/s"
                                              : "GB/s";
  name.erase(name.rfind('_'));
  std::replace(name.begin(), name.end(), '_', ' ');
  return fmt::format("{:<14}{:>5} {}", name, three_digits(per_second / 1e9), unit);
}

std::string info_text(const Environment& machine, const std::vector<BackendSurvey>& backends,
                      const std::map<std::string, double>& ceilings,
                      const std::vector<PeerState>& peers, const Palette& palette) {
  std::string text;
  const auto add = [&](std::string_view label, const std::string& value) {
    text += palette(Ink::bold, fmt::format("{:<17}", label)) + printable(value) + "\n";
  };
  add("kingpost", machine.version);
  add("System", machine.os);
  add("Processor", machine.cpu);
  if (machine.backend == "cpu") {
    add("Instruction set",
        fmt::format("{} (available: {})", machine.isa, join(available_isas(), ", ")));
    add("Threads", fmt::format("{} ({} usable)", machine.threads, usable_threads()));
  }
  add("Caches", fmt::format("L1 {}, L2 {}, L3 {}", format_bytes(machine.caches.l1),
                            format_bytes(machine.caches.l2), format_bytes(machine.caches.l3)));
  add("Memory", format_bytes(available_memory()) + " available");
  std::string_view label = "Back ends";
  for (const BackendSurvey& backend : backends) {
    std::string_view name = backend.name;
    for (const std::string& line : survey_lines(backend)) {
      add(std::exchange(label, ""), fmt::format("{:<8}{}", std::exchange(name, ""), line));
    }
  }
  label = "Ceilings";
  if (machine.backend != "cpu") add(std::exchange(label, ""), "of " + device_words(machine));
  for (const auto& [name, rate] : ceilings) add(std::exchange(label, ""), ceiling_line(name, rate));
  label = "Peers";
  for (const PeerState& peer : peers) {
    add(std::exchange(label, ""),
        fmt::format("{:<14}{}", peer.name,
                    peer.found ? "found" : "missing; 'make peers' installs it"));
  }
  return text;
}

int info_command(const InfoOptions& options) {
  reject_clashing_paths({json_path(options.json)});
  JsonOutput output(options.json, description_kind());
  const Environment machine = describe_environment(options.context);
  const std::vector<PeerState> peers = look_for_peers(machine.threads);
  const std::vector<BackendSurvey> backends = survey_backends();
  Session session({.context = options.context, .timed = false});
  session.measure_ceilings();
  const std::map<std::string, double> ceilings = session.ceilings();

  Json fields = {{"isas", available_isas()},
                 {"usable_threads", usable_threads()},
                 {"available_memory_bytes", available_memory()},
                 {"backends", backend_names()},
                 {"ceilings", ceilings}};
  for (const PeerState& peer : peers) fields["peers"][peer.name] = {{"found", peer.found}};
  for (const BackendSurvey& backend : backends) {
    fields["backend_details"][backend.name] = survey_to_json(backend);
  }
  output.write(machine, fields);
  show(output.tables(),
       info_text(machine, backends, ceilings, peers, palette_for(output.tables())));
  return exit_ok;
}

}  // namespace

void add_info_command(Flags& program) {
  Flags flags = program.command(
      "info", "Show the processor, the devices, measured ceilings and the peers found");
  InfoOptions& options = flags.runs(info_command);
  add_machine_flags(flags, options.context);
  add_json_flag(flags, options.json);
  flags.footer(info_examples);
}

}  // namespace kingpost::cli
