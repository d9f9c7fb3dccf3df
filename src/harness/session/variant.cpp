#include "harness/session/variant.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/random.h"

namespace kingpost {
namespace {

constexpr std::byte sign_bit{0x80};

constexpr int64_t elements_at_once = 1024;

class ScaledFloats final : public Source {
 public:
  ScaledFloats(SourcePtr drawn, float factor)
      : Source(drawn->type()), drawn_(std::move(drawn)), factor_(factor) {}

  void read(int64_t first, int64_t count, void* out) const override {
    drawn_->read(first, count, out);
    std::array<double, elements_at_once> wide{};
    std::array<float, elements_at_once> scaled{};
    for (int64_t done = 0; done < count; done += elements_at_once) {
      const int64_t size = std::min(elements_at_once, count - done);
      std::byte* elements = static_cast<std::byte*>(out) + done * element_size(type().dtype);
      to_doubles(elements, type().dtype, size, wide.data());
      for (int64_t i = 0; i < size; ++i) scaled[i] = static_cast<float>(wide[i] * factor_);
      from_floats(scaled.data(), size, type().dtype, elements);
    }
  }

 private:
  SourcePtr drawn_;
  float factor_;
};

/// Whether `test(first, count)` holds for each stretch of the source's elements.
template <class Test>
bool holds_throughout(const Source& source, Test test) {
  const int64_t total = element_count(source.type().shape);
  for (int64_t first = 0; first < total; first += elements_at_once) {
    if (!test(first, std::min(elements_at_once, total - first))) return false;
  }
  return true;
}

class FlippedSigns final : public Source {
 public:
  FlippedSigns(SourcePtr drawn, std::uint64_t key)
      : Source(drawn->type()), drawn_(std::move(drawn)), key_(key) {}

  void read(int64_t first, int64_t count, void* out) const override {
    drawn_->read(first, count, out);
    const int64_t size = element_size(type().dtype);
    for (int64_t i = 0; i < count; ++i) {
      static_cast<std::byte*>(out)[(i + 1) * size - 1] ^=
          static_cast<std::byte>(derive_key(key_, first + i)) & sign_bit;
    }
  }

 private:
  SourcePtr drawn_;
  std::uint64_t key_;
};

bool has_fraction(const SourcePtr& source) {
  std::array<float, elements_at_once> stored{};
  std::array<double, elements_at_once> values{};
  return !holds_throughout(*source, [&](int64_t first, int64_t count) {
    source->read(first, count, stored.data());
    to_doubles(stored.data(), source->type().dtype, count, values.data());
    return std::all_of(values.begin(), values.begin() + count,
                       [](double value) { return value == std::floor(value); });
  });
}

}  // namespace

bool have_same_elements(const Source& a, const Source& b) {
  std::array<float, elements_at_once> of_a{};
  std::array<float, elements_at_once> of_b{};
  return holds_throughout(a, [&](int64_t first, int64_t count) {
    a.read(first, count, of_a.data());
    b.read(first, count, of_b.data());
    return std::memcmp(of_a.data(), of_b.data(), count * element_size(a.type().dtype)) == 0;
  });
}

void scale_at_random(std::vector<SourcePtr>& inputs) {
  std::random_device secrets;
  const bool all_whole = std::ranges::none_of(inputs, has_fraction);
  for (SourcePtr& input : inputs) {
    if (!is_float(input->type().dtype) || (!all_whole && !has_fraction(input))) continue;
    const float factor = std::uniform_real_distribution(0.5F, 1.0F)(secrets);
    input = std::make_shared<ScaledFloats>(input, factor);
  }
}

SourcePtr with_flipped_signs(SourcePtr drawn, std::uint64_t key) {
  return std::make_shared<FlippedSigns>(std::move(drawn), key);
}

bool has_negative_element(const Source& floats) {
  constexpr int64_t batch = 1024;
  const int64_t size = element_size(floats.type().dtype);
  const int64_t total = element_count(floats.type().shape);
  std::vector<std::byte> bytes(batch * size);
  for (int64_t first = 0; first < total; first += batch) {
    const int64_t count = std::min(batch, total - first);
    floats.read(first, count, bytes.data());
    for (int64_t i = 1; i <= count; ++i) {
      if (bytes[i * size - 1] >= sign_bit) return true;
    }
  }
  return false;
}

}  // namespace kingpost
