// What the harness does for MXFP4 and for products that only just fit: drawing, staging, checking.
#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "base/shape.h"
#include "harness/checking/evaluation.h"
#include "harness/checking/projection.h"
#include "harness/failure.h"
#include "harness/inputs/generator.h"
#include "harness/run/staging_area.h"
#include "runtime/thread_pool.h"
#include "suites/load.h"
#include "support/draws.h"
#include "support/trial.h"

namespace kingpost::testing {
namespace {

using ::testing::HasSubstr;
using Bytes = std::vector<std::uint8_t>;

Workload sized(const std::string& name, const std::vector<std::string>& settings) {
  return load_suite(name, {.settings = settings}).cases.at(0).workload;
}

Bytes all_bytes(const Source& source) {
  Bytes bytes(byte_size(source.type()));
  source.read(0, element_count(source.type().shape), bytes.data());
  return bytes;
}

std::vector<Floats> true_outputs(const Workload& workload, const std::vector<SourcePtr>& inputs) {
  ThreadPool pool(2);
  std::vector<Floats> outputs;
  for (const WantedOutput& output : evaluate_in_f64(build_graph(workload), inputs, pool)) {
    const double* values = output.tensor->values();
    outputs.emplace_back(values, values + element_count(output.type.shape));
  }
  return outputs;
}

/// How often each scale occurs with each code.
template <class Elements>
std::map<int, double> joint_counts(const Elements& codes, const Elements& scales) {
  std::map<int, double> counts;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const auto byte = static_cast<int>(codes[i]);
    ++counts[16 * static_cast<int>(scales[i / 16]) + (i % 2 == 0 ? byte % 16 : byte / 16)];
  }
  return counts;
}

TEST(Mxfp4Inputs, AreDistributedAsQuantisedDrawsAre) {
  for (const char* dist : {"dist=normal", "dist=student_t"}) {
    const Workload real = sized("quantize_mxfp4", {"M=512", dist});
    const std::vector<Floats> quantised = true_outputs(real, draw_inputs(real, 1));
    const std::vector<SourcePtr> drawn = draw_inputs(sized("dequantize_mxfp4", {"M=512", dist}), 2);
    std::map<int, double> wanted = joint_counts(quantised[0], quantised[1]);
    std::map<int, double> got = joint_counts(all_bytes(*drawn[0]), all_bytes(*drawn[1]));
    EXPECT_GT(got.size(), 32U);
    for (int pair = 0; pair < 256 * 16; ++pair) {
      // A block's elements share its scale, which about doubles the noise.
      EXPECT_NEAR(got[pair], wanted[pair], 16 + 8 * std::sqrt(got[pair] + wanted[pair]))
          << dist << ", scale " << pair / 16 << ", code " << pair % 16;
    }
  }
}

TEST(Mxfp4Inputs, UniformCodesHaveFourScales) {
  const auto drawn = draw_inputs(sized("dequantize_mxfp4", {"M=128", "dist=uniform"}), 0);
  const std::map<int, double> counts = joint_counts(all_bytes(*drawn[0]), all_bytes(*drawn[1]));
  EXPECT_EQ(counts.size(), 64U);
  EXPECT_EQ(counts.begin()->first, 124 * 16);
  for (const auto& [pair, count] : counts) EXPECT_NEAR(count, 1024, 250) << pair;
}

TEST(Mxfp4Inputs, AnyRangeOfAHugeOperandCanBeRead) {
  for (const SourcePtr& source :
       draw_inputs(sized("dequantize_mxfp4", {"M=1048576", "N=262144"}), 0)) {
    const int64_t first = element_count(source->type().shape) - 3000;
    Bytes whole(3000);
    Bytes pieces(3000);
    source->read(first, 3000, whole.data());
    for (int64_t at = 0; at < 3000; at += 75) source->read(first + at, 75, &pieces[at]);
    EXPECT_EQ(whole, pieces);
    source->read(first % (int64_t{1} << 32), 3000, pieces.data());
    EXPECT_NE(whole, pieces);
  }
}

TEST(FrameInPlace, IsChosenOnlyWhereCopiesWouldBeLarge) {
  EXPECT_FALSE(lay_out_frame(sized("matmul_mxfp4", {"M=733440", "N=256", "K=256"})).in_place);
  const FrameLayout large = lay_out_frame(sized("matmul_mxfp4", {"M=64256", "N=60672", "K=5120"}));
  EXPECT_TRUE(large.in_place);
  EXPECT_EQ(StagingArea::bytes_needed(large), large.bytes);
  EXPECT_GT(large.inputs[0].value_or(0), window_bytes);
}

TEST(FrameInPlace, AChangedInputIsFoundAndDrawnAgain) {
  const Workload workload = sized("matmul_mxfp4", {"M=70", "N=9"});
  const Descriptor memory = make_shared_memory();
  ThreadPool pool(2);
  StagingArea staging(workload, lay_out_in_place(workload), memory.get());
  staging.load(draw_inputs(workload, 0), pool);
  const Bytes drawn = all_bytes(*draw_inputs(workload, 0)[0]);
  const SourcePtr staged = staging.inputs(as_staged)[0];
  const CallInputs other = std::make_shared<std::vector<SourcePtr>>(draw_inputs(workload, 0, 5));
  for (const CallInputs& call_inputs : {as_staged, other, as_staged}) {
    staging.fill(0, call_inputs);
    staging.inspect(0);
    EXPECT_EQ(all_bytes(*staged), drawn);
    staging.fill(0, call_inputs);
    *(staging.window().data() + staging.layout().inputs[0].value_or(0) + 35'000) ^= std::byte{1};
    EXPECT_THROW(staging.inspect(0), Failure);
    EXPECT_EQ(all_bytes(*staged), drawn);
  }
}

/// A product with its true result, to be spoilt and then checked by projection.
class ProjectedProduct {
 public:
  ProjectedProduct(const std::string& name, const std::vector<std::string>& settings)
      : workload_(sized(name, settings)),
        inputs_(draw_inputs(workload_, 3)),
        type_(workload_.outputs[0].type),
        right_(true_outputs(workload_, inputs_)[0]) {
    renew(0);
  }

  void renew(std::uint64_t seed) {
    expectation_ = expect_by_projection(build_graph(workload_), inputs_, seed, pool_);
  }
  const Floats& right() const { return right_; }

  CheckReport check(const Floats& values) {
    const std::vector<std::byte> stored = encode(values, type_.dtype);
    return expectation_->check(std::array{ConstView{stored.data(), type_}}, pool_);
  }

 private:
  Workload workload_;
  std::vector<SourcePtr> inputs_;
  TensorType type_;
  Floats right_;
  ThreadPool pool_{2};
  std::unique_ptr<Expectation> expectation_;
};

TEST(Projection, PassesRightResultsAndFindsAWrongElementInEveryLayout) {
  Draws draws(1);
  for (int draw = 0; draw < 24; ++draw) {
    std::vector<std::string> settings{"M=" + std::to_string(draws.size(90)),
                                      "N=" + std::to_string(draws.size(600)),
                                      "K=" + std::to_string(32 * draws.size(80)),
                                      std::string("dtype=") + draws.pick({"f32", "f16", "bf16"})};
    if (draw % 3 == 0) {
      settings.push_back(std::string("dist=") + draws.pick({"normal", "uniform", "student_t"}));
    } else {
      for (const char* flip : {"transpose_a=", "transpose_b=", "transpose_out="}) {
        settings.push_back(flip + std::to_string(draws.between(0, 1)));
      }
    }
    SCOPED_TRACE(::testing::PrintToString(settings));
    ProjectedProduct product(draw % 3 == 0 ? "matmul_mxfp4" : "matmul", settings);
    Floats values = product.right();
    EXPECT_EQ(product.check(values).message, "");
    values[draws.between(0, std::ssize(values) - 1)] += 200;
    EXPECT_EQ(product.check(values).wrong_elements, 1);
  }
}

class ProjectedBf16 : public ::testing::Test {
 protected:
  static constexpr int64_t columns = 211;
  /// The root mean square of an element is about 16.
  ProjectedProduct product{"matmul_mxfp4", {"M=150", "N=211", "K=256"}};
  Floats values = product.right();
};

TEST_F(ProjectedBf16, SeesOneElementThatIsOffByHalfOfATypicalValue) {
  Draws draws(2);
  for (int draw = 0; draw < 100; ++draw) {
    if (draw % 10 == 0) product.renew(draw);
    const int64_t position = draws.between(0, std::ssize(values) - 1);
    values = product.right();
    values[position] += draws.pick({8.0F, -8.0F});
    EXPECT_THAT(product.check(values).message,
                HasSubstr(to_string(Dims{position / columns, position % columns})));
  }
}

TEST_F(ProjectedBf16, SeesNanInfinityAndZeros) {
  for (const float special : {std::nanf(""), HUGE_VALF}) {
    values[77 * columns + 99] = special;
    EXPECT_EQ(product.check(values).wrong_elements, 1);
  }
  EXPECT_THAT(product.check(Floats(values.size())).message, HasSubstr("all zero"));
}

TEST_F(ProjectedBf16, SeesExchangedRowsEvenAwayFromTheRecomputedColumns) {
  std::swap_ranges(&values[40 * columns + 1], &values[40 * columns + 200],
                   &values[41 * columns + 1]);
  EXPECT_GT(product.check(values).wrong_elements, 100);
}

TEST_F(ProjectedBf16, SeesADroppedLastTerm) {
  const Workload workload = sized("matmul_mxfp4", {"M=150", "N=211", "K=256"});
  std::vector<SourcePtr> inputs = draw_inputs(workload, 3);
  Bytes codes = all_bytes(*inputs[0]);
  for (std::size_t last = 127; last < codes.size(); last += 128) codes[last] %= 16;
  inputs[0] = memory_source({codes.data(), inputs[0]->type()});
  EXPECT_FALSE(product.check(true_outputs(workload, inputs)[0]).passed);
}

TEST(Projection, SeesAnF32ResultThatIsSlightlyOffOrWasComputedInBf16) {
  ProjectedProduct product("matmul", {"M=100", "N=120", "K=256"});
  Floats values = product.right();
  values[55 * 120 + 66] += 0.02F;
  EXPECT_EQ(product.check(values).wrong_elements, 1);
  for (float& value : values) value = stored_as(DType::bf16, value);
  EXPECT_GT(product.check(values).wrong_elements, 5000);
}

TEST(Projection, IsForLargePlainProductsAndNeedsLittleMemory) {
  const auto graph = [](const char* name, const char* depth) {
    return build_graph(sized(name, {"M=4096", "N=4096", depth}));
  };
  EXPECT_TRUE(needs_projection(graph("matmul_mxfp4", "K=1024")));
  EXPECT_FALSE(needs_projection(graph("matmul", "K=1024")));
  EXPECT_TRUE(needs_projection(graph("matmul", "K=65536")));
  EXPECT_FALSE(needs_projection(graph("rmsnorm_matmul", "K=65536")));
  const Workload largest = sized("matmul_mxfp4", {"M=870656", "N=3840", "K=5120"});
  EXPECT_LT(projection_bytes(build_graph(largest)), int64_t{1} << 30);
}

}  // namespace
}  // namespace kingpost::testing
