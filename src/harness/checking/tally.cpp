// A vectorised pass finds the chunks in which every element is finite and close enough. Only the
// others are looked at element by element.
#include "harness/checking/tally.h"

#include <array>

#include "base/shape.h"
#include "ops/reference/reductions.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

/// Tallies the chunk, unless something in it needs a closer look.
bool tally_if_plain(CheckedChunk chunk, Allowance allowance, Tally& tally) {
  std::array<double, reference_chunk> shares;  // NOLINT(*-member-init): filled below.
  double error_squares = 0;
  double wanted_squares = 0;
  double worst = 0;
  vectorised([&] {
    for (int64_t i = 0; i < chunk.run.count; ++i) {
      const double wanted = chunk.wanted[i];
      const double allowed =
          std::min(allowance.by_bound(wanted, chunk.sigmas[i]), allowance.by_rule(wanted));
      shares[i] = std::abs(chunk.got[i] - wanted) / (allowed + std::numeric_limits<double>::min());
    }
    worst = largest_of(shares.data(), chunk.run.count);
    double errors = 0;
    double norm = 0;
#pragma omp simd reduction(+ : errors, norm)
    for (int64_t i = 0; i < chunk.run.count; ++i) {
      errors += (chunk.got[i] - chunk.wanted[i]) * (chunk.got[i] - chunk.wanted[i]);
      norm += chunk.wanted[i] * chunk.wanted[i];
    }
    error_squares = errors;
    wanted_squares = norm;
  });
  if (worst > 1 || !std::isfinite(error_squares)) return false;
  tally.error_squares += error_squares;
  tally.wanted_squares += wanted_squares;
  tally.worst_share = std::max(tally.worst_share, worst);
  return true;
}

/// Infinity is also right for a value that may be too large for the output's type.
bool matches_special(double got, double wanted, double allowed, const Precision& precision) {
  if (std::isnan(got) || std::isnan(wanted)) return std::isnan(got) && std::isnan(wanted);
  if (std::isinf(wanted)) return got == wanted;
  const double reach = allowed < infinite ? allowed : 0;
  return (got > 0 ? wanted : -wanted) + reach > precision.largest;
}

void tally_each(const CheckedChunk& chunk, const Allowance& allowance, Tally& tally) {
  for (int64_t i = 0; i < chunk.run.count; ++i) {
    const double got = chunk.got[i];
    const double wanted = chunk.wanted[i];
    const bool finite = std::isfinite(got) && std::isfinite(wanted);
    const double bound = std::isfinite(wanted) ? allowance.by_bound(wanted, chunk.sigmas[i]) : 0;
    if (!finite && matches_special(got, wanted, bound, allowance.precision)) continue;
    const double allowed = std::min(bound, allowance.by_rule(wanted));
    const double error = finite ? std::abs(got - wanted) : infinite;
    const double share = !finite ? infinite : error == 0 ? 0 : error / allowed;
    tally.error_squares += error * error;
    tally.wanted_squares += std::isfinite(wanted) ? wanted * wanted : 0;
    tally.worst_share = std::max(tally.worst_share, share);
    if (share <= 1) continue;
    tally.beyond_bound += !finite || error > bound ? 1 : 0;
    const int64_t position = chunk.run.first + i * chunk.run.step;
    tally.mismatches.add({position, got, wanted, allowed, share}, unravel(position, tally.shape));
  }
}

}  // namespace

void Tally::add(const CheckedChunk& chunk, const Allowance& allowance) {
  if (!tally_if_plain(chunk, allowance, *this)) tally_each(chunk, allowance, *this);
}

void Tally::merge(const Tally& other) {
  error_squares += other.error_squares;
  wanted_squares += other.wanted_squares;
  worst_share = std::max(worst_share, other.worst_share);
  beyond_bound += other.beyond_bound;
  mismatches.merge(other.mismatches);
}

}  // namespace kingpost
