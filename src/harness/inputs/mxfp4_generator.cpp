// Blocks are distributed as if 32 real numbers had been drawn and quantised, but no such number is
// computed. An element is known by its rank, the probability of a smaller magnitude, and its code
// is a count of the thresholds that the rank passes. The largest of 32 ranks is U^(1/32), and
// decides the scale. It goes to a random place, and the others are uniform below it.
#include "harness/inputs/mxfp4_generator.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "harness/inputs/random.h"
#include "ops/reference/mxfp4.h"
#include "ops/reference/vectorised.h"

namespace kingpost {
namespace {

constexpr int bytes_per_block = mxfp4_block / 2;
/// Blocks that are drawn together, from one key.
constexpr int blocks_per_batch = 64;
/// The powers of two in which a block's largest magnitude may lie, from an eighth of the recipe's
/// scale upwards. One block in 10^9 of Student's t would lie beyond them.
constexpr int drawn_binades = 16;
constexpr int binades_below_scale = 3;
/// The scales that go with uniform codes are this and the next three.
constexpr int least_uniform_scale = 124;

/// The probability that a draw's magnitude is below x.
double magnitude_rank(Distribution distribution, double x) {
  if (distribution == Distribution::normal) return std::erf(x / std::numbers::sqrt2);
  const double t = x / std::numbers::sqrt3;
  return 2 / std::numbers::pi * (std::atan(t) + t / (1 + t * t));
}

/// What the blocks of a batch draw once.
struct BlockHeads {
  std::array<std::uint32_t, blocks_per_batch> binade;
  std::array<std::uint32_t, blocks_per_batch> top_word;  ///< U, in 31 bits.
  std::array<std::uint32_t, blocks_per_batch> top_rank;  ///< U^(1/32), in 15 bits.
  std::array<std::uint32_t, blocks_per_batch> top_place;
};

class Mxfp4Source final : public Source {
 public:
  Mxfp4Source(const TensorType& type, const Recipe& recipe, std::uint64_t key)
      : Source(type),
        key_(key),
        uniform_(recipe.distribution == Distribution::uniform),
        scales_(recipe.encoding == Encoding::mxfp4_scales),
        least_scale_(std::ilogb(recipe.scale) - binades_below_scale - 2 + mxfp4_scale_bias) {
    for (int index = 0; index < drawn_binades; ++index) {
      const double unit = mxfp4_scale_value(least_scale_ + index) / recipe.scale;
      const auto rank = [&](double x) { return magnitude_rank(recipe.distribution, x * unit); };
      const auto top_word = [&](double x) {
        return static_cast<std::int32_t>(std::pow(rank(x), mxfp4_block) * INT32_MAX);
      };
      Binade& binade = binades_[index];
      binade.last_word = top_word(8);
      binade.last_word_of_four = top_word(5);
      for (std::size_t code = 0; code < binade.steps.size(); ++code) {
        const double step = rank((mxfp4_magnitudes[code] + mxfp4_magnitudes[code + 1]) / 2);
        binade.steps[code].fill(static_cast<std::int16_t>(std::lround(step * 0x1p15) - 1));
      }
    }
  }

  void read(int64_t first, int64_t count, void* out) const override {
    const int64_t batch_bytes = int64_t{blocks_per_batch} * (scales_ ? 1 : bytes_per_block);
    std::array<std::uint8_t, std::size_t{blocks_per_batch} * bytes_per_block>
        bytes;  // NOLINT(*-member-init)
    for (int64_t done = 0; done < count;) {
      const int64_t skipped = (first + done) % batch_bytes;
      const Range part{skipped, std::min(batch_bytes, skipped + count - done)};
      const std::uint64_t key = derive_key(key_, (first + done) / batch_bytes);
      vectorised([&] {
        if (scales_) {
          draw_scales(key, bytes.data());
        } else {
          draw_codes(key, {part.begin / bytes_per_block, ceil_div(part.end, bytes_per_block)},
                     bytes.data());
        }
      });
      std::memcpy(static_cast<char*>(out) + done, &bytes[part.begin], part.size());
      done += part.size();
    }
  }

 private:
  struct Binade {
    std::int32_t last_word;          ///< The largest U that stays in this binade.
    std::int32_t last_word_of_four;  ///< Up to this U the largest element is 4, and then 6.
    /// The last rank of each code but the last, in 15 bits, once for each lane.
    std::array<std::array<std::int16_t, mxfp4_block>, 7> steps;
  };

  /// A batch's counters are one for each byte, and then two for each block.
  static std::uint32_t head_word(std::uint64_t key, int block, int which) {
    return random_word(key, (bytes_per_block + which) * blocks_per_batch + block);
  }

  void draw_binades(std::uint64_t key, BlockHeads& heads) const {
    for (int block = 0; block < blocks_per_batch; ++block) {
      const auto word = static_cast<std::int32_t>(head_word(key, block, 0) >> 1);
      std::uint32_t binade = 0;
#pragma GCC unroll 16
      for (int below = 0; below < drawn_binades - 1; ++below) {
        binade += word > binades_[below].last_word ? 1 : 0;
      }
      heads.top_word[block] = word;
      heads.binade[block] = binade;
    }
  }

  void draw_scales(std::uint64_t key, std::uint8_t* scales) const {
    BlockHeads heads;  // NOLINT(*-member-init): what is read is drawn first.
    draw_binades(key, heads);
    for (int block = 0; block < blocks_per_batch; ++block) {
      scales[block] = uniform_ ? least_uniform_scale + heads.top_word[block] % 4
                               : least_scale_ + heads.binade[block];
    }
  }

  void draw_codes(std::uint64_t key, Range blocks, std::uint8_t* bytes) const {
    const auto begin = static_cast<int>(blocks.begin);
    const auto end = static_cast<int>(blocks.end);
    // NOLINTBEGIN(*-member-init): what is read is drawn first.
    std::array<std::uint32_t, std::size_t{blocks_per_batch} * bytes_per_block> words;
    BlockHeads heads;
    // NOLINTEND(*-member-init)
    for (int i = begin * bytes_per_block; i < end * bytes_per_block; ++i) {
      words[i] = random_word(key, i);
    }
    if (!uniform_) {
      draw_binades(key, heads);
      for (int block = begin; block < end; ++block) {
        const float u = static_cast<float>(static_cast<int>(heads.top_word[block])) * 0x1p-31F;
        const float rank = std::sqrt(std::sqrt(std::sqrt(std::sqrt(std::sqrt(u)))));
        heads.top_rank[block] = static_cast<int>(rank * 0x1p15F);
        heads.top_place[block] = head_word(key, block, 1) % mxfp4_block;
      }
      for (int block = begin; block < end; ++block) {
        make_codes(heads, block, words.data() + int64_t{block} * bytes_per_block);
      }
    }
    for (int i = begin * bytes_per_block; i < end * bytes_per_block; ++i) {
      bytes[i] = (words[i] & 0x0FU) | (words[i] >> 12 & 0xF0U);
    }
  }

  /// Turns each half of a block's random words into a code.
  void make_codes(const BlockHeads& heads, int block, std::uint32_t* words) const {
    const Binade& binade = binades_[heads.binade[block]];
    const auto top_rank = static_cast<std::uint16_t>(heads.top_rank[block]);
    const auto top_place = static_cast<std::uint16_t>(heads.top_place[block]);
    const std::uint16_t top_code =
        static_cast<std::int32_t>(heads.top_word[block]) > binade.last_word_of_four ? 7 : 6;
    std::array<std::uint16_t, mxfp4_block> halves;  // NOLINT(*-member-init)
    std::memcpy(halves.data(), words, sizeof halves);
#pragma omp simd
    for (int i = 0; i < mxfp4_block; ++i) {
      const auto rank = static_cast<std::int16_t>(std::uint32_t{halves[i]} * top_rank >> 16);
      std::uint16_t code = 0;
#pragma GCC unroll 7
      for (int step = 0; step < 7; ++step) code += rank > binade.steps[step][i] ? 1 : 0;
      const std::uint16_t sign = halves[i] << 3 & 8;
      halves[i] = (places_[i] == top_place ? top_code : code) | sign;
    }
    std::memcpy(words, halves.data(), sizeof halves);
  }

  std::uint64_t key_;
  bool uniform_;
  bool scales_;
  int least_scale_;
  std::array<Binade, drawn_binades> binades_{};
  static constexpr auto places_ = [] {
    std::array<std::uint16_t, mxfp4_block> places{};
    std::iota(places.begin(), places.end(), 0);
    return places;
  }();
};

}  // namespace

SourcePtr generated_mxfp4(const TensorType& type, const Recipe& recipe, std::uint64_t key) {
  return std::make_shared<Mxfp4Source>(type, recipe, key);
}

}  // namespace kingpost
