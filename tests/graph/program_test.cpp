// The caller's tensors, and the constants that programs hold.
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "base/memory.h"
#include "base/shape.h"
#include "graph/preview.h"
#include "support/allocations.h"
#include "support/errors.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

constexpr int64_t side = 37;
const TensorType square{DType::f32, {side, side}};

/// x * x + x as matrices, in which every output depends on inputs at other positions.
class CallersTensors : public ::testing::Test {
 protected:
  CallersTensors() {
    const Value x = trial_.input(square);
    trial_.output(add(matmul(x, x), x));
    x_ = trial_.elements(x);
  }

  void on_each_context(const std::function<void(Program&, const Floats& wanted)>& test) const {
    for (const Context& context : tested_contexts()) {
      SCOPED_TRACE(context.isa());
      Program program = compile(context, trial_.graph());
      test(program, run_trial(context, trial_).at(0));
    }
  }

  Trial trial_;
  Floats x_;
};

TEST_F(CallersTensors, MayHaveAnyStrides) {
  on_each_context([&](Program& program, const Floats& wanted) {
    for (const Dims& strides : {Dims{1, side}, Dims{100, 2}, Dims{-side, -1}, Dims{50, -1}}) {
      constexpr int64_t middle = 100 * side;
      Floats in(2 * middle);
      Floats out(2 * middle, 7);
      Floats wanted_out = out;
      for (int64_t i = 0; i < side * side; ++i) {
        const int64_t at = middle + offset_of(i, square.shape, strides);
        in[at] = x_[i];
        wanted_out[at] = wanted[i];
      }
      program.run({{&in[middle], square, strides}}, {{&out[middle], square, strides}});
      EXPECT_TRUE(out == wanted_out) << to_string(strides);
    }
  });
}

TEST_F(CallersTensors, MayStartAtAnyByte) {
  on_each_context([&](Program& program, const Floats& wanted) {
    const int64_t bytes = byte_size(square);
    for (const int offset : {1, 2, 4, 36}) {
      const AlignedMemory in(offset + bytes);
      const AlignedMemory out(offset + bytes);
      std::memcpy(in.data() + offset, x_.data(), bytes);
      program.run({{in.data() + offset, square}}, {{out.data() + offset, square}});
      EXPECT_EQ(std::memcmp(out.data() + offset, wanted.data(), bytes), 0) << offset;
    }
  });
}

TEST_F(CallersTensors, MayBeReadOnlyAndEndAtAnUnmappedPage) {
  const int64_t bytes = byte_size(square);
  const int64_t usable = round_up(bytes, sysconf(_SC_PAGESIZE));
  auto* pages =
      static_cast<char*>(mmap(nullptr, 2 * usable, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages, usable, PROT_READ | PROT_WRITE), 0);
  const void* in = std::memcpy(pages + usable - bytes, x_.data(), bytes);
  ASSERT_EQ(mprotect(pages, usable, PROT_READ), 0);
  on_each_context([&](Program& program, const Floats& wanted) {
    Floats out(side * side);
    program.run({{in, square}}, {{out.data(), square}});
    EXPECT_TRUE(out == wanted);
  });
  munmap(pages, 2 * usable);
}

TEST_F(CallersTensors, AnOutputMayOverlapAnInput) {
  on_each_context([&](Program& program, const Floats& wanted) {
    for (const int64_t shift : {int64_t{0}, int64_t{1}, side * side - 1}) {
      Floats both = x_;
      both.resize(side * side + shift);
      program.run({{both.data(), square}}, {{both.data() + shift, square}});
      EXPECT_TRUE(std::equal(wanted.begin(), wanted.end(), both.begin() + shift)) << shift;
    }
  });
}

TEST_F(CallersTensors, OnlyTheFirstStridedRunAllocates) {
  Program program = compile(Context(), trial_.graph());
  Floats out(side * side);
  const auto allocations_of_a_run = [&] {
    const int64_t before = allocations_so_far();
    program.run({{x_.data(), square, {1, side}}}, {{out.data(), square}});
    return allocations_so_far() - before;
  };
  EXPECT_GT(allocations_of_a_run(), 0);
  EXPECT_EQ(allocations_of_a_run(), 0);
}

/// Runs y = apply(x, w) with w at an odd address.
void expect_read_in_place(const Dims& x_shape, const TensorType& weights, auto apply) {
  const TensorType input{DType::f32, x_shape};
  Graph graph;
  const Value x = graph.input("x", input);
  const Value y = apply(x, graph.input("w", weights));
  graph.output("y", y);
  Program program = compile(Context(), graph);

  // Any of these bytes may hold an exponent.
  std::vector<std::uint8_t> bytes(byte_size(weights) + 1);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = 0x3c + i % 7;
  const std::vector<std::uint8_t> aligned(bytes.begin() + 1, bytes.end());
  const Floats ones(element_count(x_shape), 1);
  Floats wanted(element_count(y.type().shape));
  Floats got = wanted;
  program.run({{ones.data(), input}, {aligned.data(), weights}}, {{wanted.data(), y.type()}});
  const int64_t before = allocations_so_far();
  program.run({{ones.data(), input}, {&bytes[1], weights}}, {{got.data(), y.type()}});
  EXPECT_EQ(allocations_so_far(), before) << program.explain();
  EXPECT_EQ(got, wanted) << program.explain();
}

TEST(UnalignedWeights, AreReadWhereTheyLie) {
  for (const Dims& size : {Dims{1, 67, 131}, {16, 531, 131}, {71, 67, 131}, {17, 19, 8201}}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      expect_read_in_place({size[0], size[2]}, {dtype, {size[2], size[1]}},
                           [](const Value& x, const Value& w) { return matmul(x, w); });
      expect_read_in_place(
          {size[0], size[2]}, {dtype, {size[1], size[2]}},
          [](const Value& x, const Value& w) { return matmul(x, w, {.transpose_b = true}); });
    }
  }
}

TEST(UnalignedWeights, OfConvolutionsToo) {
  for (const Dims& shape : {Dims{3, 5, 3, 3}, {40, 19, 3, 3}, {200, 210, 3, 3}}) {
    expect_read_in_place({1, shape[1], 9, 9}, {DType::f32, shape},
                         [](const Value& x, const Value& w) { return conv(x, w); });
  }
}

TEST_F(CallersTensors, AWrongOneIsNamedAndNothingIsWritten) {
  Program program = compile(Context(), trial_.graph());
  Floats out(side * side, 7);
  const ConstView x{x_.data(), square};
  const View y{out.data(), square};
  const auto running = [&](const ConstView& input, const View& output) {
    return [=, &program] { program.run({input}, {output}); };
  };
  EXPECT_THAT([&] { program.run({x, x}, {y}); }, fails_with("got 2 inputs"));
  EXPECT_THAT(running({x.data, {DType::f16, square.shape}}, y), fails_with("is f16[37,37]"));
  EXPECT_THAT(running({nullptr, square}, y), fails_with("null pointer"));
  EXPECT_THAT(running(x, {y.data, {DType::f32, {side}}}), fails_with("output y0 is f32[37]"));
  EXPECT_THAT(running(x, {y.data, square, {0, 1}}), fails_with("stride 0"));
  EXPECT_TRUE(out == Floats(side * side, 7));
  const Program thief = std::move(program);
  EXPECT_THAT(running(x, y), fails_with("moved from"));
}

/// A matrix of ones that counts how many elements are read.
class CountedOnes final : public Source {
 public:
  CountedOnes() : Source(square) {}

  void read(int64_t /*first*/, int64_t count, void* out) const override {
    if (broken) throw Error(ErrorKind::runtime, "the disk has gone");
    std::fill_n(static_cast<float*>(out), count, 1);
    elements_read += count;
  }

  mutable std::atomic<int64_t> elements_read{0};
  bool broken = false;
};

class Constants : public ::testing::Test {
 protected:
  Graph product(int64_t rows) const {
    Graph graph;
    const Value x = graph.input("x", {DType::f32, {rows, side}});
    graph.output("y", matmul(x, graph.constant("w", ones_)));
    return graph;
  }

  static bool sums_rows(Program& program, int64_t rows) {
    const TensorType type{DType::f32, {rows, side}};
    const Floats x(rows * side, 2);
    Floats y(rows * side);
    program.run({{x.data(), type}}, {{y.data(), type}});
    return y == Floats(rows * side, 2 * side);
  }

  int64_t times_read() const { return ones_->elements_read / (side * side); }

  std::shared_ptr<CountedOnes> ones_ = std::make_shared<CountedOnes>();
  Context context_;
};

TEST_F(Constants, AreReadOnceWhenCompiledAndNeverForAPreviewOrARun) {
  const Preview planned = preview(context_, product(64));
  EXPECT_EQ(ones_->elements_read, 0);
  Program program = compile(context_, product(64));
  EXPECT_EQ(program.explain(), planned.explanation);
  EXPECT_TRUE(sums_rows(program, 64));
  EXPECT_EQ(ones_->elements_read, side * side);
}

TEST_F(Constants, AreSharedByTheProgramsOfOneContextWhileAnyLives) {
  std::optional<Program> first = compile(context_, product(64));
  std::optional<Program> second = compile(context_, product(96));
  EXPECT_EQ(times_read(), 1);
  first.reset();
  EXPECT_TRUE(sums_rows(*second, 96));
  second.reset();
  compile(context_, product(64));
  EXPECT_EQ(times_read(), 2);
}

TEST_F(Constants, AreNotSharedBetweenContexts) {
  const Program first = compile(context_, product(64));
  const Program second = compile(Context(), product(64));
  EXPECT_EQ(times_read(), 2);
}

TEST_F(Constants, AFailedReadLeavesNothingHalfPacked) {
  ones_->broken = true;
  EXPECT_THAT([&] { compile(context_, product(64)); }, fails_with("the disk has gone"));
  ones_->broken = false;
  Program program = compile(context_, product(64));
  EXPECT_TRUE(sums_rows(program, 64));
}

TEST(Graph, ARefusedStepLeavesItAsItWas) {
  Trial trial;
  const Value x = trial.input(square);
  const Value short_row = trial.input({DType::f32, {3}});
  const std::string before = trial.describe();
  EXPECT_THAT([&] { add(x, short_row); }, fails_with("do not broadcast"));
  EXPECT_THROW(add(x, Trial().input(square)), Error);
  EXPECT_THAT([&] { compile(Context(), trial.graph()); }, fails_with("no outputs"));
  EXPECT_EQ(trial.describe(), before);
}

}  // namespace
}  // namespace kingpost::testing
