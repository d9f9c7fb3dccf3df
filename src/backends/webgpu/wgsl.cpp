#include "backends/webgpu/wgsl.h"

#include <algorithm>
#include <cmath>

#include "base/embedded.h"
#include "base/error.h"

namespace kingpost {

std::span<const EmbeddedFile> embedded_shader_files();

namespace webgpu {
namespace {

std::string size_literal(std::string_view name, int64_t value) {
  if (value < 0 || value > INT32_MAX) {
    fail(ErrorKind::unsupported, "webgpu: {} is {}, but a shader's indices have 31 bits", name,
         value);
  }
  return fmt::format("{}u", value);
}

/// What lies between the first `before` and the next `after`.
std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  text.remove_prefix(text.find(before) + before.size());
  return text.substr(0, text.find(after));
}

}  // namespace

std::string real_literal(std::string_view name, double value) {
  const auto rounded = static_cast<float>(value);
  if (!std::isfinite(rounded)) {
    fail(ErrorKind::unsupported, "webgpu: {} is {}, but a shader's constants are finite f32", name,
         value);
  }
  return fmt::format("f32({:.17e})", static_cast<double>(rounded));
}

void Wgsl::include(std::string_view name, Replacements replacements) {
  const std::span<const EmbeddedFile> files = embedded_shader_files();
  const auto file = std::ranges::find(files, fmt::format("{}.wgsl", name), &EmbeddedFile::name);
  if (file == files.end()) fail(ErrorKind::runtime, "webgpu: there is no shader {}", name);
  std::string text(file->content);
  for (const auto& [word, with] : replacements) {
    for (auto at = text.find(word); at != std::string::npos;
         at = text.find(word, at + with.size())) {
      text.replace(at, word.size(), with);
    }
  }
  text_ += text;
}

void Wgsl::define(std::string_view name, int64_t value) {
  text_ += fmt::format("const {} = {};\n", name, size_literal(name, value));
  sizes_.emplace(name, value);
}

void Wgsl::define_vector(std::string_view name, std::span<const int64_t> values) {
  text_ += fmt::format("const {} = vec{}u(", name, values.size());
  for (const int64_t value : values) text_ += size_literal(name, value) + ", ";
  text_ += ");\n";
}

void Wgsl::define_signed(std::string_view name, std::int32_t value) {
  text_ += fmt::format("const {} = i32({});\n", name, value);
}

void Wgsl::define_real(std::string_view name, double value) {
  text_ += fmt::format("const {} = {};\n", name, real_literal(name, value));
}

void Wgsl::define_flag(std::string_view name, bool value) {
  text_ += fmt::format("const {} = {};\n", name, value);
}

std::string Wgsl::text() const { return unrolled(text_); }

std::string Wgsl::unrolled(std::string_view text) const {
  constexpr std::string_view mark = "{  // unroll\n";
  std::string result;
  for (auto at = text.find(mark); at != std::string_view::npos; at = text.find(mark)) {
    const std::size_t start = text.rfind('\n', at) + 1;
    const std::string_view head = text.substr(start, at - start);
    const std::string limit(between(head, "< ", ";"));
    const int64_t count = sizes_.contains(limit) ? sizes_.at(limit) : std::stoll(limit);
    // The loop ends at the next brace with its own indentation.
    const std::string end = fmt::format("\n{}}}\n", head.substr(0, head.find("for")));
    const std::size_t first = at + mark.size();
    const std::size_t last = text.find(end, first) + 1;
    const std::string body = unrolled(text.substr(first, last - first));

    result += text.substr(0, start);
    for (int64_t i = 0; i < count; ++i) {
      result += fmt::format("{{ const {} = {}u;\n{}}}\n", between(head, "var ", " "), i, body);
    }
    text.remove_prefix(last - 1 + end.size());
  }
  return result += text;
}

}  // namespace webgpu
}  // namespace kingpost
