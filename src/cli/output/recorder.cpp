#include "cli/output/recorder.h"

#include <csignal>
#include <random>
#include <utility>

#include "base/error.h"
#include "cli/output/git.h"
#include "cli/output/json_kinds.h"
#include "cli/output/kernel_paths.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "history/resume.h"

namespace kingpost::cli {
namespace {

/// The same command on the same cases, from the same folder. Other flags are left out, so that a
/// change in them is refused by name rather than taken for another run.
std::string run_key(const RunOptions& options) {
  std::error_code error;
  const CaseOptions& cases = options.cases;
  const LlamaOptions& llama = cases.load.llama;
  return fmt::format(
      "{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}/{}{}",
      std::filesystem::current_path(error).string(), options.command(), join(cases.suites, "\t"),
      cases.load.op, join(cases.load.settings, "\t"), join(cases.filters, "\t"), cases.preset,
      join(cases.tags, "\t"), join(cases.machines, "\t"), cases.max_gflop.value_or(-1), llama.model,
      llama.weights, llama.cache, cases.shard_index, cases.shard_count, cases.fit ? "\nfit" : "");
}

bool has_content(const std::string& name) {
  return std::filesystem::exists(name) && !std::filesystem::is_empty(name);
}

/// A file that is to be resumed is refused in its reader's words, which say more.
OutputKind kind_for(const RunOptions& options) {
  OutputKind kind = results_kind();
  if (!options.resume) return kind;
  return {kind.name, [matches = kind.matches](const std::filesystem::path& path) {
            if (matches(path)) return true;
            read_results(path);
            return false;
          }};
}

}  // namespace

void describe_origin(RunHeader& header) {
  const Settings& settings = header.settings;
  std::random_device random;
  header.run_id = fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
  std::vector<std::string> files = settings.kernels;
  files.push_back(settings.baseline);
  files.insert(files.end(), settings.against.begin(), settings.against.end());
  for (const std::string& file : files) {
    Revision revision = file_revision(file);
    if (!revision.commit.empty()) header.file_revisions[file] = std::move(revision);
  }
  const auto first = header.file_revisions.find(settings.kernels.empty() ? "" : files.front());
  header.revision = first != header.file_revisions.end() ? first->second : folder_revision(".");
  header.kernel_paths = paths_of_namesakes(settings);
}

Recorder::Recorder(const RunOptions& options) : options_(options), history_(options.history) {
  // A limit on the size of files then fails a write, as a full disk does, and not the process.
  std::signal(SIGXFSZ, SIG_IGN);
  if (!options.json.empty()) {
    json_ = std::make_unique<ResultsWriter>(options.json, kind_for(options));
  }
  if (checkpoint() == nullptr) open_unfinished();
  if (options.resume && checkpoint() == nullptr) {
    reject("--resume needs --json FILE here, since the state folder cannot be written");
  }
}

ResultsWriter* Recorder::checkpoint() const {
  return json_ && !json_->file().is_stream() ? json_.get() : unfinished_.get();
}

void Recorder::open_unfinished() {
  const auto path = unfinished_run_path(run_key(options_));
  if (!path) return;
  try {
    std::filesystem::create_directories(path->parent_path());
    unfinished_ = std::make_unique<ResultsWriter>(path->string(), OutputKind());
  } catch (const OutputInUse&) {
    if (options_.resume) reject("cannot resume: another kingpost is running this command here");
    show_warning(
        "another kingpost is running this command here, so this run can be resumed only if it has "
        "a --json FILE of its own");
  } catch (const std::runtime_error&) {
    return;  // A home folder that is missing or read-only is no reason not to run.
  }
}

std::optional<std::string> Recorder::saved_in() const {
  const ResultsWriter* saved = checkpoint();
  if (saved == nullptr || !(resumed_ || saved->has_written())) return std::nullopt;
  return saved->file().name();
}

std::vector<CaseRecord> Recorder::resume(RunHeader& header) {
  const std::string& name = checkpoint()->file().name();
  if (!has_content(name)) {
    show_warning(unfinished_
                     ? "this command has no unfinished run here, so it starts afresh (if "
                       "that run had --json FILE, give the same file)"
                     : fmt::format("{} has no results yet, so the run starts afresh", name));
    return {};
  }
  Run saved = read_results(name);
  const std::vector<std::string> obstacles = resume_obstacles(saved.header, header);
  if (!obstacles.empty()) {
    reject("cannot resume from {}:\n{}\nUndo that, or start again without --resume.", name,
           join(obstacles, "\n"));
  }
  header.started = saved.header.started;
  header.ceilings = saved.header.ceilings;
  if (!saved.header.run_id.empty()) {
    header.run_id = saved.header.run_id;
    header.revision = saved.header.revision;
    header.file_revisions = saved.header.file_revisions;
    header.kernel_paths = saved.header.kernel_paths;
  }
  for (const CaseRecord& record : saved.cases) text_.put(record);
  // The history lacks these if it could not be written then.
  history_.add(header, saved.cases);
  resumed_ = true;
  return std::move(saved.cases);
}

void Recorder::add(const RunHeader& header, const CaseRecord& record) {
  text_.put(record);
  history_.add(header, {&record, 1});
  if (checkpoint() == nullptr) return;
  try {
    checkpoint()->save_case(header, text_, record);
  } catch (const Error& error) {
    if (!std::exchange(warned_, true)) show_warning(error.what());
  }
}

void Recorder::save_json(const RunHeader& header) {
  try {
    json_->save_all(header, text_);
  } catch (const Error& error) {
    // A name of its own, since no other run may replace the only copy.
    const auto spare = unfinished_run_path(header.run_id);
    if (!spare || make_folder_for(*spare)) throw;
    try {
      ResultsWriter(spare->string(), {}).save_all(header, text_);
    } catch (const Error&) {
      fail(error.kind(), "{}", error.what());
    }
    fail(error.kind(), "{}. The results are in {}", error.what(), spare->string());
  }
}

void Recorder::finish(const RunHeader& header) {
  std::string lacking = history_.finish(header);
  // Someone who forgot --resume and pressed Ctrl-C at once still has the earlier results.
  const bool keeps_earlier = json_ && !json_->file().is_stream() && text_.size() == 0 &&
                             !header.complete && has_content(options_.json);
  if (json_ && !keeps_earlier) save_json(header);
  if (!lacking.empty()) {
    if (const auto file = saved_in()) {
      lacking +=
          fmt::format(". The results are in {}; the same command with --resume adds them", *file);
    }
    if (!options_.history.file.empty()) fail(ErrorKind::runtime, "{}", lacking);
    show_warning(lacking);
  } else if (unfinished_ && header.complete) {
    std::error_code error;
    std::filesystem::remove(unfinished_->file().name(), error);
    Journal(unfinished_->file().name()).remove();
  }
}

}  // namespace kingpost::cli
