// `kingpost records validate`, `import` and `export`.
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "history/kernelindex/export.h"
#include "history/kernelindex/export_folder.h"
#include "history/kernelindex/import.h"
#include "history/published.h"
#include "history/results_file.h"
#include "suites/document.h"

namespace kingpost::cli {
namespace {

using kernelindex::Collection;
using kernelindex::DigestState;

constexpr std::string_view records_examples = R"(Examples:
  kingpost records validate record.json
  kingpost records import submission.yaml
  kingpost records export results.json --output records/
)";

struct ValidateOptions {
  std::vector<std::string> files;
};

struct ImportOptions {
  std::vector<std::string> files;
  HistoryOptions history;
};

struct ExportOptions {
  std::vector<std::string> files;
  std::string folder;
};

/// Lines that start with a word of verdict, and a count of each word.
class VerdictList {
 public:
  void add(const std::string& word, Ink ink, const std::string& rest) {
    if (counts_[word]++ == 0) words_.push_back(word);
    text_ += fmt::format("{}  {}\n", palette_(ink, fmt::format("{:<10}", word)), printable(rest));
  }

  void explain(const std::string& line) { text_ += fmt::format("{:12}{}\n", "", printable(line)); }

  void print(const std::string& subject) {
    std::vector<std::string> counts;
    for (const std::string& word : words_) {
      counts.push_back(fmt::format("{} {}", counts_[word], word));
    }
    show(stdout, fmt::format("{}{}{}: {}\n", text_, text_.empty() ? "" : "\n", subject,
                             counts.empty() ? "valid, and there is no digest to check"
                                            : join(counts, ", ")));
  }

 private:
  Palette palette_ = palette_for(stdout);
  std::string text_;
  std::vector<std::string> words_;
  std::map<std::string, int> counts_;
};

Collection read_collection(const std::vector<std::string>& files) {
  Collection collection(files);
  for (const std::string& warning : collection.warnings()) show_warning(warning);
  return collection;
}

int validate_records(const ValidateOptions& options) {
  const Collection collection = read_collection(options.files);
  const auto& entries = collection.entries();
  std::vector<std::string> faults = collection.faults();
  for (const auto& entry : entries) {
    for (const std::string& fault : entry.faults) faults.push_back(entry.place + ": " + fault);
  }
  VerdictList list;
  for (const std::string& fault : faults) list.add("invalid", Ink::bad, fault);

  bool sound = faults.empty();
  std::set<std::pair<std::string, DigestState>> listed;
  for (const auto& check : collection.check_digests()) {
    if (!listed.emplace(check.stated, check.state).second) continue;
    const std::string line = fmt::format("{}  {}", check.stated, check.kind);
    if (!check.target) {
      list.add("unchecked", Ink::doubtful, line + ", which is absent");
    } else if (check.state == DigestState::verified) {
      list.add("verified", Ink::good, line);
    } else {
      sound = false;
      list.add("mismatched", Ink::bad, line);
      list.explain(fmt::format("{}  is the digest of {}", entries[*check.target].digest,
                               entries[*check.target].place));
    }
  }
  list.print(counted(std::ssize(entries), "document"));
  return sound ? exit_ok : exit_failed;
}

/// Empty unless it is one of KernelBench's timing files. Any other fault is the collection's to
/// name.
std::vector<ProblemTime> times_in(const std::string& path) {
  FoundDocuments found;
  try {
    if (!std::filesystem::is_regular_file(path)) return {};
    found = find_documents(decode_text(read_bytes(path)), is_kernelbench_times);
  } catch (const Error&) {
    return {};
  }
  if (found.documents.empty()) return {};
  try {
    return read_kernelbench_times(found.documents.front().root, path);
  } catch (const Error& error) {
    reject("{}: {}", path, error.what());
  }
}

void import_time(const ProblemTime& time, History& history, VerdictList& list) {
  if (!time.time) return list.add("skipped", Ink::doubtful, time.problem + ": it has no time");
  bool is_new = false;
  for (const PublishedRun& run : runs_of(time)) is_new = history.add_published(run) || is_new;
  list.add(is_new ? "imported" : "known", Ink::good,
           time.time->implementation + ": " + time.problem);
}

int import_records(const ImportOptions& options) {
  std::vector<ProblemTime> times;
  std::vector<std::string> documents;
  for (const std::string& path : options.files) {
    const std::vector<ProblemTime> own = times_in(path);
    times.insert(times.end(), own.begin(), own.end());
    if (own.empty()) documents.push_back(path);
  }
  std::vector<kernelindex::Candidate> runs;
  if (!documents.empty()) {
    const Collection collection = read_collection(documents);
    for (const std::string& fault : collection.faults()) show_warning(fault);
    runs = kernelindex::match_runs(collection);
    if (runs.empty()) reject("there is no BenchmarkRun in {}", join(documents, ", "));
  }

  History history(options.history.path(), History::Open::or_create);
  VerdictList list;
  for (const ProblemTime& time : times) import_time(time, history, list);
  bool sound = true;
  for (const auto& run : runs) {
    const std::string line = run.name + ": " + run.note;
    if (run.match) {
      list.add(history.add_published(*run.match) ? "imported" : "known", Ink::good, line);
    } else {
      list.add(run.damaged ? "refused" : "skipped", run.damaged ? Ink::bad : Ink::doubtful, line);
    }
    sound = sound && !run.damaged;
  }
  list.print(counted(std::ssize(runs) + std::ssize(times), "run"));
  return sound ? exit_ok : exit_failed;
}

int export_records(const ExportOptions& options) {
  const std::filesystem::path folder = options.folder;
  if (folder.empty()) reject("records export needs --output DIR");
  if (options.files.size() > 1) {
    reject("records export takes one results file; 'kingpost merge' joins several");
  }
  const std::string& source = options.files.front();
  const Run run = read_results(source);
  if (!run.header.complete) show_warning(source + " is from a run that did not finish");
  const kernelindex::Export exported = kernelindex::export_run(run);
  for (const std::string& reason : exported.left_out) show_warning("left out " + reason);
  if (exported.runs == 0) reject("{} has no result to export", source);

  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) reject("cannot make the folder {}: {}", folder.string(), error.message());
  for (const std::string& file : kernelindex::write_export(exported, folder)) {
    show_warning(file + " has been edited, so it is left as it is");
  }
  show(stdout, fmt::format("Wrote {} to {}: {} and submission.yaml\n",
                           counted(exported.runs, "run"), printable(folder.string()),
                           counted(std::ssize(exported.files) - 1, "document")));
  return exit_ok;
}

}  // namespace

void add_records_commands(Flags& program) {
  Flags records = program.command("records", "Validate, import and export KernelIndex documents");
  records.footer(records_examples);  // The three commands inherit it.
  const std::string documents = "JSON or YAML, or a folder of such files";

  Flags validate = records.command("validate", "Check the structure, and recompute the digests");
  validate.positionals("FILE", documents, validate.runs(validate_records).files);

  Flags take = records.command("import", "Put published runs in the history, beside their cases");
  ImportOptions& importing = take.runs(import_records);
  take.positionals("FILE", documents + ", or KernelBench's times", importing.files);
  take.text("--history", "FILE", "The history of runs (default: .kingpost/history.db)",
            importing.history.file);

  Flags give = records.command("export", "Write a run's documents and its submission.yaml");
  ExportOptions& exporting = give.runs(export_records);
  give.positionals("RESULTS", "A file from --json", exporting.files);
  give.text("--output", "DIR", "The folder to write to", exporting.folder);
}

}  // namespace kingpost::cli
