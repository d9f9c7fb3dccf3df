#include "backends/webgpu/user_source.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "backends/webgpu/wgsl.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

/// The same text with spaces for its comments.
std::string without_comments(std::string code) {
  int depth = 0;  // Block comments nest.
  for (std::size_t at = 0; at < code.size();) {
    const std::string_view rest = std::string_view(code).substr(at);
    std::size_t length = depth > 0 && rest[0] != '\n' ? 1 : 0;
    if (rest.starts_with("/*") || (depth > 0 && rest.starts_with("*/"))) {
      depth += rest[0] == '/' ? 1 : -1;
      length = 2;
    } else if (depth == 0 && rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    }
    code.replace(at, length, length, ' ');
    at += std::max<std::size_t>(length, 1);
  }
  return code;
}

struct Override {
  std::string name;
  /// Where its declaration starts, where its keyword is, and where its name ends.
  std::size_t start = 0;
  std::size_t keyword = 0;
  std::size_t after_name = 0;
};

struct Names {
  std::set<std::string> used;
  std::set<std::string> declared;
  std::vector<Override> overrides;
  bool enables_f16 = false;
};

Names names_in(std::string_view code) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  Names names;
  std::string before;
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (!in_name(code[at])) continue;
    const std::size_t end = std::find_if_not(code.begin() + at, code.end(), in_name) - code.begin();
    const std::string name(code.substr(at, end - at));
    names.used.insert(name);
    for (const char* keyword : {"override", "const", "alias", "struct", "fn"}) {
      if (before == keyword) names.declared.insert(name);
    }
    if (before == "override") {
      const std::size_t keyword = code.rfind(before, at - 1);
      const std::size_t attribute = code.find('@', code.find_last_of(";}", at) + 1);
      names.overrides.push_back({name, std::min(attribute, keyword), keyword, end});
    }
    names.enables_f16 |= before == "enable" && name == "f16";
    before = name;
    at = end;
  }
  return names;
}

/// A number or a flag.
std::optional<std::string> scalar_literal(std::string_view name, const Attribute& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) return real_literal(name, *real);
  return {};
}

std::string in_capitals(std::string_view name) {
  std::string text(name);
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

/// At least as long as any shape, so that one shader can index the lists of every rank.
std::string padded_list(std::string_view name, std::vector<int64_t> values, int64_t padding) {
  values.resize(std::max<std::size_t>(values.size(), Dims::max_rank), padding);
  std::string text = fmt::format("array<i32, {}>(", values.size());
  for (const int64_t value : values) {
    if (value < INT32_MIN || value > INT32_MAX) {
      fail(ErrorKind::unsupported, "webgpu: {} has {}, which is beyond i32", name, value);
    }
    text += fmt::format("{}, ", value);
  }
  return text + ")";
}

class UserSource {
 public:
  UserSource(const Device& device, const UserShader& shader)
      : device_(device), plain_(without_comments(shader.code)), names_(names_in(plain_)) {
    source_.code = shader.code + "\n";
    for (auto each = names_.overrides.rbegin(); each != names_.overrides.rend(); ++each) {
      settle(*each, shader.parameters);
    }
    // A byte-order mark is not WGSL, but some editors write one.
    if (source_.code.starts_with("\xef\xbb\xbf")) source_.code.erase(0, 3);
    source_.groups = {std::vector(shader.inputs.size(), true),
                      std::vector(shader.outputs.size(), false)};
    if (names_.enables_f16) require_f16();
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::u8, DType::boolean,
                              DType::i32, DType::i64, DType::i8}) {
      offer(in_capitals(dtype_name(dtype)), std::to_string(static_cast<int>(dtype)));
    }
    for (std::size_t i = 0; i < shader.inputs.size(); ++i) {
      offer_tensor(fmt::format("Input{}", i), shader.inputs[i].value_or(TensorType{{}, {0}}));
    }
    for (std::size_t i = 0; i < shader.outputs.size(); ++i) {
      offer_tensor(fmt::format("Output{}", i), shader.outputs[i]);
    }
    for (const auto& [name, value] : shader.parameters) offer_parameter(name, value);
    add_grid(element_count(shader.outputs.front().shape));
  }

  const PipelineSource& source() const { return source_; }

 private:
  /// True only once for a name.
  bool claim(const std::string& name) {
    return names_.used.contains(name) && names_.declared.insert(name).second;
  }

  void offer(const std::string& name, const std::string& value) {
    if (claim(name)) source_.code += fmt::format("const {} = {};\n", name, value);
  }

  void require_f16() const {
    if (device_.adapter().has(WGPUFeatureName_ShaderF16)) return;
    fail(ErrorKind::unsupported, "webgpu: {} lacks the feature shader-f16", device_.adapter().name);
  }

  void offer_tensor(const std::string& alias, const TensorType& type) {
    const std::string name = in_capitals(alias);
    offer(name + "_TYPE", std::to_string(static_cast<int>(type.dtype)));
    offer(name + "_RANK", std::to_string(type.shape.rank()));
    offer(name + "_SIZE", std::to_string(element_count(type.shape)));
    offer(name + "_SHAPE", padded_list(name, {type.shape.begin(), type.shape.end()}, 1));
    if (!claim(alias)) return;
    const bool is_native = element_size(type.dtype) == 4 || type.dtype == DType::f16;
    source_.code +=
        fmt::format("alias {} = {};\n", alias, is_native ? dtype_name(type.dtype) : "u32");
    if (type.dtype == DType::f16 && !names_.enables_f16) {
      require_f16();
      names_.enables_f16 = true;
      source_.code.insert(0, "enable f16; ");
    }
  }

  void offer_parameter(const std::string& given, const Attribute& value) {
    const std::string name = in_capitals(given);
    if (!names_.used.contains(name)) return;
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      offer(name, padded_list(name, *list, 0));
    } else if (const std::optional<std::string> literal = scalar_literal(name, value)) {
      offer(name, *literal);
    }
  }

  /// Makes an override a constant. wgpu 27 refuses some valid shaders that have one, without
  /// saying why.
  void settle(const Override& declared, const Attributes& parameters) {
    const std::size_t end = std::min(plain_.find(';', declared.after_name), plain_.size());
    const std::size_t equals = std::min(plain_.find('=', declared.after_name), end);
    std::optional<std::string> literal;
    for (const auto& [name, value] : parameters) {
      if (name != declared.name && in_capitals(name) != declared.name) continue;
      literal = scalar_literal(name, value);
      if (const auto* size = std::get_if<int64_t>(&value);
          size != nullptr && declared.name == "WORKGROUP_SIZE") {
        device_.require_limit("the threads of a workgroup", *size,
                              "maxComputeInvocationsPerWorkgroup", device_.largest_workgroup());
      }
    }
    if (!literal && equals == end) {
      reject("the override {} has no default, and the case has no such parameter", declared.name);
    }
    const auto replace = [&](std::size_t first, std::size_t last, const std::string& text) {
      const auto lines = std::count(plain_.begin() + first, plain_.begin() + last, '\n');
      source_.code.replace(first, last - first, std::string(lines, '\n') + text);
    };
    if (literal) {
      const std::size_t type = std::min(plain_.find(':', declared.after_name), equals);
      const std::string cast = type == equals ? "" : plain_.substr(type + 1, equals - type - 1);
      replace(equals, end, fmt::format(" = {}({})", cast, *literal));
    }
    replace(declared.start, declared.keyword + std::string_view("override").size(), "const");
  }

  void add_grid(int64_t outputs) {
    if (!names_.declared.contains("workgroups")) {
      if (!names_.declared.contains("WORKGROUP_SIZE")) {
        reject("the shader must declare WORKGROUP_SIZE, or define fn workgroups() -> vec3u");
      }
      source_.code += fmt::format(
          "fn workgroups() -> vec3u {{\n"
          "  return vec3u(({}u + u32(WORKGROUP_SIZE) - 1) / u32(WORKGROUP_SIZE), 1, 1);\n}}\n",
          std::max<int64_t>(outputs, 1));
    }
    source_.code += fmt::format(
        "@group(2) @binding(0) var<storage, read_write> kingpost_workgroups: vec3u;\n"
        "@compute @workgroup_size(1) fn {}() {{ kingpost_workgroups = workgroups(); }}\n",
        grid_entry_point);
  }

  const Device& device_;
  std::string plain_;
  Names names_;
  PipelineSource source_;
};

}  // namespace

PipelineSource complete_user_source(const Device& device, const UserShader& shader) {
  return UserSource(device, shader).source();
}

}  // namespace kingpost::webgpu
