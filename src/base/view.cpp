#include "base/view.h"

#include <cstring>

#include "base/dtype.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/shape.h"

namespace kingpost {
namespace {

/// Calls copy(byte offset in the view, byte offset in the dense range, bytes) for each run of
/// adjacent elements.
template <class Copy>
void for_each_run(const ConstView& view, int64_t first, int64_t count, Copy copy) {
  if (count == 0) return;
  const Dims& shape = view.type.shape;
  const int64_t size = element_size(view.type.dtype);
  if (is_dense(shape, view.strides)) return copy(first * size, 0, count * size);
  const int64_t step = view.strides[-1];
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, shape[-1] - (first + done) % shape[-1]);
    const int64_t start = offset_of(first + done, shape, view.strides);
    const int64_t run = step == 1 ? length : 1;
    for (int64_t i = 0; i < length; i += run) {
      copy((start + i * step) * size, (done + i) * size, run * size);
    }
    done += length;
  }
}

}  // namespace

void check_view(const ConstView& view, std::string_view name) {
  if (view.strides.rank() != 0 && view.strides.rank() != view.type.shape.rank()) {
    reject("{} has shape {} but strides {}", name, to_string(view.type.shape),
           to_string(view.strides));
  }
  if (view.data == nullptr && byte_size(view.type) != 0) reject("{} has a null pointer", name);
}

void gather(const ConstView& view, int64_t first, int64_t count, void* out) {
  for_each_run(view, first, count, [&](int64_t strided, int64_t dense, int64_t bytes) {
    std::memcpy(static_cast<char*>(out) + dense, static_cast<const char*>(view.data) + strided,
                bytes);
  });
}

void scatter(const void* elements, const View& view) {
  const int64_t count = element_count(view.type.shape);
  for_each_run(view, 0, count, [&](int64_t strided, int64_t dense, int64_t bytes) {
    std::memcpy(static_cast<char*>(view.data) + strided, static_cast<const char*>(elements) + dense,
                bytes);
  });
}

}  // namespace kingpost
