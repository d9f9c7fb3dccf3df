// Every step is integer arithmetic or a correctly rounded f32 operation, and this file is compiled
// without fused multiply-adds, so the bits are the same everywhere. docs/checking.md defines them.
#include "harness/inputs/generator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/inputs/mxfp4_generator.h"
#include "harness/inputs/random.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

/// Elements that share a key. Their counters are 32 bits wide, so that eight fit a vector.
constexpr int64_t elements_per_key = int64_t{1} << 20;

float uniform_from(std::uint32_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 8)) * 0x1p-24F;
}

/// The logarithm of a positive normal number, by the series of atanh.
float portable_log(float x) {
  const auto bits = std::bit_cast<std::int32_t>(x);
  const std::int32_t exponent = (bits - 0x3f3504f3) >> 23;  // Leaves a factor near 1.
  const auto factor = std::bit_cast<float>(bits - exponent * (1 << 23));
  const float s = (factor - 1) / (factor + 1);
  const float z = s * s;
  const float series = 1 + z * (1.0F / 3 + z * (1.0F / 5 + z * (1.0F / 7)));
  return static_cast<float>(exponent) * 0.6931472F + 2 * s * series;
}

/// The sine of an angle within a quarter turn of zero, by its Taylor series.
float portable_sine(float x) {
  const float z = x * x;
  const float tail = -1.0F / 5040 + z * (1.0F / 362880 + z * (-1.0F / 39916800));
  return x * (1 + z * (-1.0F / 6 + z * (1.0F / 120 + z * tail)));
}

/// Uniform on (0, 1].
float open_fraction(std::uint32_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 1 | 1U)) * 0x1p-31F;
}

/// The Box-Muller transform.
float normal_from(std::uint32_t first, std::uint32_t second) {
  const float angle =
      static_cast<float>(static_cast<std::int32_t>(second | 1U)) * (1.5707964F * 0x1p-31F);
  return std::sqrt(-2 * portable_log(open_fraction(first))) * portable_sine(angle);
}

/// A normal over the root of a third of a chi-square with 3 degrees of freedom, which is the square
/// of one more normal and an exponential.
float student_from(std::uint64_t key, std::uint32_t counter) {
  const auto word = [=](std::uint32_t i) { return random_word(key, counter + i); };
  const float extra = normal_from(word(2), word(3));
  const float chi_square = extra * extra - 2 * portable_log(open_fraction(word(4)));
  return normal_from(word(0), word(1)) * std::sqrt(3 / (chi_square + 0x1p-60F));
}

class GeneratedSource final : public Source {
 public:
  GeneratedSource(const TensorType& type, const Recipe& recipe, std::uint64_t key)
      : Source(type), recipe_(recipe), key_(key) {}

  void read(int64_t first, int64_t count, void* out) const override {
    constexpr int64_t batch = 1024;
    std::array<float, batch> values;  // NOLINT(*-member-init): `draw` fills what is used.
    const DType dtype = type().dtype;
    for (int64_t done = 0; done < count;) {
      const int64_t position = first + done;
      const int64_t size =
          std::min({batch, count - done, elements_per_key - position % elements_per_key});
      draw(position, static_cast<std::uint32_t>(size), values.data());
      if (const std::optional<Fp8> format = fp8_of(recipe_.encoding)) {
        for (float& value : std::span(values).first(size)) value = fp8_code(value, *format);
      }
      if (!is_float(dtype)) make_whole(values.data(), size);
      from_floats(values.data(), size, dtype, static_cast<char*>(out) + done * element_size(dtype));
      done += size;
    }
  }

 private:
  void draw(int64_t position, std::uint32_t count, float* values) const {
    const std::uint64_t key = derive_key(key_, position / elements_per_key);
    const auto start = static_cast<std::uint32_t>(position % elements_per_key);
    const auto scale = static_cast<float>(recipe_.scale);
    const auto offset = static_cast<float>(recipe_.offset);
    const Distribution distribution = recipe_.distribution;
    vectorised([=] {
      if (distribution == Distribution::uniform) {
        for (std::uint32_t i = 0; i < count; ++i) {
          values[i] = offset + scale * uniform_from(random_word(key, start + i));
        }
        return;
      }
      if (distribution == Distribution::student_t) {
        for (std::uint32_t i = 0; i < count; ++i) {
          values[i] = offset + scale * student_from(key, 5 * (start + i));
        }
        return;
      }
      // The second word's top bit is the sign.
      const std::uint32_t signs = distribution == Distribution::normal ? ~0U : ~0U >> 1;
      for (std::uint32_t i = 0; i < count; ++i) {
        const std::uint32_t counter = 2 * (start + i);
        values[i] = offset + scale * normal_from(random_word(key, counter),
                                                 random_word(key, counter + 1) & signs);
      }
    });
  }

  void make_whole(float* values, int64_t count) const {
    const DType dtype = type().dtype;
    const float least = dtype == DType::u8 ? 0 : dtype == DType::i8 ? -128 : -0x1p30F;
    const float most = dtype == DType::u8 ? 255 : dtype == DType::i8 ? 127 : 0x1p30F;
    for (int64_t i = 0; i < count; ++i) {
      values[i] = dtype == DType::boolean ? static_cast<float>(values[i] >= 0.5F)
                                          : std::floor(std::clamp(values[i], least, most));
    }
  }

  Recipe recipe_;
  std::uint64_t key_;
};

}  // namespace

SourcePtr generated_source(const TensorType& type, const Recipe& recipe, std::uint64_t seed) {
  const std::uint64_t key = derive_key(derive_key(seed, 0), recipe.seed);
  if (recipe.encoding == Encoding::mxfp4_codes || recipe.encoding == Encoding::mxfp4_scales) {
    return generated_mxfp4(type, recipe, key);
  }
  return std::make_shared<GeneratedSource>(type, recipe, key);
}

std::vector<SourcePtr> draw_inputs(const Workload& workload, std::uint64_t seed,
                                   std::uint64_t draw) {
  std::vector<SourcePtr> sources;
  sources.reserve(workload.inputs.size());
  for (const Workload::Input& input : workload.inputs) {
    // The input's position counts too, so that two with the same recipe still differ.
    const std::uint64_t key = derive_key(derive_key(seed, workload.leading_input(sources.size())),
                                         input.constant ? 0 : draw);
    sources.push_back(generated_source(input.type, input.recipe, key));
  }
  return sources;
}

bool is_neutral(const Workload::Input& input) {
  return is_float(input.type.dtype) && input.recipe.scale == 0 &&
         (input.recipe.offset == 0 || input.recipe.offset == 1);
}

void materialise(const Source& source, void* out, Parallel& parallel) {
  constexpr int64_t block = int64_t{1} << 16;
  const int64_t count = element_count(source.type().shape);
  const int64_t size = element_size(source.type().dtype);
  parallel.for_each(ceil_div(count, block), [&](int64_t item, int /*thread*/) {
    const int64_t first = item * block;
    source.read(first, std::min(block, count - first), static_cast<char*>(out) + first * size);
  });
}

}  // namespace kingpost
