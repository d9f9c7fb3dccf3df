#include "base/overlaps.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/layout.h"
#include "base/shape.h"

namespace kingpost {

void Overlaps::reserve(std::size_t views) {
  spans_.reserve(views);
  meets_earlier_.reserve(views);
}

void Overlaps::clear() {
  spans_.clear();
  meets_earlier_.clear();
}

void Overlaps::add(const ConstView& view) {
  const std::size_t index = meets_earlier_.size();
  meets_earlier_.push_back(false);
  const int64_t bytes = byte_size(view.type);
  if (bytes == 0) return;
  const auto start = reinterpret_cast<std::intptr_t>(view.data);
  if (view.strides.rank() == 0) return spans_.push_back({start, start + bytes, index});
  const int64_t size = element_size(view.type.dtype);
  const Range elements = reach(view.type.shape, view.strides);
  spans_.push_back({start + elements.begin * size, start + elements.end * size, index});
}

void Overlaps::find() {
  std::ranges::sort(spans_, {}, &Span::begin);
  for (auto span = spans_.begin(); span != spans_.end(); ++span) {
    for (auto other = span + 1; other != spans_.end() && other->begin < span->end; ++other) {
      meets_earlier_[std::max(span->index, other->index)] = true;
    }
  }
}

}  // namespace kingpost
