#include "backends/cpu/quantized/coded_panels.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "base/generated.h"

namespace kingpost::cpu {
namespace {

/// A byte for each of `count` codes, and then zeros.
std::array<std::uint32_t, 2> eight_codes(const CodedMatrix& matrix, const std::uint8_t* row,
                                         int64_t first, int64_t count) {
  std::uint64_t bytes = 0;
  if (count == 8 && matrix.bits == 8) {
    std::memcpy(&bytes, row + first, 8);
  } else if (count == 8 && first % 2 == 0) {
    std::memcpy(&bytes, row + first / 2, 4);
    bytes = (bytes | bytes << 16) & 0x0000ffff0000ffffU;
    bytes = (bytes | bytes << 8) & 0x00ff00ff00ff00ffU;
    bytes = (bytes | bytes << 4) & 0x0f0f0f0f0f0f0f0fU;
  } else {
    for (int64_t i = 0; i < count; ++i) {
      bytes |= static_cast<std::uint64_t>(matrix.code_at(row, first + i)) << 8 * i;
    }
  }
  return std::bit_cast<std::array<std::uint32_t, 2>>(bytes);
}

}  // namespace

CodedPanels::CodedPanels(const Task& task, const CodedMatrix& matrix, std::array<int, 3> operands,
                         const ByteRoutines& routines)
    : matrix_(matrix),
      width_(routines.panel_columns),
      layout_{matrix.bits, matrix.groups, 2 * ceil_div(matrix.group(), 8),
              task.operands[operands[1]].type.dtype, operands[2] >= 0} {
  bool are_constants = true;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    slots_[i] = Slot(task, operands[i]);
    if (operands[i] < 0) continue;
    sources_[i] = own_constant(task, operands[i]);
    are_constants = are_constants && sources_[i];
  }
  if (!are_constants) sources_ = {};
}

bool CodedPanels::packs(int operand) const {
  return is_constant() && std::ranges::count(slots_, operand, &Slot::operand) != 0;
}

std::array<int64_t, 3> CodedPanels::row_bytes() const {
  return {matrix_.row_bytes(), matrix_.groups * element_size(layout_.scale_type),
          layout_.has_zeros ? matrix_.groups : 0};
}

CodedPanels::Rows CodedPanels::rows_at(const Launch& launch, int64_t row) const {
  Rows rows{};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = static_cast<const std::uint8_t*>(slots_[i].in(launch).data) + row * row_bytes()[i];
  }
  return rows;
}

void CodedPanels::load(Cpu& cpu) {
  if (!is_constant()) return;
  const std::string key = fmt::format(
      "groups of {} bits, {} x {} by {}: {}; {}", matrix_.bits, matrix_.rows, matrix_.groups,
      width_, source_key(*sources_[1]), sources_[2] ? source_key(*sources_[2]) : "");
  packed_ = cpu.constants.get(sources_[0], key, [&] {
    auto buffer = cpu.weight_buffer(bytes());
    cpu.pool.for_each(count(), [&](int64_t panel, int /*thread*/) {
      const int64_t rows = std::min(width_, matrix_.rows - panel * width_);
      std::array<std::vector<std::uint8_t>, 3> parts;
      for (std::size_t i = 0; i < parts.size() && sources_[i]; ++i) {
        const int64_t each = row_bytes()[i] / element_size(slots_[i].dtype);
        parts[i].resize(rows * row_bytes()[i]);
        sources_[i]->read(panel * width_ * each, rows * each, parts[i].data());
      }
      write_panel({parts[0].data(), parts[1].data(), parts[2].data()}, panel,
                  pointer<std::uint8_t>(buffer->address()));
    });
    return buffer;
  });
}

void CodedPanels::lay_out(const Launch& launch, int64_t panel, std::uint8_t* all) const {
  write_panel(rows_at(launch, panel * width_), panel, all);
}

void CodedPanels::write_panel(const Rows& rows, int64_t panel, std::uint8_t* all) const {
  const int64_t group = matrix_.group();
  const int64_t scale_size = element_size(layout_.scale_type);
  const int64_t columns = std::min(width_, matrix_.rows - panel * width_);
  std::uint8_t* out = all + panel * panel_bytes();
  if (columns < width_) std::memset(out, 0, panel_bytes());
  for (int64_t g = 0; g < matrix_.groups; ++g, out += panel_bytes() / matrix_.groups) {
    std::uint8_t* scales = out + layout_.code_bytes() * width_;
    for (int64_t j = 0; j < columns; ++j) {
      const std::uint8_t* row = rows[0] + j * matrix_.row_bytes();
      for (int64_t k = 0; k < group; k += 8) {
        auto words = eight_codes(matrix_, row, g * group + k, std::min<int64_t>(8, group - k));
        if (matrix_.bits == 4) words[0] |= words[1] << 4;
        std::uint8_t* place = out + k * matrix_.bits / 8 * width_ + 4 * j;
        std::memcpy(place, words.data(), 4);
        if (matrix_.bits == 8) std::memcpy(place + 4 * width_, &words[1], 4);
      }
      const int64_t index = j * matrix_.groups + g;
      std::memcpy(scales + j * scale_size, rows[1] + index * scale_size, scale_size);
      if (layout_.has_zeros) scales[width_ * scale_size + j] = rows[2][index];
    }
  }
}

void CodedPanels::read_row(const Launch& launch, int64_t row, float* out) const {
  const int64_t j = row % width_;
  const int64_t scale_size = element_size(layout_.scale_type);
  const Rows plain = is_constant() ? Rows{} : rows_at(launch, row);
  for (int64_t g = 0; g < matrix_.groups; ++g) {
    const std::uint8_t* codes = is_constant() ? constant() + (row / width_ * matrix_.groups + g) *
                                                                 (panel_bytes() / matrix_.groups)
                                              : nullptr;
    double scale = 0;
    to_doubles(is_constant() ? codes + layout_.code_bytes() * width_ + j * scale_size
                             : plain[1] + g * scale_size,
               layout_.scale_type, 1, &scale);
    for (int64_t k = 0; k < matrix_.group(); ++k) {
      const int code = !is_constant() ? matrix_.code_at(plain[0], g * matrix_.group() + k)
                       : matrix_.bits == 8
                           ? codes[(k / 4 * width_ + j) * 4 + k % 4]
                           : codes[(k / 8 * width_ + j) * 4 + k % 4] >> (k & 4) & 15;
      *out++ = static_cast<float>((code - matrix_.usual_zero()) * scale);
    }
  }
}

}  // namespace kingpost::cpu
