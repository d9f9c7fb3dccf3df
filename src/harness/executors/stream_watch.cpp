#include "harness/executors/stream_watch.h"

#include "base/shape.h"
#include "harness/failure.h"

namespace kingpost {
namespace {

/// The driver promises a strided copy only for pitches like its own, which are multiples of this.
constexpr int64_t sampled_row_bytes = 512;
constexpr int64_t sampled_rows = 32;
constexpr int64_t sample_bytes = sampled_rows * sampled_row_bytes;

Rows random_rows(int64_t bytes, std::mt19937_64& random) {
  if (bytes <= sample_bytes) return {0, bytes, bytes, 1};
  const int64_t rows = bytes / sampled_row_bytes;
  const int64_t step = rows / sampled_rows;
  const auto first = static_cast<int64_t>(random() % (rows - (sampled_rows - 1) * step));
  return {first * sampled_row_bytes, step * sampled_row_bytes, sampled_row_bytes, sampled_rows};
}

}  // namespace

StreamWatch::StreamWatch(Backend& backend, std::vector<Address> outputs)
    : backend_(backend),
      outputs_(std::move(outputs)),
      stream_(open_cuda_stream(backend.queue())),
      before_(backend.allocate(std::ssize(outputs_) * sample_bytes)),
      after_(backend.allocate(std::ssize(outputs_) * sample_bytes)) {}

void StreamWatch::begin(std::span<const View> outputs) {
  rows_.clear();
  for (const View& output : outputs) rows_.push_back(random_rows(byte_size(output.type), random_));
  uploaded_ = sample_of(outputs);
}

double StreamWatch::time(const std::function<void()>& work) {
  gather(*before_);
  stream_->start_timer();
  work();
  stream_->stop_timer();
  gather(*after_);
  return stream_->drain();
}

void StreamWatch::end(std::span<const View> outputs) {
  const char* fault = read(*before_) != uploaded_ ? "was written before the stream reached the call"
                      : read(*after_) != sample_of(outputs)
                          ? "changed after the stream had finished the call"
                          : nullptr;
  if (fault == nullptr) return;
  throw Failure(Status::policy_violation,
                std::string("the output ") + fault +
                    ": work was left on another stream. Launch on call->stream, or make your "
                    "stream wait for it first and it for yours last");
}

std::vector<std::byte> StreamWatch::sample_of(std::span<const View> outputs) const {
  std::vector<std::byte> sample;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const Rows& rows = rows_[i];
    for (int64_t row = 0; row < rows.count; ++row) {
      const auto* start =
          static_cast<const std::byte*>(outputs[i].data) + rows.first + row * rows.pitch;
      sample.insert(sample.end(), start, start + rows.width);
    }
  }
  return sample;
}

std::vector<std::byte> StreamWatch::read(const Buffer& sample) const {
  std::vector<std::byte> slots(rows_.size() * sample_bytes);
  backend_.read(sample.address(), {slots.data(), {DType::u8, {std::ssize(slots)}}});
  std::vector<std::byte> used;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const std::byte* slot = slots.data() + i * sample_bytes;
    used.insert(used.end(), slot, slot + rows_[i].bytes());
  }
  return used;
}

void StreamWatch::gather(const Buffer& sample) {
  Address slot = sample.address();
  for (std::size_t i = 0; i < rows_.size(); ++i, slot.offset += sample_bytes) {
    stream_->gather(outputs_[i], rows_[i], slot);
  }
}

}  // namespace kingpost
