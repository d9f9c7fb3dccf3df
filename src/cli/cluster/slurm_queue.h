// Slurm, through sbatch, squeue and scancel.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kingpost::cli {

/// The user's jobs of one name. By that a later process finds them too, with no job id to go stale.
class SlurmJobs {
 public:
  struct Tasks {
    int waiting = 0;
    int running = 0;
    std::string reason{};  ///< Why one is waiting, in Slurm's word.
  };

  /// While a job may exist, the file `record` says on which cluster. Throws Error if one of Slurm's
  /// commands is missing.
  SlurmJobs(std::string name, std::filesystem::path record);

  /// Submits a job array, and returns "41" or "41 on far", or nothing if sbatch's answer cannot be
  /// read. Throws Error, with Slurm's words, if it is refused.
  std::optional<std::string> submit(const std::filesystem::path& script,
                                    const std::vector<int>& tasks) const;
  /// Throws Error unless the controller gives an answer that can be trusted.
  Tasks unfinished() const;
  /// Works after Ctrl-C too. False if it failed.
  bool cancel() const;
  /// For when the job is known to be over.
  void forget() const;

 private:
  /// Those where a job may be. The local one has the empty name.
  std::vector<std::string> clusters() const;
  void remember(const std::vector<std::string>& clusters) const;
  std::vector<std::string> selecting(std::vector<std::string> words,
                                     const std::string& cluster) const;

  std::string name_;
  std::filesystem::path record_;
};

}  // namespace kingpost::cli
