#include "harness/dumps/npy.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost {
namespace {

class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, std::string_view descr, const Dims& shape)
      : path_(path), file_(path, std::ios::binary) {
    std::string sizes;
    for (const int64_t size : shape) sizes += fmt::format("{}, ", size);
    std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);
    // The elements start at a multiple of 64, after the magic, the version and the length.
    const int64_t length = round_up(10 + std::ssize(header) + 1, 64) - 10;
    header.resize(length - 1, ' ');
    const std::string start = std::string("\x93NUMPY\x01\x00", 8) +
                              static_cast<char>(length % 256) + static_cast<char>(length / 256) +
                              header + '\n';
    write(start.data(), std::ssize(start));
  }

  void write(const void* data, int64_t bytes) {
    if (file_.write(static_cast<const char*>(data), bytes).flush()) return;
    fail(ErrorKind::runtime, "cannot write {}: {}", path_.string(),
         std::generic_category().message(errno));
  }

 private:
  std::filesystem::path path_;
  std::ofstream file_;
};

std::string_view npy_descr(DType dtype) {
  switch (dtype) {
    case DType::f16: return "<f2";
    case DType::u8: return "|u1";
    case DType::boolean: return "|b1";
    case DType::i8: return "|i1";
    case DType::i32: return "<i4";
    case DType::i64: return "<i8";
    default: return "<f4";
  }
}

}  // namespace

std::string npy_stem(std::string_view name) {
  const bool is_like_an_output = name.ends_with(".got") || name.ends_with(".wanted");
  std::string stem;
  for (const unsigned char c : name) {
    if (c == '/' || c == '%' || c < ' ' || (c == '.' && is_like_an_output)) {
      stem += fmt::format("%{:02X}", c);
    } else {
      stem += static_cast<char>(c);
    }
  }
  return stem;
}

void write_npy(const std::filesystem::path& path, const Source& source) {
  const auto& [dtype, shape] = source.type();
  NpyWriter writer(path, npy_descr(dtype), shape);
  constexpr int64_t block = int64_t{1} << 16;
  std::vector<std::uint16_t> raw(2 * block);
  std::vector<float> wide(block);
  const int64_t total = element_count(shape);
  for (int64_t first = 0; first < total; first += block) {
    const int64_t count = std::min(block, total - first);
    source.read(first, count, raw.data());
    if (dtype == DType::bf16) {
      std::transform(raw.begin(), raw.begin() + count, wide.begin(), bf16_to_float);
      writer.write(wide.data(), count * element_size(DType::f32));
    } else {
      writer.write(raw.data(), count * element_size(dtype));
    }
  }
}

void write_npy(const std::filesystem::path& path, const Dims& shape, const double* values) {
  NpyWriter(path, "<f8", shape).write(values, checked_mul(element_count(shape), sizeof(double)));
}

}  // namespace kingpost
