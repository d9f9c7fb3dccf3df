#include "base/generated.h"

#include <array>
#include <cstring>

#include "base/dtype.h"
#include "base/shape.h"

namespace kingpost {
namespace {

Number advanced(Number start, Number step, int64_t steps) {
  if (steps == 0) return start;
  if (std::holds_alternative<double>(start) || std::holds_alternative<double>(step)) {
    return to_real(start) + static_cast<double>(steps) * to_real(step);
  }
  return static_cast<int64_t>(static_cast<std::uint64_t>(to_whole(start)) +
                              static_cast<std::uint64_t>(to_whole(step)) * steps);
}

template <class T>
void append_bytes(std::string& key, T value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace

double to_real(Number number) {
  return std::visit([](auto held) { return static_cast<double>(held); }, number);
}

int64_t to_whole(Number number) {
  const auto* whole = std::get_if<int64_t>(&number);
  return whole != nullptr ? *whole : truncated(to_real(number));
}

void Progression::read(int64_t first, int64_t count, void* out) const {
  const DType dtype = type().dtype;
  const int64_t size = element_size(dtype);
  for (int64_t i = 0; i < count; ++i) {
    const Number number = advanced(start_, step_, is_literal() ? 0 : first + i);
    void* place = static_cast<char*>(out) + i * size;
    if (is_integer(dtype)) {
      const int64_t whole = to_whole(number);
      std::memcpy(place, &whole, size);  // The low bytes come first.
    } else {
      const auto real = static_cast<float>(to_real(number));
      from_floats(&real, 1, dtype, place);
    }
  }
}

float Progression::real() const {
  std::array<char, sizeof(int64_t)> stored{};
  read(0, 1, stored.data());
  double value = 0;
  to_doubles(stored.data(), type().dtype, 1, &value);
  return static_cast<float>(value);
}

int64_t Progression::whole() const { return wrapped(to_whole(start_), type().dtype); }

std::string Progression::key() const {
  std::string key{'=', static_cast<char>(type().dtype), static_cast<char>(type().shape.rank())};
  for (const int64_t size : type().shape) append_bytes(key, size);
  for (const Number number : {start_, step_}) {
    key += static_cast<char>(number.index());
    std::visit([&](auto held) { append_bytes(key, held); }, number);
  }
  return key;
}

std::string source_key(const Source& source) {
  if (const auto* generated = dynamic_cast<const Progression*>(&source)) return generated->key();
  std::string key = "@";
  append_bytes(key, reinterpret_cast<std::uintptr_t>(&source));
  return key;
}

const Progression* as_literal(const SourcePtr& source) {
  const auto* progression = dynamic_cast<const Progression*>(source.get());
  return progression != nullptr && progression->is_literal() ? progression : nullptr;
}

}  // namespace kingpost
