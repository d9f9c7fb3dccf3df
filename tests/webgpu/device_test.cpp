// What is particular to the WebGPU back end. Its kernels also meet the tests of tests/backends.
#include <gtest/gtest.h>

#include <chrono>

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

TEST(Webgpu, TakesAnyWorkgroupSizeAndTile) {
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

  const Context context = webgpu_context();
  expect_right_with(context, trial, {{"WORKGROUP_SIZE", 24}, {"rows", 8}, {"columns", 8}});
  if (!extensive()) return;
  for (const int64_t size : {1, 7, 256}) {
    expect_right_with(context, trial, {{"WORKGROUP_SIZE", size}, {"channels", 32}, {"pixels", 4}});
  }
}

TEST(Webgpu, FoldsMoreWorkgroupsThanOneAxisHolds) {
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

TEST(Webgpu, NamesTheLimitThatATensorExceeds) {
  const Context context = webgpu_context();
  const auto most = gpu_of(context).device.limits().maxStorageBufferBindingSize;
  Graph graph;
  graph.output("y", relu(graph.input("x", {DType::f32, {static_cast<int64_t>(most / 4 + 1)}})));
  EXPECT_THAT([&] { compile(context, graph); },
              is_error(ErrorKind::unsupported, "maxStorageBufferBindingSize"));
  EXPECT_THAT([&] { Access::backend(context)->allocate(int64_t{1} << 62); },
              is_error(ErrorKind::unsupported, "maxBufferSize"));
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

TEST(Webgpu, ABadIndexIsAnErrorOfThatRunOnly) {
  Graph graph;
  const Value table = graph.input("table", {DType::f32, {3, 1}});
  const Value row = lookup(table, graph.input("index", {DType::i32, {1}}));
  const Value state = graph.state("state", {DType::f32, {2, 1}});
  graph.output("y", update(state, row, graph.input("position", {DType::i32, {}}), 0));
  Program program = compile(webgpu_context(), graph);
  const auto run = [&](std::int32_t index, std::int32_t position) {
    const Floats rows{5, 6, 7};
    Floats y(2);
    program.run({{rows.data(), {DType::f32, {3, 1}}},
                 {&index, {DType::i32, {1}}},
                 {&position, {DType::i32, {}}}},
                {{y.data(), {DType::f32, {2, 1}}}});
    return y;
  };
  EXPECT_THAT([&] { run(-1, 1); }, fails_with("index -1 is outside the table's 3 rows"));
  EXPECT_THAT([&] { run(0, 2); }, fails_with("at position 2 does not fit"));
  EXPECT_EQ(run(2, 1), (Floats{0, 7}));
  EXPECT_EQ(run(1, 0), (Floats{6, 7}));
}

TEST(Webgpu, AValidationErrorIsThrownAndTheDeviceGoesOn) {
  const Context context = webgpu_context();
  webgpu::Gpu& gpu = gpu_of(context);
  EXPECT_THAT([&] { gpu.device.compile({"fn main() { missing(); }"}); },
              is_error(ErrorKind::invalid_argument, "missing"));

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
