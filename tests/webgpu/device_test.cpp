// What is particular to the WebGPU back end. Its kernels also meet the tests of tests/backends.
#include <gtest/gtest.h>

#include <chrono>
#include <regex>

#include "backends/webgpu/gpu_backend.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/running/run_list.h"
#include "support/errors.h"
#include "support/kernels.h"

namespace kingpost::testing {
namespace {

using ::testing::AllOf;
using ::testing::Property;
using ::testing::Throws;

Context webgpu_context() { return Context({.backend = "webgpu"}); }

webgpu::Gpu& gpu_of(const Context& context) {
  return dynamic_cast<webgpu::GpuBackend&>(*Access::backend(context)).gpu();
}

auto is_error(ErrorKind kind, const char* words) {
  return Throws<Error>(
      AllOf(Property(&Error::kind, kind), Property(&Error::what, ::testing::HasSubstr(words))));
}

/// Runs the trial with every candidate kernel under these settings, and checks it.
void expect_right_with(const Context& context, const Trial& trial, const KnobValues& settings) {
  std::vector<std::vector<std::byte>> memory;
  const auto make_view = [&](const TensorType& type) {
    return View{memory.emplace_back(byte_size(type), std::byte{0xff}).data(), type};
  };
  std::vector<ConstView> inputs;
  for (const SourcePtr& source : trial.sources()) {
    const View view = make_view(source->type());
    source->read(0, element_count(view.type.shape), view.data);
    inputs.push_back(view);
  }
  const std::shared_ptr<Backend>& backend = Access::backend(context);
  for (std::size_t rank = 0, ranks = 1; rank < ranks; ++rank) {
    Plan plan = make_plan(Access::data(trial.graph()), *backend, {});
    for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
      Task& task = plan.schedule.steps[i].task;
      task.settings = settings;
      const std::vector<Candidate> candidates = backend->candidates(task);
      ranks = std::max(ranks, candidates.size());
      plan.kernels[i] = candidates[std::min(rank, candidates.size() - 1)].plan();
      ASSERT_EQ(plan.kernels[i]->knobs().front().value, settings.at("WORKGROUP_SIZE"));
    }
    const std::string explained = plan.explain();
    std::vector<View> outputs;
    for (const TensorType& type : trial.output_types()) outputs.push_back(make_view(type));
    RunList list(backend, std::move(plan));
    list.stage(inputs, outputs);
    list.enqueue();
    list.collect(outputs);
    std::vector<Floats> results;
    results.reserve(outputs.size());
    for (const View& view : outputs) results.push_back(decode(view.data, view.type));
    EXPECT_EQ(trial.check(results).message, "") << explained;
  }
}

Trial of_each_tiled_kernel() {
  Trial trial;
  const auto input = [&](const Dims& shape) { return trial.input({DType::f32, shape}); };
  const Value image = input({2, 6, 9, 11});
  const Value weights = input({6, 19, 3, 4});
  trial.output(relu(conv_transpose(image, weights, {}, {.strides = {2, 3}, .group = 2})));
  const Value a = input({37, 96});
  trial.output(softmax(matmul(a, input({96, 41}))));
  trial.output(layer_norm(a));
  const Value q = input({1, 2, 45, 12});
  const Value kv = input({1, 1, 45, 12});
  trial.output(attention(q, kv, kv, {}, {.causal = true}));
  const Mxfp4 quantised = quantize_mxfp4(a);
  trial.output(matmul_mxfp4(quantised.codes, quantised.scales, quantised.codes, quantised.scales));
  return trial;
}

TEST(Webgpu, TakesAnyWorkgroupSizeAndTile) {
  const Trial trial = of_each_tiled_kernel();
  const Context context = webgpu_context();
  expect_right_with(context, trial, {{"WORKGROUP_SIZE", 24}, {"rows", 8}, {"columns", 8}});
  if (!extensive()) return;
  for (const int64_t size : {1, 7, 256}) {
    expect_right_with(context, trial, {{"WORKGROUP_SIZE", size}, {"channels", 32}, {"pixels", 4}});
  }
}

TEST(Webgpu, RunsMoreWorkgroupsThanOneAxisHolds) {
  const Context context = webgpu_context();
  const int64_t most = gpu_of(context).device.limits().maxComputeWorkgroupsPerDimension;
  if (most > 1 << 20) GTEST_SKIP() << "this adapter's axis is too long to fill";
  Trial trial;
  trial.output(relu(trial.input({DType::bf16, {4 * (most + 1) + 1}})));
  expect_right_with(context, trial, {{"WORKGROUP_SIZE", 1}});
}

TEST(Webgpu, SplitsAChainWithMoreTensorsThanAShaderMayBind) {
  const Context context = webgpu_context();
  Trial trial;
  Value sum = trial.input({DType::f32, {5}});
  for (int64_t i = 0; i < 20; ++i) sum = add(sum, trial.input({DType::f32, {5}}));
  trial.output(sum);
  EXPECT_THAT(compile(context, trial.graph()).explain(), ::testing::HasSubstr("step 2"));
  expect_right(trial, {context});
}

TEST(Webgpu, KeepsEachSubmissionShort) {
  const Context context = webgpu_context();
  webgpu::Queue& queue = gpu_of(context).queue;
  queue.most_work = 1e4;
  expect_right_with(context, of_each_tiled_kernel(), {{"WORKGROUP_SIZE", 8}});

  // More passes than there are timestamps for.
  Trial trial;
  trial.output(relu(trial.input({DType::f32, {300, 1024}})));
  Program program = compile(context, trial.graph());
  EXPECT_THAT(program.explain(), ::testing::HasSubstr("in 300 dispatches"));
  Floats x(300 * std::size_t{1024}, 2);
  Floats y(x.size());
  const TensorType type{DType::f32, {300, 1024}};
  const int64_t before = queue.submitted_passes();
  EXPECT_GT(queue.time([&] { program.run({{x.data(), type}}, {{y.data(), type}}); }), 0);
  EXPECT_EQ(queue.submitted_passes() - before, 300);
  EXPECT_EQ(y, x);
}

TEST(Webgpu, SplitsTensorsThatAreBeyondOneBinding) {
  const Context context = webgpu_context();
  gpu_of(context).device.limits().maxStorageBufferBindingSize = 2500;
  Trial trial;
  const Value a = trial.input({DType::f32, {37, 48}});
  trial.output(softmax(matmul(a, trial.input({DType::bf16, {48, 41}}, {}, true))));
  trial.output(transpose(trial.input({DType::f16, {33, 47}}), {1, 0}));
  trial.output(argsort(trial.input({DType::f32, {41, 13}})));
  expect_right(trial, {context});
}

TEST(Webgpu, SplitsATensorAtTheDevicesOwnLimit) {
  const Context context = webgpu_context();
  const auto most = gpu_of(context).device.limits().maxStorageBufferBindingSize;
  if (most > 1 << 28) GTEST_SKIP() << "this adapter's bindings are too large to fill";
  const TensorType table{DType::f32, {static_cast<int64_t>(most / 8 + 1), 2}};
  Graph graph;
  const Value rows = graph.input("table", table);
  graph.output("y", lookup(rows, graph.input("indices", {DType::i32, {3}})));
  Floats x(element_count(table.shape));
  std::ranges::copy(Floats{1, 2, 3, 4}, x.end() - 4);
  x[1] = 5;
  const auto last = static_cast<std::int32_t>(most / 8);
  const std::array indices{last, 0, last - 1};
  Floats y(6);
  compile(context, graph)
      .run({{x.data(), table}, {indices.data(), {DType::i32, {3}}}},
           {{y.data(), {DType::f32, {3, 2}}}});
  EXPECT_EQ(y, (Floats{3, 4, 0, 5, 1, 2}));
}

TEST(Webgpu, NamesTheLimitThatATensorExceeds) {
  const Context context = webgpu_context();
  WGPULimits& limits = gpu_of(context).device.limits();
  limits.maxStorageBufferBindingSize = 256;
  limits.maxStorageBuffersPerShaderStage = 8;
  Graph graph;
  graph.output("y", relu(graph.input("x", {DType::f32, {257}})));
  EXPECT_THAT([&] { compile(context, graph); },
              is_error(ErrorKind::unsupported, "maxStorageBuffersPerShaderStage"));
  EXPECT_THAT([&] { Access::backend(context)->allocate(int64_t{1} << 62); },
              is_error(ErrorKind::unsupported, "maxBufferSize"));
}

/// As a driver may: whatever becomes a float, of either size, is zero if it is subnormal.
std::string with_subnormals_flushed(const std::string& code) {
  const std::regex conversions(R"(bitcast<(vec4f|f32)>\(|(unpack2x16float)\()");
  return std::regex_replace(code, conversions, "flushed_$1$2(") + R"(
    fn flushed_vec4f(given: vec4u) -> vec4f {
      let is_tiny = (given & vec4u(0x7f800000u)) == vec4u();
      return bitcast<vec4f>(select(given, given & vec4u(0x80000000u), is_tiny));
    }
    fn flushed_f32(given: u32) -> f32 { return flushed_vec4f(vec4u(given)).x; }
    fn flushed_unpack2x16float(given: u32) -> vec2f {
      let x = unpack2x16float(given);
      return select(x, vec2f(), abs(x) < vec2f(0x1p-14f));
    })";
}

TEST(Webgpu, NeedsNoSubnormalsForIndicesOrHalves) {
  const Context context = webgpu_context();
  gpu_of(context).device.rewrite = with_subnormals_flushed;
  const Floats tiny{0x1p-24F, -0x3p-24F, 0x3ffp-24F, 0x1p-14F, 0, 0x1p-20F};
  Trial trial;
  const Value halves = trial.literal({DType::f16, {3, 2}}, tiny);
  const Value indices = trial.literal({DType::i32, {3}}, {2, 0, 1});
  trial.output(copy(halves, DType::f32));
  trial.output(transpose(copy(trial.literal({DType::f32, {3, 2}}, tiny), DType::f16), {1, 0}));
  trial.output(lookup(halves, indices));
  trial.output(take(indices, argsort(trial.literal({DType::f32, {3}}, {5, 3, 4}))));
  const auto at = [&](auto... places) { return Floats{tiny[places]...}; };
  EXPECT_EQ(run_trial(context, trial),
            (std::vector{tiny, at(0, 2, 4, 1, 3, 5), at(4, 5, 0, 1, 2, 3), Floats{0, 1, 2}}));
}

TEST(Webgpu, NamesTheAdaptersWhenThereIsNoSuchDevice) {
  const std::string first = "0 is " + Access::backend(webgpu_context())->info().device;
  const ContextOptions options{.backend = "webgpu", .device = 99};
  EXPECT_THAT([&] { const Context context(options); }, fails_with(first));
}

TEST(Webgpu, WritesOnlyTheBytesThatItIsGiven) {
  const Context context = webgpu_context();
  Backend& backend = *Access::backend(context);
  const std::unique_ptr<Buffer> buffer = backend.allocate(8);
  backend.write({"abcdefgh", {DType::u8, {8}}}, buffer->address());
  backend.write({"12345", {DType::u8, {5}}}, buffer->address());
  std::string got(14, '-');
  backend.read(buffer->address(), {got.data(), {DType::u8, {7}}, {2}});
  EXPECT_EQ(got, "1-2-3-4-5-f-g-");
}

TEST(Webgpu, AValidationErrorIsThrownAndTheDeviceGoesOn) {
  const Context context = webgpu_context();
  webgpu::Gpu& gpu = gpu_of(context);
  gpu.device.rewrite = [](const std::string&) { return "fn main() { missing(); }"; };
  EXPECT_THAT([&] { gpu.device.compile({}); }, is_error(ErrorKind::invalid_argument, "missing"));
  gpu.device.rewrite = {};

  const auto pipeline = gpu.device.compile({"@compute @workgroup_size(1) fn main() {}"});
  gpu.queue.dispatch(*pipeline, {}, {1, UINT32_MAX, 1});
  EXPECT_THAT([&] { gpu.queue.wait(); }, is_error(ErrorKind::runtime, "dispatch"));

  Trial trial;
  trial.output(relu(trial.input({DType::f32, {5}})));
  expect_right(trial, {context});
}

TEST(Webgpu, ALostDeviceIsAnErrorFromThenOn) {
  const Context context = webgpu_context();
  Trial trial;
  trial.output(relu(trial.input({DType::f32, {1}})));
  Program program = compile(context, trial.graph());
  float x = 1;
  float y = 0;
  const auto run = [&] { program.run({{&x, {DType::f32, {1}}}}, {{&y, {DType::f32, {1}}}}); };
  run();
  wgpuDeviceDestroy(gpu_of(context).device.handle());
  EXPECT_THAT(run, is_error(ErrorKind::runtime, "was lost"));
  EXPECT_THAT(run, is_error(ErrorKind::runtime, "was lost"));
  EXPECT_THAT([&] { compile(context, trial.graph()); }, is_error(ErrorKind::runtime, "was lost"));
}

TEST(Webgpu, TimesItsProbesWithinTheTimeThatPasses) {
  const Context context = webgpu_context();
  Backend& backend = *Access::backend(context);
  for (const Resource resource :
       {Resource::f32_flops, Resource::int8_ops, Resource::read, Resource::copy}) {
    const std::unique_ptr<Probe> probe = backend.probe(resource, 1 << 20);
    const auto start = std::chrono::steady_clock::now();
    const double nanoseconds = backend.time([&] { EXPECT_GT(probe->burst(), 0); });
    const std::chrono::duration<double, std::nano> passed =
        std::chrono::steady_clock::now() - start;
    EXPECT_GT(nanoseconds, 0);
    EXPECT_LE(nanoseconds, passed.count());
  }
}

}  // namespace
}  // namespace kingpost::testing
