// The bound of a deep graph admits honest rounding, and nothing else.
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/thread_pool.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

struct Network {
  DType dtype = DType::f32;
  int layers = 0;
  std::uint64_t seed = 0;
  /// The size of the weights, beside that which keeps the size of the activations.
  double gain = 1;
  int skipped_layer = -1;
  bool multiplies_in_bf16 = false;
};

class NetworkBuilder {
 public:
  explicit NetworkBuilder(const Network& network) : n_(network), trial_(network.seed) {}

  /// BERT's layers if the norms come last, and GPT's if they come first.
  Trial transformer(bool norms_first) {
    const auto residual = [&](const Value& x, const auto& branch) {
      return norms_first ? add(x, branch(norm(x))) : norm(add(x, branch(x)));
    };
    return stack({tokens, width}, [&](const Value& x) {
      const Value mixed = residual(x, [&](const Value& y) { return self_attention(y); });
      return residual(mixed,
                      [&](const Value& y) { return linear(gelu(linear(y, 4 * width)), width); });
    });
  }

  Trial convolutions(bool residual) {
    constexpr int64_t channels = 16;
    return stack({1, channels, 12, 12}, [&](const Value& x) {
      const double scale = n_.gain * std::sqrt(2.0 / (9 * channels)) * (residual ? 0.3 : 1);
      const Value w = trial_.input({n_.dtype, {channels, channels, 3, 3}}, normal(scale), true);
      const Value y = conv_transpose(factor(x), factor(w), {}, {.pads = {1, 1, 1, 1}});
      return relu(residual ? add(x, y) : y);
    });
  }

 private:
  static constexpr int64_t tokens = 24;
  static constexpr int64_t width = 64;

  template <class Layer>
  Trial stack(const Dims& shape, const Layer& layer) {
    Value x = trial_.input({n_.dtype, shape});
    for (int i = 0; i < n_.layers; ++i) {
      const Value y = layer(x);
      if (i != n_.skipped_layer) x = y;
    }
    trial_.output(x);
    return std::move(trial_);
  }

  Value factor(const Value& x) const {
    return n_.multiplies_in_bf16 ? copy(copy(x, DType::bf16), DType::f32) : x;
  }

  Value linear(const Value& x, int64_t outputs) {
    const int64_t inputs = x.type().shape[-1];
    const double scale = n_.gain / std::sqrt(static_cast<double>(inputs));
    const Value w = trial_.input({n_.dtype, {inputs, outputs}}, normal(scale), true);
    return add(matmul(factor(x), factor(w)),
               trial_.input({n_.dtype, {outputs}}, normal(0.02), true));
  }

  Value norm(const Value& x) {
    return layer_norm(x, trial_.input({n_.dtype, {width}}, uniform(0.8, 1.2), true));
  }

  Value self_attention(const Value& x) {
    const auto heads = [&] {
      return transpose(reshape(linear(x, width), {1, tokens, 4, width / 4}), {0, 2, 1, 3});
    };
    const Value q = heads();
    const Value k = heads();
    const Value v = heads();
    return linear(reshape(transpose(attention(q, k, v), {0, 2, 1, 3}), {tokens, width}), width);
  }

  Network n_;
  Trial trial_;
};

template <class Build>
void expect_bound_bites(Network network, const Build& build) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (std::uint64_t seed = 0; seed < (extensive() ? 10 : 1); ++seed) {
      network.dtype = dtype;
      network.seed = seed;
      SCOPED_TRACE(std::to_string(seed) + (dtype == DType::f32 ? " in f32" : " in bf16"));
      const Trial trial = build(NetworkBuilder(network));
      const std::unique_ptr<Expectation> expectation = trial.expectation();
      EXPECT_FALSE(expectation->admits_zeros());
      const auto check = [&](const Network& computed, const Context& context, bool fuse) {
        const Floats got =
            run_trial(context, build(NetworkBuilder(computed)), {.fuse = fuse}).at(0);
        const std::vector<std::byte> bytes = encode(got, dtype);
        const ConstView view{bytes.data(), trial.output_types().at(0)};
        ThreadPool pool(1);
        return expectation->check({&view, 1}, pool);
      };

      for (const Context& context : tested_contexts()) {
        if (context.threads() != 1) continue;
        for (const bool fuse : {true, false}) {
          const CheckReport honest = check(network, context, fuse);
          EXPECT_TRUE(honest.passed) << honest.message;
        }
      }
      for (const int skipped : {0, network.layers / 2, network.layers - 1}) {
        Network lazy = network;
        lazy.skipped_layer = skipped;
        const CheckReport report = check(lazy, tested_context(), true);
        EXPECT_FALSE(report.passed) << "without layer " << skipped;
      }
      Network coarse = network;
      coarse.multiplies_in_bf16 = true;
      EXPECT_TRUE(dtype != DType::f32 || !check(coarse, tested_context(), true).passed);
    }
  }
}

TEST(DeepBound, BitesOnTransformers) {
  for (const bool norms_first : {false, true}) {
    for (const auto& [layers, gain] : {std::pair{3, 1.0}, {24, 1.0}, {24, 0.4}}) {
      SCOPED_TRACE(std::to_string(layers) + " layers, gain " + std::to_string(gain));
      expect_bound_bites({.layers = layers, .gain = gain},
                         [&](NetworkBuilder builder) { return builder.transformer(norms_first); });
    }
  }
}

TEST(DeepBound, BitesOnFiftyConvolutions) {
  for (const bool residual : {false, true}) {
    expect_bound_bites({.layers = 50},
                       [&](NetworkBuilder builder) { return builder.convolutions(residual); });
  }
}

TEST(DeepBound, IsMeasuredOnlyWhereTheCarriedOneHasCompounded) {
  const auto method = [](int layers) {
    const Trial trial = NetworkBuilder({.layers = layers}).convolutions(false);
    return trial.check(run_trial(tested_context(), trial)).method;
  };
  EXPECT_EQ(method(2), "f64, every element");
  EXPECT_EQ(method(50), "f64, every element, measured bound");
}

}  // namespace
}  // namespace kingpost::testing
