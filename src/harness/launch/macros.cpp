#include "harness/launch/macros.h"

#include <cctype>

#include "base/error.h"
#include "harness/files.h"
#include "harness/launch/compiler.h"

namespace kingpost {
namespace {

bool is_identifier(const std::string& name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, fits);
}

}  // namespace

LaunchOptions KernelMacros::options_with(const KnobValues& macros) const {
  LaunchOptions options = options_;
  for (const auto& [name, value] : macros) {
    if (is_identifier(name)) options.kernel_flags += fmt::format(" -U{0} -D{0}={1}", name, value);
  }
  return options;
}

KnobValues KernelMacros::among(const KnobValues& values) {
  const auto is_known = [&](const auto& each) { return is_macro_.contains(each.first); };
  if (!std::ranges::all_of(values, is_known)) {
    const std::string text = read_user_file(source_, "kernel") +
                             preprocessed_kernel(source_, options_with(values)).value_or("");
    for (const auto& [name, value] : values) {
      is_macro_.emplace(name, is_identifier(name) && text.find('"' + name + '"') == text.npos);
    }
  }
  KnobValues macros = values;
  std::erase_if(macros, [&](const auto& each) { return !is_macro_[each.first]; });
  return macros;
}

WorkerCommand KernelMacros::compile(const KnobValues& macros) const {
  return kernel_command(source_, options_with(macros));
}

void KernelMacros::require_read(const std::map<std::string, std::vector<int64_t>>& sweeps) {
  // It may then look through all of them.
  if (read_user_file(source_, "kernel").find("parameters[") != std::string::npos) return;
  KnobValues first;
  for (const auto& [name, values] : sweeps) first[name] = values.at(0);
  const KnobValues macros = among(first);
  const std::optional<std::string> usual = preprocessed_kernel(source_, options_with(macros));
  for (const auto& macro : macros) {
    const std::string& name = macro.first;
    std::vector<int64_t> others = sweeps.at(name);
    others.front() = others.front() == 0 ? 1 : 0;
    const auto changes_it = [&](int64_t value) {
      KnobValues changed = macros;
      changed[name] = value;
      return preprocessed_kernel(source_, options_with(changed)) != usual;
    };
    if (!usual || std::ranges::any_of(others, changes_it)) continue;
    reject(
        "--sweep {0}: {1} never reads it. Use kingpost_number(call, \"{0}\", 1), or a macro {0} "
        "whose own #define is inside #ifndef",
        name, source_.string());
  }
}

}  // namespace kingpost
