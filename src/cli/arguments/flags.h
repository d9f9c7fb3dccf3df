// Declaring commands and their flags, and parsing a command line by them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace kingpost::cli {

/// Declares the flags of one command, under headings. Targets are set while parsing.
class Flags {
 public:
  using Take = std::function<void(const std::string& flag, const std::string& value)>;

  explicit Flags(CLI::App& command) : command_(&command) {}

  /// Adds one of the words of which exactly one must come next.
  Flags command(const std::string& name, const std::string& summary);
  /// The same, but `--help` does not list it.
  Flags hidden_command(const std::string& name, const std::string& summary);

  void heading(std::string text) { heading_ = std::move(text); }
  void toggle(const std::string& name, const std::string& help, bool& target);
  /// Each use of the flag takes exactly one value, so a SUITE may follow it.
  void value(const std::string& name, const std::string& type, const std::string& help,
             const Take& take);
  void text(const std::string& name, const std::string& type, const std::string& help,
            std::string& target);
  void texts(const std::string& name, const std::string& type, const std::string& help,
             std::vector<std::string>& target);
  void positionals(const std::string& name, const std::string& help,
                   std::vector<std::string>& target);
  void argument(const std::string& name, const std::string& help, std::string& target,
                bool required);

 private:
  CLI::App* command_;
  std::string heading_ = "Options";
};

class FlagParser {
 public:
  FlagParser();
  ~FlagParser();

  Flags flags() { return Flags(*app_); }

  /// Returns the command and any word after it, such as `records` and `import`, or nothing once it
  /// has answered `--help` or `--version`. Throws Error for bad usage.
  std::vector<std::string> parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace kingpost::cli
