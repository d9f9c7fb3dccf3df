#include "harness/checking/variation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/dtype.h"
#include "harness/inputs/random.h"

namespace kingpost {
namespace {

/// Each element is multiplied by `factor`, negated half the time if `flips`, and moved by `shift`.
struct Change {
  float factor = 1;
  float shift = 0;
  bool flips = false;
};

class ChangedSource final : public Source {
 public:
  ChangedSource(SourcePtr drawn, Change change, std::uint64_t key)
      : Source(drawn->type()), drawn_(std::move(drawn)), change_(change), key_(key) {}

  void read(int64_t first, int64_t count, void* out) const override {
    constexpr int64_t batch = 1024;
    std::array<double, batch> drawn{};
    std::array<float, batch> values{};
    const DType dtype = type().dtype;
    drawn_->read(first, count, out);
    for (int64_t done = 0; done < count; done += batch) {
      const int64_t size = std::min(batch, count - done);
      void* elements = static_cast<std::byte*>(out) + done * element_size(dtype);
      widen_to_f64(elements, dtype, size, drawn.data());
      for (int64_t i = 0; i < size; ++i) {
        const bool negates = change_.flips && (derive_key(key_, first + done + i) & 1U) != 0;
        values[i] =
            static_cast<float>(negates ? -drawn[i] : drawn[i]) * change_.factor + change_.shift;
      }
      from_floats(values.data(), size, dtype, elements);
    }
  }

 private:
  SourcePtr drawn_;
  Change change_;
  std::uint64_t key_;
};

/// Enough of an input to show its distribution.
std::vector<double> first_elements(const Source& source) {
  std::vector<double> values(std::min<int64_t>(element_count(source.type().shape), 1 << 14));
  ReferenceOperand{source.type(), &source}.read({0, std::ssize(values)}, values.data(), nullptr);
  return values;
}

std::optional<Change> both_signs(const Source& source) {
  if (std::ranges::min(first_elements(source)) < 0) return std::nullopt;
  return Change{.flips = true};
}

/// A variance that is taken as a difference of squares then loses nearly all its bits, while the
/// elements keep half of theirs.
Change far_from_zero(const Source& source) {
  const std::vector<double> values = first_elements(source);
  double size = 0;
  for (const double value : values) size += std::abs(value) / static_cast<double>(values.size());
  const double roundoff = precision_of(source.type().dtype).roundoff;
  return {.shift = static_cast<float>(size / std::sqrt(4 * roundoff))};
}

}  // namespace

std::vector<VariedInputs> vary(const std::vector<SourcePtr>& draw,
                               const std::vector<Freedom>& freedoms, Variation variation) {
  std::vector<VariedInputs> forms;
  const auto add = [&](Freedom needed, const std::string& occasion,
                       const std::function<std::optional<Change>(const Source&)>& change_for) {
    std::vector<SourcePtr> sources = draw;
    for (std::size_t i = 0; i < draw.size(); ++i) {
      // A lone number is more likely a scale or a rate than data.
      if (freedoms.at(i) < needed || element_count(draw[i]->type().shape) <= 1) continue;
      if (const std::optional<Change> change = change_for(*draw[i])) {
        sources[i] = std::make_shared<ChangedSource>(draw[i], *change, i);
      }
    }
    if (sources != draw) forms.push_back({variation, std::move(sources), occasion});
  };
  // Powers of two, so that scaling rounds nothing.
  const auto add_scaled = [&](float factor) {
    add(Freedom::scale,
        fmt::format("on inputs {} times {}", std::max(factor, 1 / factor),
                    factor > 1 ? "larger" : "smaller"),
        [=](const Source&) { return Change{factor}; });
  };

  if (variation == Variation::signs) {
    add(Freedom::any, "right for positive inputs, but not for inputs of both signs", both_signs);
  } else if (variation == Variation::offset) {
    add(Freedom::any, "on inputs that are offset far from zero", far_from_zero);
  } else if (variation == Variation::larger) {
    for (const float factor : {256.0F, 16.0F}) add_scaled(factor);
  } else if (variation == Variation::smaller) {
    for (const float factor : {1024.0F, 16.0F}) add_scaled(1 / factor);
  }
  return forms;
}

SourcePtr scaled_source(SourcePtr floats, float factor) {
  return std::make_shared<ChangedSource>(std::move(floats), Change{factor}, 0);
}

void allow_for(Variation variation, std::span<WantedOutput> outputs) {
  if (variation == Variation::none || variation == Variation::signs) return;
  for (WantedOutput& output : outputs) {
    if (!is_float(output.type.dtype)) continue;
    const double size = output.root_mean_square();
    if (output.largest_sample > size / 4) {
      // Rounding alone decides some elements, as where attention's largest scores nearly tie.
      const auto [least, most] = std::ranges::minmax(output.values());
      std::ranges::fill(output.sigmas(), settled_sigma(0, std::max(-least, most) / 2));
      output.error_norm = infinite;
    }
    // Formulas such as exp(x) - 1 and log(1 + x) are good only to a few ulp of 1. That shows in the
    // tails which these inputs reach, and does no harm beside the other elements.
    const double excused = std::min(16 * f32_roundoff, size / 64);
    for (float& sigma : output.sigmas()) {
      if (sigma > 0) sigma += static_cast<float>(excused / allowed_sigmas);
    }
    output.error_norm += excused * std::sqrt(static_cast<double>(output.count()));
  }
}

}  // namespace kingpost
