#include "harness/worker/case_caller.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "harness/failure.h"

namespace kingpost {

CaseCaller::CaseCaller(Executor& executor, const Job& job, const FrameLayout& layout,
                       std::byte* shared)
    : in_place_(layout.in_place),
      frame_bytes_(layout.bytes),
      frame_(in_place_ ? 0 : layout.bytes),
      prepared_(executor.prepare(job)) {
  std::byte* frame = in_place_ ? shared : frame_.data();
  for (std::size_t i = 0; i < job.workload.inputs.size(); ++i) {
    if (const auto offset = layout.inputs.at(i)) {
      writable_inputs_.push_back({frame + *offset, job.workload.inputs[i].type});
      inputs_.push_back(writable_inputs_.back());
    }
  }
  constexpr int64_t pieces_per_output = 64;
  int64_t covered = 0;
  for (std::size_t i = 0; i < job.workload.outputs.size(); ++i) {
    const int64_t offset = layout.outputs.at(i);
    const int64_t bytes = byte_size(job.workload.outputs[i].type);
    outputs_.push_back({frame + offset, job.workload.outputs[i].type});
    for (int64_t piece = 0; piece < pieces_per_output; ++piece) {
      const Range part = even_part(bytes, pieces_per_output, piece, cache_line);
      if (part.size() > 0) output_pieces_.push_back({offset + part.begin, offset + part.end});
    }
    other_pieces_.push_back({covered, offset});
    covered = offset + bytes;
  }
  other_pieces_.push_back({covered, layout.bytes});
}

double CaseCaller::run(std::byte* shared_frame, int64_t flush_bytes) {
  if (in_place_) return call_on_new_frame(flush_bytes);
  // In a random order, the copy cannot trail behind a thread that is still writing the outputs.
  std::shuffle(output_pieces_.begin(), output_pieces_.end(), random_);
  std::memcpy(frame_.data(), shared_frame, frame_.size());
  const double ns = call_on_new_frame(flush_bytes);
  copy_back(shared_frame, output_pieces_);
  copy_back(shared_frame, other_pieces_);
  for (const Range& piece : output_pieces_) {
    if (std::memcmp(shared_frame + piece.begin, frame_.data() + piece.begin, piece.size()) != 0) {
      throw Failure(Status::policy_violation,
                    "the output changed after the call had returned: work was left on another "
                    "thread");
    }
  }
  return ns;
}

double CaseCaller::call_on_new_frame(int64_t flush_bytes) {
  prepared_->upload(writable_inputs_, outputs_);
  const double ns = repeat(1, flush_bytes);
  prepared_->download(writable_inputs_, outputs_);
  return ns;
}

double CaseCaller::repeat(int64_t calls, int64_t flush_bytes) {
  if (flush_bytes > 0) flush(flush_bytes);
  return prepared_->time([this, calls] {
    for (int64_t call = 0; call < calls; ++call) prepared_->call(inputs_, outputs_);
  });
}

void CaseCaller::bind(const Mapping& shared, int64_t frames) {
  if (frames <= std::ssize(bound_)) return;
  if (!in_place_) shared.populate({0, frames * frame_bytes_});
  const std::byte* own = in_place_ ? shared.data() : frame_.data();
  while (std::ssize(bound_) < frames) {
    std::byte* frame = shared.data() + std::ssize(bound_) * frame_bytes_;
    const auto moved = [&](const View& view) {
      return View{frame + (static_cast<std::byte*>(view.data) - own), view.type};
    };
    BoundFrame& bound = bound_.emplace_back();
    for (const View& input : writable_inputs_) bound.inputs.push_back(moved(input));
    for (const View& output : outputs_) bound.outputs.push_back(moved(output));
  }
}

void CaseCaller::flush(int64_t bytes) {
  if (prepared_->flush_caches()) return;
  if (filler_.size() < bytes) {
    filler_ = AlignedMemory(bytes);
    std::memset(filler_.data(), 1, bytes);  // Untouched pages would all be one page of zeros.
  }
  const volatile char* filler = filler_.as<char>();
  for (int64_t offset = 0; offset < bytes; offset += cache_line) {
    [[maybe_unused]] const char line = filler[offset];
  }
}

void CaseCaller::copy_back(std::byte* shared_frame, const std::vector<Range>& pieces) const {
  for (const Range& piece : pieces) {
    std::memcpy(shared_frame + piece.begin, frame_.data() + piece.begin, piece.size());
  }
}

}  // namespace kingpost
