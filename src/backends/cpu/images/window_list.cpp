#include "backends/cpu/images/window_list.h"

#include <numeric>

namespace kingpost::cpu {

WindowList::WindowList(const ConvGeometry& g, std::optional<std::array<Range, 3>> counted)
    : g_(g), counted_(counted) {
  for (int i = 0; i < 3; ++i) {
    const ConvAxis& a = g.axes[i];
    const int64_t common = std::gcd(a.stride, a.dilation);
    axes_[i] = g.transposed ? Axis{a.stride, 1, a.stride / common, -a.dilation / common}
                            : Axis{1, a.stride, 1, a.dilation};
  }
}

int64_t WindowList::most_kinds(int64_t pixels) const {
  int64_t kinds = 1;
  for (int i = 0; i < 3; ++i) {
    // A run ends where a tap enters or leaves the input, or what is counted.
    const int64_t runs = std::min(4 * g_.axes[i].taps + axes_[i].output_step, g_.axes[i].out);
    kinds = std::min(kinds * runs, pixels);
  }
  return kinds;
}

int64_t WindowList::words_for(int64_t pixels) const {
  return checked_add(checked_mul(most_kinds(pixels), sizeof(Kind) / 4),
                     checked_mul(pixels, sizeof(Windows::Row) / 4));
}

WindowList::Run WindowList::run_at(int axis, int64_t output) const {
  const ConvAxis& a = g_.axes[axis];
  if (!g_.transposed) {
    const Range taps = a.taps_within(output, {0, a.in});
    const int64_t divisor = counted_ ? a.taps_within(output, (*counted_)[axis]).size() : 1;
    const int64_t first = taps.size() > 0 ? taps.begin : 0;
    return {output, 1,           output * a.stride + first * a.dilation - a.pad_begin,
            first,  taps.size(), divisor};
  }
  const int64_t place = output + a.pad_begin;
  const int64_t step = axes_[axis].tap_step;
  const int64_t end = std::min(a.taps, place / a.dilation + 1);
  const int64_t least = std::max<int64_t>(ceil_div(place - (a.in - 1) * a.stride, a.dilation), 0);
  for (int64_t tap = least; tap < std::min(end, least + step); ++tap) {
    const int64_t reach = place - tap * a.dilation;
    if (reach % a.stride == 0) return {output, 1, reach / a.stride, tap, ceil_div(end - tap, step)};
  }
  return {output, 1};
}

Range WindowList::interior(int axis) const {
  const ConvAxis& a = g_.axes[axis];
  const int64_t reach = (a.taps - 1) * a.dilation;
  if (g_.transposed) return {reach - a.pad_begin, (a.in - 1) * a.stride - a.pad_begin + 1};
  const int64_t room = a.in + a.pad_begin - reach;
  return {ceil_div(a.pad_begin, a.stride), room > 0 ? ceil_div(room, a.stride) : 0};
}

void WindowList::load() {
  for (int i = 0; i < 3; ++i) {
    Axis& axis = axes_[i];
    const Range alike = interior(i);
    for (int64_t phase = 0; phase < std::min(axis.output_step, g_.axes[i].out); ++phase) {
      for (int64_t output = phase; output < g_.axes[i].out;) {
        Run run = run_at(i, output);
        if (output >= alike.begin && output < alike.end) {
          run.count = ceil_div(std::min(alike.end, g_.axes[i].out) - output, axis.output_step);
        }
        Run* last = output == phase ? nullptr : &axis.runs.back();
        if (last != nullptr && last->first_tap == run.first_tap && last->taps == run.taps &&
            last->divisor == run.divisor) {
          last->count += run.count;
        } else {
          axis.runs.push_back(run);
        }
        output += run.count * axis.output_step;
      }
    }
  }
}

WindowList::Run WindowList::Axis::clipped(Run run, Range outputs) const {
  const auto index_of = [&](int64_t output) {
    const int64_t distance = output - run.output;
    return std::clamp<int64_t>(output_step == 1 ? distance : ceil_div(distance, output_step), 0,
                               run.count);
  };
  const int64_t skipped = index_of(outputs.begin);
  run.count = index_of(outputs.end) - skipped;
  run.output += skipped * output_step - outputs.begin;
  run.input += skipped * input_step;
  return run;
}

std::span<const WindowList::Kind> WindowList::list(const Box& box, const Pixels& x,
                                                   const Dims& pixel_steps, void* room) const {
  auto* const kinds = static_cast<Kind*>(room);
  Kind* kind = kinds;
  auto* row = reinterpret_cast<Windows::Row*>(kinds + most_kinds(pixels_in(box.sizes())));
  std::array<Run, 3> runs;

  const auto add_kind = [&] {
    *kind = {{.rows = row, .a = x.data}};
    Windows& windows = kind->windows;
    Windows::Row first{x.offset + box.begin[batch_axis] * x.strides[batch_axis], 0};
    std::array<Windows::Row, 3> steps{};
    double divisor = 1;
    for (int64_t i = 2, taps_within = 1; i >= 0; taps_within *= g_.axes[i--].taps) {
      const int64_t stride = x.strides[spatial_axis + static_cast<int>(i)];
      const int64_t step = pixel_steps[spatial_axis + static_cast<int>(i)];
      first = {first.a + runs[i].input * stride, first.pixel + runs[i].output * step};
      steps[i] = {axes_[i].input_step * stride, axes_[i].output_step * step};
      windows.taps[i] = {runs[i].taps, axes_[i].tap_input_step * stride,
                         axes_[i].tap_step * taps_within};
      kind->first_tap += runs[i].first_tap * taps_within;
      divisor *= real(runs[i].divisor);
    }
    for (int64_t image = 0; image < box.size(batch_axis); ++image) {
      for (int64_t z = 0; z < runs[0].count; ++z) {
        for (int64_t y = 0; y < runs[1].count; ++y) {
          Windows::Row next{
              first.a + image * x.strides[batch_axis] + z * steps[0].a + y * steps[1].a,
              first.pixel + image * pixel_steps[batch_axis] + z * steps[0].pixel +
                  y * steps[1].pixel};
          for (const Windows::Row* end = row + runs[2].count; row != end; ++row) {
            *row = next;
            next = {next.a + steps[2].a, next.pixel + steps[2].pixel};
          }
        }
      }
    }
    windows.row_count = row - windows.rows;
    windows.run = runs[2].count;
    if (!g_.transposed && g_.axes[2].dilation == 1) windows.run_stride = g_.axes[2].stride;
    if (counted_) windows.scale = static_cast<float>(1 / divisor);
    ++kind;
  };
  const auto for_runs = [&](int axis, const auto& body) {
    for (const Run& run : axes_[axis].runs) {
      runs[axis] = axes_[axis].clipped(run, box.along(spatial_axis + axis));
      if (runs[axis].count > 0) body();
    }
  };
  for_runs(0, [&] { for_runs(1, [&] { for_runs(2, add_kind); }); });
  return {kinds, kind};
}

}  // namespace kingpost::cpu
