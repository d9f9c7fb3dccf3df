#include "backends/webgpu/shader.h"

#include <fmt/format.h>

#include <utility>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::webgpu {
namespace {

using Term = Expression::Term;

/// How aligned fours of positions in a shape lie in memory.
struct Fours {
  Fours(Dims shape, Dims strides, int64_t first) {
    merge_axes(shape, strides);
    const bool in_one_run = shape.rank() == 1 || shape[-1] % 4 == 0;
    are_dense = in_one_run && first % 4 == 0 && has_aligned_fours(shape, strides, -1);
    are_one_element = in_one_run && strides[-1] == 0;
  }

  bool are_dense = false;
  bool are_one_element = false;
};

/// Offsets wrap, so a negative stride is a large one.
std::uint32_t wrapped_stride(int64_t stride) { return static_cast<std::uint32_t>(stride); }

}  // namespace

bool has_aligned_fours(const Dims& shape, const Dims& strides, int axis) {
  if (axis < 0) axis += shape.rank();
  for (int other = 0; other < shape.rank(); ++other) {
    if (other != axis && shape[other] > 1 && strides[other] % 4 != 0) return false;
  }
  return strides[axis] == 1;
}

Shader::Shader(const Device& device, const Task& task) : device_(device), task_(task) {
  include("parts/common");
}

void Shader::bind(std::string_view name, const Unit& unit, const Slot& whole) {
  const int64_t window = device_.binding_window(whole.bytes);
  std::string loads;
  std::string saves;
  for (int64_t first = 0; first < bound_bytes(whole.bytes); first += window) {
    const std::string array = fmt::format("{}_part{}", name, first / window);
    append(fmt::format("@group(0) @binding({}) var<storage, read_write> {}: array<{}>;\n",
                       slots_.size(), array, unit.is_atomic ? "atomic<u32>" : unit.type));
    slots_.push_back({whole.kind, whole.index, std::min(window, whole.bytes - first), first});
    const std::string place = fmt::format("{}[i - {}u]", array, first / unit.bytes);
    const std::string test = first + window < whole.bytes
                                 ? fmt::format("if i < {}u ", (first + window) / unit.bytes)
                                 : "";
    const std::string load = unit.is_atomic ? "atomicLoad(&" + place + ")" : place;
    const std::string save = unit.is_atomic ? "atomicXor(&" + place + ", x)" : place + " = x";
    loads += fmt::format("  {}{{ return {}; }}\n", test, load);
    saves += fmt::format("  {}{{ {}; return; }}\n", test, save);
  }
  append(fmt::format("fn {}_load(i: u32) -> {} {{\n{}}}\n", name, unit.type, loads));
  if (whole.kind != Slot::Kind::output) return;
  append(fmt::format("fn {}_save(i: u32, x: {}) {{\n{}}}\n", name, unit.type, saves));
}

void Shader::declare(std::string_view file, std::string_view name, DType dtype, const Slot& slot) {
  const std::string bits = std::to_string(8 * element_size(dtype));
  bind(name,
       file.ends_with("fours")  ? Unit{"Four" + bits, 4 * element_size(dtype)}
       : file.ends_with("wide") ? Unit{"vec2u", 8}
                                : Unit{"u32", 4, file == "write_packed"},
       slot);
  include(fmt::format("tensor/{}", file), {{"DTYPE", dtype_name(dtype)},
                                           {"BITS", bits},
                                           {"HELD", sort_of(dtype).type},
                                           {"TENSOR", name}});
}

void Shader::read(std::string_view name, int operand, Reach reach, float absent) {
  if (operand < 0) {
    append(fmt::format("fn {}_bits(i: u32) -> u32 {{ return 0u; }}\n", name));
    append(fmt::format("fn {0}_get4(i: vec4u) -> vec4f {{ return vec4f({1}); }}\n", name, absent));
    return;
  }
  const Operand& tensor = task_.operands[operand];
  const DType dtype = tensor.type.dtype;
  const int64_t bytes = checked_mul(tensor.span(), element_size(dtype));
  define(fmt::format("{}_span", name), tensor.span());  // Only to refuse too many.
  const std::string_view file = dtype == DType::i64     ? "read_wide"
                                : reach == Reach::fours ? "read_fours"
                                                        : "read_elements";
  declare(file, name, dtype, {Slot::Kind::operand, operand, bytes});
  if (file == "read_elements" && is_float(dtype)) {
    append(fmt::format("fn {0}_get(i: u32) -> f32 {{ return widen_{1}(vec4u({0}_bits(i))).x; }}\n",
                       name, dtype_name(dtype)));
  }
}

void Shader::read_as(std::string_view name, int operand, const Dims& shape, Reach reach) {
  const Operand& tensor = task_.operands[operand];
  const Dims strides = broadcast_strides(tensor.type.shape, tensor.strides, shape);
  const Fours fours(shape, strides, tensor.offset);
  read(name, operand, fours_if(reach == Reach::fours && fours.are_dense));
  offsets(fmt::format("{}_offsets", name), shape, strides, tensor.offset);
  append(fmt::format("fn {0}_at(i: vec4u) -> {1} {{ return {0}_get4({0}_offsets({2})); }}\n", name,
                     sort_of(tensor.type.dtype).type,
                     reach == Reach::fours && fours.are_one_element ? "i.xxxx" : "i"));
}

void Shader::write(std::string_view name, int output, Reach reach, const Sort& absent) {
  if (!task_.outputs[output]) {
    return append(fmt::format("fn {}_put4(i: vec4u, values: {}, live: vec4<bool>) {{}}\n", name,
                              absent.type));
  }
  const Output& tensor = *task_.outputs[output];
  const DType dtype = tensor.dtype;
  const Slot slot{Slot::Kind::output, output, checked_mul(tensor.span(), element_size(dtype))};
  define(fmt::format("{}_span", name), tensor.span());
  if (dtype == DType::i64) return declare("write_wide", name, dtype, slot);
  if (reach == Reach::fours) return declare("write_fours", name, dtype, slot);
  declare(element_size(dtype) == 4 ? "write_words" : "write_packed", name, dtype, slot);
  include("tensor/write_elements",
          {{"DTYPE", dtype_name(dtype)}, {"HELD", sort_of(dtype).type}, {"TENSOR", name}});
}

void Shader::write_as(std::string_view name, int output) {
  const Output& tensor = task_.outputs[output].value();
  write(name, output, fours_if(Fours(tensor.shape, tensor.strides, tensor.offset).are_dense));
  offsets(fmt::format("{}_offsets", name), tensor.shape, tensor.strides, tensor.offset);
  append(
      fmt::format("fn {0}_put_at(i: vec4u, values: {1}, live: vec4<bool>) {{ "
                  "{0}_put4({0}_offsets(i), values, live); }}\n",
                  name, sort_of(tensor.dtype).type));
}

void Shader::offsets(std::string_view name, const Dims& shape, const Dims& strides, int64_t first) {
  Dims sizes = shape;
  Dims steps = strides;
  merge_axes(sizes, steps);
  std::string sum = fmt::format("vec4u({}u)", first);
  int64_t inner = 1;
  for (int axis = element_count(shape) == 0 ? -1 : sizes.rank() - 1; axis >= 0; --axis) {
    const std::string wrap = axis == 0 ? "" : fmt::format(" % {}u", sizes[axis]);
    if (steps[axis] != 0) {
      sum += fmt::format(" + i / {}u{} * {}u", inner, wrap, wrapped_stride(steps[axis]));
    }
    inner *= sizes[axis];
  }
  define(fmt::format("{}_positions", name), element_count(shape));  // Only to refuse too many.
  append(fmt::format("fn {}(i: vec4u) -> vec4u {{ return {}; }}\n", name, sum));
}

void Shader::include_scalars() {
  if (std::exchange(has_scalars_, true)) return;
  include("scalar/real");
  include("scalar/whole");
}

std::string Shader::applied(const Expression& expression, const Term& term) {
  std::vector<std::string> arguments;
  for (const int argument : term.arguments) {
    if (argument >= 0) arguments.push_back(fmt::format("t{}", argument));
  }
  const Sort& sort = sort_of(term.dtype);
  const Sort& given = sort_of(expression.terms[term.arguments[0]].dtype);
  std::string function = fmt::format("{}_of_{}", sort.prefix, given.prefix);
  if (sort == given) {
    function = function_name(term.function, sort);
    if (functions_.insert(function).second) append(function_text(term.function, sort));
  }
  std::string value = fmt::format("{}({})", function, fmt::join(arguments, ", "));
  if (term.dtype == DType::f32 || term.dtype == DType::i64) return value;
  return fmt::format("widen_{0}(narrow_{0}({1}))", dtype_name(term.dtype), value);
}

std::string Shader::terms_of(std::string_view name, const Expression& expression, Reach reach) {
  std::string lines;
  for (std::size_t index = 0; index < expression.terms.size(); ++index) {
    const Term& term = expression.terms[index];
    std::string value = "result";
    if (term.kind == Term::Kind::operand) {
      const std::string tensor = fmt::format("{}_operand{}", name, index);
      read_as(tensor, term.index, expression.shape, reach);
      value = tensor + "_at(i)";
    } else if (term.kind == Term::Kind::literal) {
      include_scalars();
      value = term.is_integer() ? splat_integer(term.whole) : splat_real(term.real);
    } else if (term.kind == Term::Kind::apply) {
      include_scalars();
      value = applied(expression, term);
    }
    lines += fmt::format("  let t{} = {};\n", index, value);
  }
  return lines;
}

void Shader::formula(std::string_view name, const Expression& expression, Reach reach) {
  if (expression.empty()) {
    return append(
        fmt::format("fn {}(i: vec4u, result: vec4f) -> vec4f {{ return result; }}\n", name));
  }
  append(fmt::format("fn {}(i: vec4u, result: vec4f) -> {} {{\n{}  return t{};\n}}\n", name,
                     sort_of(expression.terms.back().dtype).type, terms_of(name, expression, reach),
                     expression.terms.size() - 1));
}

void Shader::storing_formula(std::string_view name, const Expression& expression) {
  std::string lines = terms_of(name, expression, Reach::fours);
  for (const auto& [term, output] : expression.kept) {
    write_as(fmt::format("kept{}", output), output);
    lines += fmt::format("  kept{}_put_at(i, t{}, live);\n", output, term);
  }
  append(fmt::format("fn {}(i: vec4u, live: vec4<bool>) -> {} {{\n{}  return t{};\n}}\n", name,
                     sort_of(expression.terms.back().dtype).type, lines,
                     expression.terms.size() - 1));
}

void Shader::write_result(Reach reach) {
  formula("epilogue", task_.epilogue, reach);
  write("y", 0, reach);
}

void Shader::report_faults() {
  include("parts/fault", {{"FAULT_BINDING", std::to_string(slots_.size())},
                          {"SPOILT_BINDING", std::to_string(slots_.size() + 1)}});
  slots_.insert(slots_.end(), {{Slot::Kind::fault, 0, 16}, {Slot::Kind::spoilt, 0, 16}});
}

}  // namespace kingpost::webgpu
