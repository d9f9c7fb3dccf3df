// `kingpost evaluate`, the process behind Python's `Evaluator`. Each line of standard input is
// {"kernel", "kernel_flags"}, and gets a line of {"document", "tables", "passed"} or of {"error"}.
#include <poll.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/arguments/selection.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/report/report.h"
#include "cli/report/reproduce.h"
#include "cli/report/verdicts.h"
#include "history/results_file.h"
#include "history/schema.h"

namespace kingpost::cli {
namespace {

std::optional<Json> next_candidate() {
  constexpr int period_ms = 100;
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, period_ms) <= 0;) {
    throw_if_interrupted();
  }
  std::string line;
  return std::getline(std::cin, line) ? std::optional(Json::parse(line)) : std::nullopt;
}

Json evaluate(const RunOptions& options, const Selection& selection, Session& session, Run run) {
  session.take_kernel(options.settings.kernels.front(), options.settings.kernel_flags,
                      any_case_has(selection, &KindTraits::restarts_user_kernels));
  run.header.settings = options.settings;
  run.header.settings.cold = session.is_cold();
  run.header.identities = session.identities();
  run.header.started = utc_now();
  const Reproduce reproduce = reproducer(options, selection);
  ResultsText document;
  for (const SelectedSuite& suite : selection.suites) {
    for (const Case& each : suite.cases) {
      if (each.problem) reject("{}: {}", each.name, each.problem->message);
      CaseRecord& record = run.cases.emplace_back(describe_case(each));
      record.outcome = session.run(each);
      note_reproduction(record.outcome, reproduce);
      document.put(record);
    }
  }
  run.header.ceilings = session.ceilings();
  return {{"document", document.render(run.header)},
          {"tables", render_report(run, reproduce, {})},
          {"passed", exit_status(run) == exit_ok}};
}

}  // namespace

int serve_candidates(RunOptions options) {
  const Selection selection = load_selection(options.cases);
  const Run blank{.header = {.environment = describe_environment(options.settings.context),
                             .invalid_cases = selection.invalid_cases,
                             .complete = true}};
  catch_interrupts();
  Session session(options.settings);
  show(stdout, "{}\n");
  for (const std::string usual_flags = options.settings.kernel_flags;
       const std::optional<Json> request = next_candidate();) {
    const std::string flags = request->at("kernel_flags");
    options.settings.kernels = {request->at("kernel")};
    options.settings.kernel_flags =
        usual_flags + (usual_flags.empty() || flags.empty() ? "" : " ") + flags;
    Json reply;
    try {
      reply = within_deadline(report_interruption,
                              [&] { return evaluate(options, selection, session, blank); });
    } catch (const Error& error) {
      reply = {{"error", error.what()}};
    }
    show(stdout, compact_text(reply) + "\n");
  }
  return exit_ok;
}

}  // namespace kingpost::cli
