// kingpost's decoder, as a worker serves it.
#include <algorithm>
#include <utility>

#include "graph/access.h"
#include "harness/cases/llama/llama.h"
#include "harness/inputs/generator.h"
#include "harness/timing/stopwatch.h"
#include "models/decoder.h"
#include "suites/llama_case.h"

namespace kingpost {
namespace {

llama::DecoderOptions decoder_options(const LlamaCase& llama, Math math) {
  return {.capacity = llama.prompt + llama.tokens,
          .weights = llama.weights,
          .cache = llama.cache,
          .compile = {.math = math}};
}

class PreparedLlama final : public Prepared {
 public:
  explicit PreparedLlama(const Job& job)
      : case_(llama_case_of(job.workload)),
        math_(job.math),
        context_(job.context),
        decoder_(context_, llama_model_of(job.workload, job.seed), decoder_options(case_, math_)) {}

  void call(std::span<const ConstView> inputs, std::span<const View> outputs) override {
    tokens_ = static_cast<const llama::Token*>(inputs[0].data);
    logits_ = static_cast<float*>(outputs[0].data);
    const Stopwatch watch;
    decoder_.reset();
    std::ranges::copy(decoder_.feed({tokens_, tokens_ + case_.prompt}), logits_);
    prefill_ns_ += watch.ns();
    decode();
  }

  Preparation preparation() const override { return {.inexact = math_ == Math::fast}; }

  std::optional<DeviceInfo> device() const override {
    const Backend& backend = *Access::backend(context_);
    return backend.uses_host_memory() ? std::nullopt : std::optional(backend.info());
  }

  bool flush_caches() override {
    if (!device()) return false;
    Access::backend(context_)->flush_caches();
    Access::backend(context_)->wait();  // The host's clock starts next.
    return true;
  }

  std::optional<double> take_prefill_ns() override { return std::exchange(prefill_ns_, 0); }

  void decode() override {
    decoder_.reset(case_.prompt);
    for (int64_t step = 0; step < case_.tokens; ++step) {
      float* row = logits_ + (step + 1) * case_.config.vocabulary;
      decoder_.feed({tokens_ + case_.prompt + step, 1}, {row, row + case_.config.vocabulary});
    }
  }

 private:
  LlamaCase case_;
  Math math_;
  Context context_;
  llama::Decoder decoder_;
  const llama::Token* tokens_ = nullptr;
  float* logits_ = nullptr;
  double prefill_ns_ = 0;
};

}  // namespace

llama::Model llama_model_of(const Workload& workload, std::uint64_t seed) {
  const LlamaCase llama = llama_case_of(workload);
  if (!llama.folder.empty()) return llama::open_model(llama.folder);
  llama::Model model{llama.config, {}};
  for (const Workload::Input& weight : seeded_llama_weights(llama)) {
    model.weights[weight.name] = generated_source(weight.type, weight.recipe, seed);
  }
  return model;
}

std::unique_ptr<Prepared> prepare_llama(const Job& job) {
  return std::make_unique<PreparedLlama>(job);
}

int64_t llama_decoder_bytes(const Context& context, Math math, const Workload& workload) {
  return llama::decoder_memory(context, llama_model_of(workload, 0),
                               decoder_options(llama_case_of(workload), math))
      .total();
}

}  // namespace kingpost
