#include "ops/reference/call.h"

#include <array>
#include <cstring>

#include "base/dtype.h"
#include "base/error.h"
#include "ops/reference/mxfp4.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

template <class Stored, class Convert>
void widen_each(const void* elements, int64_t count, double* out, Convert convert) {
  vectorised([=] {
    for (int64_t i = 0; i < count; ++i) {
      Stored element;
      std::memcpy(&element, static_cast<const char*>(elements) + i * sizeof element,
                  sizeof element);
      out[i] = convert(element);
    }
  });
}

float widen_f16_bits(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  const std::uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  const auto subnormal =
      std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (magnitude < 0x0400 ? subnormal : normal));
}

void read_from_source(const Source& source, ElementRun run, double* values) {
  constexpr int64_t batch = 1024;
  std::array<int64_t, batch> raw;  // NOLINT(*-member-init): `read` fills what is used.
  const DType dtype = source.type().dtype;
  const int64_t adjacent = run.step == 1 ? batch : 1;
  for (int64_t done = 0; done < run.count; done += adjacent) {
    const int64_t count = std::min(adjacent, run.count - done);
    source.read(run.first + done * run.step, count, raw.data());
    widen_to_f64(raw.data(), dtype, count, values + done);
  }
}

}  // namespace

void require_exact_integer(double value) {
  if (std::abs(value) < 0x1p53) return;
  fail(ErrorKind::unsupported, "the reference holds integers below 2^53, but met {:.0f}", value);
}

void widen_to_f64(const void* elements, DType dtype, int64_t count, double* out) {
  if (dtype == DType::f32) {
    widen_each<float>(elements, count, out, [](float value) { return value; });
  } else if (dtype == DType::bf16) {
    widen_each<std::uint16_t>(elements, count, out,
                              [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  } else if (dtype == DType::f16) {
    widen_each<std::uint16_t>(elements, count, out,
                              [](std::uint32_t bits) { return widen_f16_bits(bits); });
  } else if (dtype == DType::u8) {
    widen_each<std::uint8_t>(elements, count, out, [](int value) { return value; });
  } else {
    to_doubles(elements, dtype, count, out);
    if (dtype == DType::i64) std::for_each_n(out, count, require_exact_integer);
  }
}

ReferenceTensor::ReferenceTensor(int64_t count)
    : values_(checked_mul(count, sizeof(double))), sigmas_(checked_mul(count, sizeof(float))) {}

void ReferenceTensor::write(ElementRun run, const double* values, const double* sigmas) const {
  double* value_out = this->values() + run.first;
  float* sigma_out = this->sigmas() + run.first;
  vectorised([=] {
    for (int64_t i = 0; i < run.count; ++i) {
      const double value = values[i];
      sigma_out[i * run.step] = settled_sigma(value, sigmas[i]);
      value_out[i * run.step] = value;
    }
  });
}

void ReferenceTensor::write_moved(int64_t first, int64_t count,
                                  const EstimateBuffer& buffer) const {
  std::copy_n(buffer.values.data(), count, values() + first);
  for (int64_t i = 0; i < count; ++i) sigmas()[first + i] = static_cast<float>(buffer.sigmas[i]);
}

void ReferenceOperand::read(ElementRun run, double* values, double* sigmas) const {
  if (mxfp4_scales != nullptr) return read_mxfp4(*this, run, values, sigmas);
  if (run.step == 0 && run.count > 0) {
    read({run.first, 1}, values, sigmas);
    std::fill_n(values + 1, run.count - 1, values[0]);
    if (sigmas != nullptr) std::fill_n(sigmas + 1, run.count - 1, sigmas[0]);
    return;
  }
  if (source != nullptr) {
    read_from_source(*source, run, values);
    if (sigmas == nullptr) return;
    std::fill_n(sigmas, run.count, 0.0);
    for (int64_t i = 0; source_error > 0 && i < run.count; ++i) {
      sigmas[i] = source_error * std::abs(values[i]);
    }
    return;
  }
  const double* value_in = computed->values() + run.first;
  const float* sigma_in = computed->sigmas() + run.first;
  const Precision precision = rounds ? precision_of(type.dtype) : Precision{};
  vectorised([=] {
    for (int64_t i = 0; i < run.count; ++i) values[i] = value_in[i * run.step];
    if (sigmas == nullptr) return;
    for (int64_t i = 0; i < run.count; ++i) {
      // A rounding error is uniform, so its standard deviation is about half of its bound.
      const double rounding = precision.rounding(values[i]) / 2;
      const double own = sigma_in[i * run.step];
      const double finite = rounding < infinite ? rounding : 0;
      sigmas[i] = own > 0 ? std::sqrt(own * own + finite * finite) : 0;
    }
  });
}

void ReferenceOperand::read(ElementRun run, EstimateBuffer& buffer) const {
  buffer.make_room(run.count);
  read(run, buffer.values.data(), buffer.sigmas.data());
}

}  // namespace kingpost
