#include "ops/reference/weight_rounding.h"

#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/dtype.h"
#include "ops/reference/mxfp4.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

using Floats = std::span<const float>;

/// Adding this leaves no fraction in a number below 2^22 in size.
constexpr float rounder = 0x1.8p23F;

float nearest_whole(float x) { return (x + rounder) - rounder; }

/// With its sign. NaN if any is not finite.
float greatest_in(Floats x) {
  constexpr std::uint32_t infinite = 0xff000000;
  std::uint32_t greatest = 0;
  vectorised([&] {
    // With the sign as the lowest bit, floats are in order of size.
    std::uint32_t found = 0;
    for (const float value : x) {
      found = std::max(found, std::rotl(std::bit_cast<std::uint32_t>(value), 1));
    }
    greatest = found;
  });
  return greatest >= infinite ? NAN : std::bit_cast<float>(std::rotr(greatest, 1));
}

/// Tries the greatest element on each of several places near the ends of the codes. The scale for
/// each is then that of least squares.
float searched_scale(Floats x, float greatest, float limit) {
  using Tries = float __attribute__((vector_size(32)));
  static constexpr Tries steps{0, 1, 2, 3, 4, 5, 6, 7};
  constexpr int lanes = sizeof(Tries) / sizeof(float);
  float most = 0;
  float scale = 0;
  vectorised([&] {
    const float inverse = 1 / greatest;
    const Tries places[] = {1.5F - limit - steps * 0.2F, steps < 4 ? -0.1F - limit - steps * 0.2F
                                                                   : limit - 2.4F + steps * 0.25F};
    for (const Tries& place : places) {
      Tries products{};
      Tries squares{};
      for (const float value : x) {
        const float share = value * inverse;
        Tries code = (share * place + rounder) - rounder;
        code = code > -limit ? code : -limit;
        code = code < limit - 1 ? code : limit - 1;
        products += share * code;
        squares += code * code;
      }
      const Tries scales = products / squares;
      const Tries merits = products * scales;
      for (int i = 0; i < lanes; ++i) {
        scale = merits[i] > most ? scales[i] : scale;
        most = std::max(most, merits[i]);
      }
    }
  });
  return greatest * scale;
}

/// Each writes a group's scale, and its codes if there is a place for them.
using RoundGroup = std::function<void(Floats x, std::byte* scale, std::uint8_t* codes)>;

void round_to_integers(const WeightRounding& rounding, Floats x, std::byte* stored,
                       std::uint8_t* codes) {
  const auto limit = static_cast<float>(1 << (rounding.bits - 1));
  const float greatest = greatest_in(x);
  const float wanted = rounding.searches && std::isnormal(greatest)
                           ? searched_scale(x, greatest, limit)
                           : std::abs(greatest) / (limit - 1);
  from_floats(&wanted, 1, rounding.scale_type, stored);
  if (codes == nullptr) return;
  double scale = 0;
  to_doubles(stored, rounding.scale_type, 1, &scale);
  const float inverse =
      std::isnormal(static_cast<float>(scale)) ? static_cast<float>(1 / scale) : 0;
  const auto code = [=](float value) {
    // In this order, NaN becomes the least.
    return static_cast<int>(nearest_whole(std::min(std::max(-limit, value * inverse), limit - 1)) +
                            limit);
  };
  vectorised([=, bits = rounding.bits] {
    for (std::size_t i = 0; bits == 8 && i < x.size(); ++i) {
      codes[i] = static_cast<std::uint8_t>(code(x[i]));
    }
    for (std::size_t i = 0; bits == 4 && i < x.size() / 2; ++i) {
      codes[i] = static_cast<std::uint8_t>(code(x[2 * i]) | code(x[2 * i + 1]) << 4);
    }
  });
}

/// The nearest of MXFP4's sizes: 0 to 2 by halves, then 3, 4 and 6.
float mxfp4_size(float size) {
  return size < 2 ? nearest_whole(size * 2) / 2 : size < 4 ? nearest_whole(size) : size > 5 ? 6 : 4;
}

void round_to_mxfp4(Floats x, std::byte* stored, std::uint8_t* codes) {
  const float greatest = std::abs(greatest_in(x));
  int scale = std::isnan(greatest) ? mxfp4_nan_scale : 0;
  if (greatest > 0x1p-120F) {
    const int standard = std::ilogb(greatest) - 2;
    float least = INFINITY;
    for (const int power : {standard, standard + 1, standard - 1}) {
      const float inverse = std::ldexp(1.0F, -power);
      std::array<float, mxfp4_block> errors{};
      vectorised([&] {
        for (std::size_t i = 0; i < errors.size(); ++i) {
          const float size = std::abs(x[i]);
          const float error = (mxfp4_size(size * inverse) / inverse - size) / greatest;
          // A model leans on its large weights, which the plain least squares would clip.
          errors[i] = (0.25F + size / greatest * (size / greatest)) * error * error;
        }
      });
      const float total = std::reduce(errors.begin(), errors.end());
      if (total < least) scale = power + mxfp4_scale_bias;
      least = std::min(least, total);
    }
  }
  *stored = static_cast<std::byte>(scale);
  if (codes == nullptr) return;
  const float inverse =
      scale % mxfp4_nan_scale == 0 ? 0 : std::ldexp(1.0F, mxfp4_scale_bias - scale);
  const auto code = [=](float value) {
    const float size = mxfp4_size(std::max(0.0F, std::abs(value) * inverse));
    return static_cast<int>(size <= 2 ? 2 * size : std::min(size + 2, 7.0F)) + (value < 0 ? 8 : 0);
  };
  for (std::size_t i = 0; i < x.size() / 2; ++i) {
    codes[i] = static_cast<std::uint8_t>(code(x[2 * i]) | code(x[2 * i + 1]) << 4);
  }
}

class RoundedPart final : public Source {
 public:
  RoundedPart(const SourcePtr& matrix, const WeightRounding& form, RoundGroup round, bool is_codes)
      : Source({is_codes ? DType::u8 : form.scale_type,
                {matrix->type().shape[0], is_codes ? matrix->type().shape[1] * form.bits / 8
                                                   : matrix->type().shape[1] / form.group}}),
        matrix_(matrix),
        group_(form.group),
        each_(is_codes ? form.group * form.bits / 8 : 1),
        round_(std::move(round)),
        is_codes_(is_codes) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t size = element_size(type().dtype);
    const int64_t end = ceil_div(first + count, each_);
    const int64_t step = std::min(ceil_div(int64_t{4096}, group_), end - first / each_);
    std::vector<float> stored(step * group_);
    std::vector<double> wide(stored.size());
    std::vector<float> values(stored.size());
    std::vector<std::byte> made(step * each_ * size);
    for (int64_t group = first / each_; group < end; group += step) {
      const int64_t groups = std::min(step, end - group);
      matrix_->read(group * group_, groups * group_, stored.data());
      widen_to_f64(stored.data(), matrix_->type().dtype, groups * group_, wide.data());
      std::ranges::copy(wide, values.begin());
      for (int64_t i = 0; i < groups; ++i) {
        std::array<std::byte, sizeof(float)> scale{};
        std::byte* own = &made[i * each_ * size];
        round_(Floats(values).subspan(i * group_, group_), is_codes_ ? scale.data() : own,
               is_codes_ ? reinterpret_cast<std::uint8_t*>(own) : nullptr);
      }
      const Range wanted{std::max(first, group * each_),
                         std::min(first + count, (group + groups) * each_)};
      std::memcpy(static_cast<std::byte*>(out) + (wanted.begin - first) * size,
                  &made[(wanted.begin - group * each_) * size], wanted.size() * size);
    }
  }

 private:
  SourcePtr matrix_;
  int64_t group_;
  /// This source's elements for a group.
  int64_t each_;
  RoundGroup round_;
  bool is_codes_;
};

CodedSources both_parts(const SourcePtr& matrix, const WeightRounding& form,
                        const RoundGroup& round) {
  return {std::make_shared<RoundedPart>(matrix, form, round, true),
          std::make_shared<RoundedPart>(matrix, form, round, false)};
}

}  // namespace

CodedSources rounded_weights(const SourcePtr& matrix, const WeightRounding& rounding) {
  return both_parts(matrix, rounding, std::bind_front(round_to_integers, rounding));
}

CodedSources mxfp4_weights(const SourcePtr& matrix) {
  return both_parts(matrix, {4, mxfp4_block, DType::u8}, round_to_mxfp4);
}

}  // namespace kingpost
