#include "backends/cpu/images/pixel_pieces.h"

#include <cmath>

#include "backends/cpu/images/weights.h"

namespace kingpost::cpu {
namespace {

/// In cycles of a core that does two multiply-adds a cycle.
class PieceCosts {
 public:
  PieceCosts(const ImageTask& p, const Cpu& cpu, bool reads_in_place)
      : p_(p),
        cpu_(cpu),
        reads_in_place_(reads_in_place),
        width_(ChannelBlocks(p.out_channels, cpu.routines).width),
        depth_(mean_depth(p)),
        whole_(whole_box(p.shape)) {}

  /// For the thread that has the most to do.
  double of(const Dims& piece) const {
    const Cuts cuts(whole_, piece);
    const int64_t count = cuts.count();
    const int64_t spans = ceil_div(p_.shape[channel_axis], piece[channel_axis]);
    const Range share = even_part(count, cpu_.threads(), 0);
    // A large share is judged by some of its boxes.
    const int64_t sampled = std::min<int64_t>(share.size(), 32);
    double multiplying = 0;
    for (int64_t i = 0; i < sampled; ++i) multiplying += arithmetic(cuts.at(i));
    multiplying *= real(share.size()) / real(sampled);

    const double l2 = real(cpu_.caches.l2) / 4;
    const double boxes = real(share.size());
    const double inputs = real(element_count(most_inputs_of(p_, piece)));
    const double sums = real(pixels_in(piece)) * real(piece[channel_axis]);
    const double weights =
        real(piece[channel_axis] * p_.in_channels) * real(p_.volume(&ConvAxis::taps));
    const double own_weights = weights * real(std::min(share.size(), spans));
    const double visits = p_.groups > 1 ? boxes : real(ceil_div(share.size(), spans));
    // What is in use and what is being fetched share L2.
    const double held = 2 * inputs + 2 * sums;
    const bool inputs_stay =
        (visits > 1 ? held : held - inputs) + std::min(2 * weights, l2 / 3) <= l2;
    const double streamed =
        (own_weights + held <= 0.8 * l2 ? own_weights : weights * boxes) +
        inputs * (inputs_stay ? visits : boxes * real(ceil_div(piece[channel_axis], width_)));
    // Nothing has fetched the first box's inputs and outputs.
    double waiting = 0.2 * streamed + 0.4 * inputs + 0.2 * sums;
    // Nor does the processor foresee one line of each pixel in a large image.
    if (spans > 1 && 4 * piece[channel_axis] <= cache_line && real(element_count(p_.shape)) > l2) {
      waiting += 0.5 * sums * boxes;
    }
    const double copying =
        reads_in_place_ ? 0 : (0.4 + 12 / real(pixels_in(piece))) * inputs * visits;
    // One thread may fall behind the others, which cannot help it within a box.
    const double slack = cpu_.threads() > 1 ? 0.02 * multiplying / boxes : 0;
    return std::max(multiplying, streamed / 1.5) + waiting + copying + 2500 * boxes + slack;
  }

 private:
  double arithmetic(const Box& box) const {
    const Dims sizes = box.sizes();
    const double vectors = real(width_ / cpu_.routines.lanes);
    const double rows = real(cpu_.routines.windows.tile_rows(width_));
    // A short tile waits for its weights.
    const auto tiles = [&](double pixels) {
      return std::max(pixels / 2, 1.9 * std::ceil(pixels / rows)) * vectors * (depth_ + 6) + 60;
    };
    const ConvAxis& x = p_.axes[2];
    const double lines = real(pixels_in(sizes) / sizes[4]);
    // Only the boxes at either end of a row have pixels whose windows reach into the padding.
    const int64_t margin = p_.transposed ? 0 : ceil_div(x.pad_begin, x.stride);
    const int64_t at_ends = std::max<int64_t>(margin - box.begin[4], 0) +
                            std::max<int64_t>(box.end[4] + margin - x.out, 0);
    const double edges = real(std::min(at_ends, sizes[4] - 1));
    const double blocks = real(sizes[channel_axis]) / real(std::min(width_, p_.out_channels));
    return blocks * (tiles(lines * (real(sizes[4]) - edges)) + 0.67 * edges * tiles(lines));
  }

  const ImageTask& p_;
  const Cpu& cpu_;
  bool reads_in_place_;
  int64_t width_;
  double depth_;
  Box whole_;
};

}  // namespace

int64_t pixel_channel_unit(const ImageTask& p, const Cpu& cpu) {
  return p.groups > 1 ? p.out_channels : ChannelBlocks(p.out_channels, cpu.routines).width;
}

double mean_depth(const ImageTask& p) {
  const double depth = real(p.in_channels) * real(p.volume(&ConvAxis::taps));
  return p.transposed ? depth * real(p.volume(&ConvAxis::in)) / real(p.volume(&ConvAxis::out))
                      : depth;
}

std::vector<PixelPiece> pixel_pieces(const ImageTask& p, const Cpu& cpu, bool reads_in_place) {
  const PieceCosts costs(p, cpu, reads_in_place);
  const int64_t channels = p.shape[channel_axis];
  const int64_t unit = pixel_channel_unit(p, cpu);
  std::vector<PixelPiece> found;
  for (int64_t pixels = std::min<int64_t>(pixels_in(p.shape), 4096);;
       pixels -= ceil_div(pixels, 6)) {
    for (const int64_t parts : {int64_t{1}, cpu.threads(), channels}) {
      Dims piece = sizes_with_pixels(p.shape, pixels);
      piece[channel_axis] = std::min(round_up(ceil_div(channels, parts), unit), channels);
      if (std::ranges::count(found, piece, &PixelPiece::sizes) == 0) {
        found.push_back({costs.of(piece), piece});
      }
    }
    if (pixels <= 12) break;
  }
  std::ranges::stable_sort(found, {}, &PixelPiece::cycles);
  return found;
}

}  // namespace kingpost::cpu
