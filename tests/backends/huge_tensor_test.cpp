#include <gtest/gtest.h>

#include "base/memory.h"
#include "base/shape.h"
#include "graph/access.h"
#include "harness/inputs/generator.h"
#include "runtime/backend.h"
#include "runtime/machine.h"
#include "runtime/thread_pool.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

using RowFunction = Value (*)(Trial&, const Value&);

constexpr int64_t huge_width = 1031;
constexpr int64_t huge_rows = (int64_t{1} << 31) / huge_width + 300;

/// Checks the rows from `first` on against the reference of those rows alone.
void expect_rows_right(RowFunction function, const ConstView& x, const ConstView& y,
                       int64_t first) {
  constexpr int64_t rows = 100;
  const auto part = [&](const ConstView& whole) {
    const int64_t width = whole.type.shape[1];
    const auto* start = static_cast<const std::uint16_t*>(whole.data) + first * width;
    return decode(start, {DType::bf16, {rows, width}});
  };
  Trial trial;
  trial.output(function(trial, trial.literal({DType::bf16, {rows, huge_width}}, part(x))));
  EXPECT_EQ(trial.check({part(y)}).message, "") << "from row " << first << "\n" << trial.describe();
}

TEST(HugeTensor, IsRightToItsLastElement) {
  if (!extensive()) GTEST_SKIP() << "set KINGPOST_EXTENSIVE=1";
  const Context context = tested_context();
  if (Access::backend(context)->info().software) GTEST_SKIP() << "too large for a software device";
  const TensorType type{DType::bf16, {huge_rows, huge_width}};
  if (available_memory() < 5 * byte_size(type) / 2) GTEST_SKIP() << "needs 10 GiB of memory";
  const AlignedMemory x(byte_size(type));
  const AlignedMemory y(byte_size(type));
  ThreadPool pool;
  materialise(*generated_source(type, {}, 1), x.data(), pool);

  const std::initializer_list<RowFunction> functions{
      [](Trial&, const Value& v) { return silu(v); },
      [](Trial&, const Value& v) { return rms_norm(v); },
      [](Trial&, const Value& v) { return softmax(v); },
      [](Trial& t, const Value& v) {
        return matmul(v, t.input({DType::bf16, {huge_width, 19}}, {}, true));
      }};
  for (const RowFunction function : functions) {
    Trial whole;
    whole.output(function(whole, whole.input(type)));
    const ConstView input{x.data(), type};
    const View output{y.data(), whole.output_types()[0]};
    compile(context, whole.graph()).run({input}, {output});
    for (const int64_t first :
         {int64_t{0}, huge_rows / 2 - 200, huge_rows - 350, huge_rows - 100}) {
      expect_rows_right(function, input, output, first);
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
