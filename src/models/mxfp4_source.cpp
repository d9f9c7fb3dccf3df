// Sources that pass another through the library's own quantiser.
#include "models/mxfp4_source.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"
#include "kingpost/ops.h"
#include "kingpost/program.h"
#include "ops/model_parts/mxfp4.h"

namespace kingpost::llama {
namespace {

enum class Mxfp4Part : std::uint8_t { codes, scales, rounded };

Value mxfp4_part(const Value& x, Mxfp4Part part) {
  const Mxfp4 quantised = quantize_mxfp4(x);
  if (part == Mxfp4Part::rounded) return dequantize_mxfp4(quantised.codes, quantised.scales);
  return part == Mxfp4Part::codes ? quantised.codes : quantised.scales;
}

class Mxfp4Source final : public Source {
 public:
  Mxfp4Source(SourcePtr whole, Mxfp4Part part)
      : Source(mxfp4_part(Graph().input("x", whole->type()), part).type()),
        whole_(std::move(whole)),
        part_(part) {}

  void read(int64_t first, int64_t count, void* out) const override {
    if (count == 0) return;
    const int64_t per_block = type().shape[-1] * mxfp4_block / whole_->type().shape[-1];
    const Range blocks{first / per_block, ceil_div(first + count, per_block)};
    const int64_t step = std::min(blocks.size(), most_blocks);

    // The caller is one thread of a context that is busy compiling, so this has one of its own.
    Graph graph;
    const TensorType input{whole_->type().dtype, {step * mxfp4_block}};
    const Value result = mxfp4_part(graph.input("x", input), part_);
    const TensorType output = result.type();
    graph.output("y", result);
    Program program = compile(Context({.threads = 1}), graph);

    std::vector<std::byte> elements(byte_size(input));
    std::vector<std::byte> converted(byte_size(output));
    const int64_t size = element_size(output.dtype);
    for (int64_t block = blocks.begin; block < blocks.end; block += step) {
      const int64_t end_block = std::min(block + step, blocks.end);
      whole_->read(block * mxfp4_block, (end_block - block) * mxfp4_block, elements.data());
      program.run({{elements.data(), input}}, {{converted.data(), output}});
      const Range wanted{std::max(first, block * per_block),
                         std::min(first + count, end_block * per_block)};
      std::memcpy(static_cast<std::byte*>(out) + (wanted.begin - first) * size,
                  converted.data() + (wanted.begin - block * per_block) * size,
                  wanted.size() * size);
    }
  }

 private:
  /// So many stay in the second-level cache between their read and their conversion.
  static constexpr int64_t most_blocks = 1024;

  SourcePtr whole_;
  Mxfp4Part part_;
};

}  // namespace

Mxfp4Sources mxfp4_sources(const SourcePtr& source) {
  return {std::make_shared<Mxfp4Source>(source, Mxfp4Part::codes),
          std::make_shared<Mxfp4Source>(source, Mxfp4Part::scales)};
}

SourcePtr mxfp4_rounded_source(const SourcePtr& source) {
  return std::make_shared<Mxfp4Source>(source, Mxfp4Part::rounded);
}

}  // namespace kingpost::llama
