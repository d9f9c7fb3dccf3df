// The KernelIndex documents in some files, and whether their digests hold.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "suites/workload.h"

namespace kingpost::kernelindex {

struct Entry {
  std::shared_ptr<const Json> document;
  std::string kind;
  std::string digest;  ///< As recomputed.
  std::string place;   ///< The file, and where in it.
  std::vector<std::string> faults{};
  /// The digest that is stated beside it, if any.
  std::string claim{};
  /// Documents of one submission share a scope, and all others have scope 0.
  int scope = 0;
  /// For a run, the entries that its record holds beside it.
  std::vector<std::size_t> companions{};
};

enum class DigestState { verified, mismatched, unchecked };

struct DigestCheck {
  DigestState state = DigestState::unchecked;
  std::string kind;  ///< Of the document that the digest names.
  std::string stated;
  std::size_t stated_by = 0;            ///< An entry.
  std::optional<std::size_t> target{};  ///< The entry that it was compared with.
};

class Collection {
 public:
  /// Reads files, and the .json, .jsonl and .yaml files in folders. Each holds documents, records,
  /// submissions or `{digest, manifest}` pairs, clean or as pasted. Throws Error if one cannot be
  /// parsed or holds none of those.
  explicit Collection(const std::vector<std::string>& paths);

  const std::vector<Entry>& entries() const { return entries_; }
  /// In the records and submissions around the documents.
  const std::vector<std::string>& faults() const { return faults_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Every digest that a document states, or that is stated beside one.
  std::vector<DigestCheck> check_digests() const;

 private:
  void read_file(const std::string& path);
  void add_value(const Json& value, const std::string& place, int scope);
  void add_record(const Json& record, const std::string& place, int scope);
  void add_submission(const Json& submission, const std::string& place);
  void add_document(const Json& document, const std::string& place, int scope,
                    std::string_view kind = "");

  std::vector<Entry> entries_;
  std::vector<std::string> faults_;
  std::vector<std::string> warnings_;
  int submissions_ = 0;
  std::size_t document_faults_ = 0;
};

}  // namespace kingpost::kernelindex
