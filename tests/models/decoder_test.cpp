// What holds whatever the weights are. tests/package compares the logits with transformers'.
#include "models/decoder.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/shape.h"
#include "kingpost/ops.h"
#include "support/errors.h"

namespace kingpost::llama {
namespace {

using testing::fails_with;

class Waves final : public Source {
 public:
  Waves(const Dims& shape, int64_t phase) : Source({DType::f32, shape}), phase_(phase) {}

  void read(int64_t first, int64_t count, void* out) const override {
    for (int64_t i = 0; i < count; ++i) {
      const auto at = static_cast<double>(first + i + phase_);
      static_cast<float*>(out)[i] = static_cast<float>(0.3 * std::sin(at * at));
    }
  }

 private:
  int64_t phase_;
};

constexpr int64_t small_vocabulary = 53;

Model small_model() {
  Model model{{.vocabulary = small_vocabulary,
               .width = 32,
               .hidden = 64,
               .layers = 2,
               .heads = 4,
               .kv_heads = 2,
               .head_width = 8,
               .context = 64,
               .tied = true},
              {}};
  for (const auto& [name, shape] : weight_shapes(model.config)) {
    model.weights[name] = std::make_shared<Waves>(shape, 1000 * std::ssize(model.weights));
  }
  return model;
}

void expect_logits(std::span<const float> got, const std::vector<float>& all, int64_t row) {
  for (int64_t i = 0; i < small_vocabulary; ++i) {
    ASSERT_NEAR(got[i], all[row * small_vocabulary + i], 1e-5) << "after token " << row;
  }
}

TEST(Decoder, LogitsDoNotDependOnHowTheTokensAreFed) {
  std::vector<Token> tokens(23);
  std::iota(tokens.begin(), tokens.end(), 30);
  const std::span<const Token> text = tokens;
  for (const WeightFormat format : {WeightFormat::stored, WeightFormat::mxfp4}) {
    const Context context({.threads = 2});
    std::vector<float> all(tokens.size() * small_vocabulary);
    Decoder(context, small_model(), {.capacity = 64, .weights = format}).feed(text, all);

    Decoder decoder(context, small_model(), {.capacity = 13, .chunk = 5, .weights = format});
    expect_logits(decoder.feed(text.first(12)), all, 11);
    expect_logits(decoder.feed(text.subspan(12, 1)), all, 12);
    decoder.reset(4);
    expect_logits(decoder.feed(text.subspan(4, 2)), all, 5);
    decoder.resize(23);
    std::vector<float> chunked(all.size());
    decoder.feed(text, chunked);
    for (int64_t row = 0; row < 23; ++row) {
      expect_logits(std::span(chunked).subspan(row * small_vocabulary), all, row);
    }
  }
}

TEST(Decoder, MayBeStoppedAtAnyCheckpoint) {
  const Context context({.threads = 1});
  const Model model = small_model();
  const DecoderOptions options{.capacity = 6, .chunk = 3};
  const std::vector<Token> tokens{1, 2, 3, 4, 5, 6};
  std::vector<float> all(tokens.size() * small_vocabulary);
  Decoder decoder(context, model, options);
  decoder.feed(tokens, all);

  int left = 0;
  const Checkpoint count_down = [&] {
    if (left-- == 0) throw std::runtime_error("stopped");
  };
  const auto stops_in = [&](const auto& work) {
    for (int stops = 0;; ++stops) {
      decoder.reset();
      left = stops;
      try {
        work(Checkpoints{count_down, count_down});
        return stops;
      } catch (const std::runtime_error&) {
        expect_logits(decoder.feed(tokens), all, 5);
      }
    }
  };
  EXPECT_GT(stops_in([&](const Checkpoints& at) { decoder.feed(tokens, at); }), 10);
  EXPECT_GT(stops_in([&](const Checkpoints& at) { decoder.resize(6, at); }), 10);
  EXPECT_GT(stops_in([&](const Checkpoints& at) { Decoder(context, small_model(), options, at); }),
            10);
}

TEST(Decoder, RefusedTokensChangeNothing) {
  Decoder decoder(Context({.threads = 1}), small_model(), {.capacity = 3});
  decoder.feed(std::vector<Token>{1});
  EXPECT_THAT([&] { decoder.feed(std::vector<Token>{1, 2, 3}); }, fails_with("do not fit"));
  EXPECT_THAT([&] { decoder.feed(std::vector<Token>{1, 53}); }, fails_with("53 is outside"));
  EXPECT_THAT([&] { decoder.feed({}); }, fails_with("no tokens"));
  EXPECT_THAT([&] { decoder.reset(2); }, fails_with("cannot keep 2"));
  EXPECT_THAT([&] { decoder.resize(65); }, fails_with("context is 1 to 64"));
  EXPECT_EQ(decoder.length(), 1);
  EXPECT_EQ(decoder.capacity(), 3);
}

TEST(Decoder, MemoryCountsATiedEmbeddingOnce) {
  const Context context({.threads = 1});
  constexpr int64_t matrices = 53 * 32 + 2 * (2 * 32 * 32 + 2 * 16 * 32 + 3 * 64 * 32);
  constexpr int64_t norms = 5 * 32;
  const DecoderMemory stored = decoder_memory(context, small_model(), {.capacity = 10});
  EXPECT_EQ(stored.weights, 4 * (matrices + norms));
  EXPECT_EQ(stored.cache, 2 * 2 * 10 * 16 * 4);
  const DecoderMemory small =
      decoder_memory(context, small_model(),
                     {.capacity = 10, .weights = WeightFormat::mxfp4, .cache = DType::f16});
  EXPECT_EQ(small.weights, (matrices + 53 * 32) / 32 * 17 + 4 * norms);
  EXPECT_EQ(small.cache, stored.cache / 2);
  EXPECT_GT(small.working, 0);
}

/// The squared error of a matrix that has been through a coding.
double error_after(const SourcePtr& matrix, const CodedSources& coded, Coding coding) {
  Graph graph;
  const Value codes = graph.constant("codes", coded.codes);
  const Value scales = graph.constant("scales", coded.scales);
  const Value all = arange(graph, 0, matrix->type().shape[0], 1, DType::i32);
  const Value back = coding == Coding::mxfp4 ? dequantize_mxfp4(codes, scales)
                                             : apply_op("lookup_quantized", {codes, scales, all},
                                                        {{"bits", bits_of(coding)}});
  graph.output("error", sum(square(back - graph.constant("matrix", matrix))));
  float error = 0;
  compile(Context({.threads = 1}), graph).run({}, {{&error, {DType::f32, {}}}});
  return error;
}

TEST(CodedSources, ASearchedScaleHasLessErrorThanThePlainOne) {
  const SourcePtr whole = std::make_shared<Waves>(Dims{701, 96}, 0);
  for (const Coding coding : {Coding::int4, Coding::int8}) {
    const CodedSources plain = rounded_weights(whole, {bits_of(coding), 32, DType::f16, false});
    EXPECT_LT(error_after(whole, coded_sources(coding, whole), coding),
              0.95 * error_after(whole, plain, coding));
  }
  EXPECT_LT(error_after(whole, mxfp4_weights(whole), Coding::mxfp4),
            8 * error_after(whole, coded_sources(Coding::int4, whole), Coding::int4));
}

TEST(CodedSources, AnyRangeIsAPartOfTheWhole) {
  const SourcePtr whole = std::make_shared<Waves>(Dims{701, 96}, 0);
  for (const Coding coding : {Coding::mxfp4, Coding::int4, Coding::int8}) {
    const SourcePtr codes = coded_sources(coding, whole).codes;
    std::vector<std::uint8_t> wanted(byte_size(codes->type()));
    codes->read(0, std::ssize(wanted), wanted.data());
    for (const Range range : {Range{7, std::ssize(wanted) - 5}, {17, 18}}) {
      std::vector<std::uint8_t> got(range.size());
      codes->read(range.begin, range.size(), got.data());
      EXPECT_EQ(std::memcmp(got.data(), &wanted[range.begin], got.size()), 0) << range.begin;
    }
  }
}

}  // namespace
}  // namespace kingpost::llama
