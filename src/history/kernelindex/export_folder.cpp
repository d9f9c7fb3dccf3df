#include "history/kernelindex/export_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/files.h"
#include "history/kernelindex/digest.h"
#include "history/output_file.h"
#include "history/results_file.h"

namespace kingpost::kernelindex {
namespace {

/// The last line of a submission, by which one that nobody has edited is known.
std::string seal_of(std::string_view submission) {
  return fmt::format("# Exported by kingpost, with the SHA-256 digest {}\n",
                     content_digest(submission));
}

bool is_sealed(const std::filesystem::path& path) {
  const std::string text = read_user_file(path, "submission");
  const std::size_t length = text.size() - std::min(text.size(), seal_of("").size());
  return text.substr(length) == seal_of(std::string_view(text).substr(0, length));
}

OutputKind exported_document_kind() {
  return {"a KernelIndex document", [](const std::filesystem::path& path) {
            return text_at(outline_of(path), "/apiVersion") == api_version;
          }};
}

}  // namespace

std::vector<std::string> write_export(const Export& exported, const std::filesystem::path& folder) {
  // This one stays reserved throughout, and so keeps other exports out of the folder.
  OutputFile submission(folder / submission_file,
                        {"a submission just as kingpost exported it", is_sealed});
  std::vector<std::string> wanted;
  std::vector<std::string> kept;
  for (const auto& [name, text] : exported.files) {
    if (name == submission_file) continue;
    std::error_code error;
    if (file_size(folder / name, error) == 0 || !exists(folder / name, error)) {
      wanted.push_back(name);
      continue;
    }
    // A name stands for one document, so any difference is someone's edit.
    const OutputFile document(folder / name, exported_document_kind());
    if (read_user_file(folder / name, "document") != text) kept.push_back(document.name());
  }
  for (const std::string& name : wanted) {
    OutputFile(folder / name, exported_document_kind()).write(exported.files.at(name));
  }
  const std::string& whole = exported.files.at(submission_file);
  submission.write(whole + seal_of(whole));
  return kept;
}

}  // namespace kingpost::kernelindex
