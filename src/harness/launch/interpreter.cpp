#include "harness/launch/interpreter.h"

#include <cstdlib>

#include "base/error.h"
#include "harness/failure.h"
#include "harness/files.h"

namespace kingpost {
namespace {

constexpr Limits python_probe_limits{.seconds = 60};

std::vector<std::string> python_candidates(const std::filesystem::path& executable) {
  std::vector<std::string> candidates;
  if (const char* chosen = std::getenv("KINGPOST_PYTHON"); chosen != nullptr && *chosen != '\0') {
    if (std::string_view(chosen).find('/') != std::string_view::npos && access(chosen, X_OK) != 0) {
      reject("KINGPOST_PYTHON is {}, which is not a program", chosen);
    }
    candidates.emplace_back(chosen);
  }
  // The binary is in build/, or in a preset's folder under that.
  const std::filesystem::path above = executable.parent_path().parent_path();
  for (const std::filesystem::path& checkout : {above, above.parent_path()}) {
    const std::filesystem::path python = checkout / ".peers/bin/python";
    if (access(python.c_str(), X_OK) == 0) candidates.push_back(python);
  }
  candidates.insert(candidates.end(), {"python3", "/usr/bin/python3"});
  return candidates;
}

std::optional<std::string> first_python_passing(const std::string& executable,
                                                const std::vector<std::string>& probe) {
  for (const std::string& python : python_candidates(executable)) {
    try {
      Process process(python_command(python, probe), executable);
      if (process.wait(python_probe_limits) == 0) return python;
    } catch (const Failure&) {
      continue;  // One that cannot start, or hangs, is passed over like one that is too old.
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_python(const std::string& executable,
                                       const std::vector<std::string>& modules) {
  std::vector<std::string> probe{"has"};
  probe.insert(probe.end(), modules.begin(), modules.end());
  return first_python_passing(executable, probe);
}

std::string find_python_for(const std::string& executable, const std::string& file) {
  std::optional<std::string> python = first_python_passing(executable, {"suits", file});
  if (!python) python = find_python(executable, {"numpy"});
  if (!python) {
    reject(
        "{} needs Python 3.11 or later with NumPy, and none was found. Install it (on Debian: "
        "sudo apt-get install python3-numpy), or name an interpreter in KINGPOST_PYTHON",
        file);
  }
  return *python;
}

std::string find_python_for_models(const std::string& executable) {
  std::optional<std::string> python = find_python(executable, {"numpy", "torch", "kingpost"});
  if (!python) python = find_python(executable, {"numpy", "torch"});
  if (!python) {
    reject(
        "a KernelBench problem needs PyTorch, which is not installed. Run `make peers` in a "
        "checkout, or `pip install torch`, or name a Python that has it in KINGPOST_PYTHON");
  }
  return *python;
}

Command python_command(const std::string& python, const std::vector<std::string>& arguments) {
  const char* program =
      "import sys; sys.path.insert(0, sys.argv.pop(1)); "
      "__import__('kingpost_worker.main').main.main()";
  // -P keeps the current folder out of the module path, and -u shows what a crash last printed.
  Command command{.argv = {python, "-P", "-u", "-c", program, unpack(embedded_worker_files())}};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  command.environment["KINGPOST_CACHE"] = cache_folder();
  // A checkout builds the kingpost package here.
  command.environment["KINGPOST_PACKAGE_FOLDER"] =
      std::filesystem::path(own_executable()).parent_path() / "python";
  return command;
}

std::string worker_package_digest() { return unpack(embedded_worker_files()).filename(); }

}  // namespace kingpost
