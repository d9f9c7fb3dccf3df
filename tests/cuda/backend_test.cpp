// The CUDA back end's dealings with the runtime, as the emulator sees them.
#include <array>
#include <cmath>

#include "backends/cuda/gpu.h"
#include "backends/cuda/library_folders.h"
#include "emulator/controls.h"
#include "graph/access.h"
#include "graph/running/run_list.h"
#include "runtime/backend.h"
#include "support/errors.h"
#include "support/kernels.h"
#include "support/paths.h"

namespace kingpost::testing {
namespace {

using cuda::emulator::controls;

class CudaBackend : public ::testing::Test {
 protected:
  CudaBackend() {
    // Between them, the steps use cuBLASLt, a packed constant, and shared memory beyond 48 KiB.
    const Value x = trial_.input({DType::f32, {1, 1, 17, 8}});
    const Value w = trial_.input({DType::f32, {8, 8}}, {}, true);
    const Value y = add(matmul(x, w), trial_.input({DType::f32, {8}}, {}, true));
    const Value image = reshape(attention(y, x, x), {1, 17, 8});
    trial_.output(conv_transpose(image, trial_.input({DType::f32, {17, 3, 2}}, {}, true)));
  }

  ~CudaBackend() override {
    controls.calls_until_failure = -1;
    controls.refuses_epilogues = controls.refuses_products = controls.truncates_sums = false;
    controls.refused_algorithms = 0;
  }

  static Context open(int device = 0) { return Context({.backend = "cuda", .device = device}); }

  std::string fault_on(const Context& context) const {
    return trial_.check(run_trial(context, trial_)).message;
  }

  Trial trial_;
};

TEST_F(CudaBackend, DescribesItsDeviceAndRefusesOneThatIsNotThere) {
  const DeviceInfo info = Access::backend(open())->info();
  EXPECT_EQ(info.isa, "sm_90");
  EXPECT_TRUE(info.software);
  EXPECT_THAT([] { open(1); }, fails_with("no device 1: there are 1"));
  EXPECT_THAT([] { Context({.backend = "cuda", .isa = "avx2"}); }, fails_with("'avx2'"));
}

TEST_F(CudaBackend, CapturesARunOnceAndReplaysItOnNewInputs) {
  Graph graph;
  const TensorType type{DType::f32, {2}};
  const Value x = graph.input("x", type);
  graph.output("y", mul(x, x));
  Program program = compile(open(), graph);
  const auto before = controls;
  for (const float value : {2.0F, 3.0F, 4.0F}) {
    const Floats in{value, 1};
    Floats out(2);
    program.run({{in.data(), type}}, {{out.data(), type}});
    EXPECT_EQ(out, (Floats{value * value, 1}));
  }
  EXPECT_EQ(controls.captures, before.captures + 1);
  EXPECT_EQ(controls.graph_launches, before.graph_launches + 3);
}

TEST_F(CudaBackend, ReportsTheFailureOfAnyCallAndLeaksNothing) {
  const std::int64_t allocations = controls.live_allocations;
  for (int call = 1;; ++call) {
    controls.calls_until_failure = call;
    bool threw = false;
    try {
      run_trial(open(), trial_);
    } catch (const Error&) {
      threw = true;
    }
    ASSERT_EQ(controls.live_allocations, allocations) << "call " << call;
    ASSERT_EQ(threw, controls.calls_until_failure == 0) << "call " << call;
    if (!threw) {
      EXPECT_GT(call, 50);
      break;
    }
  }
}

TEST_F(CudaBackend, RunsAgainAfterAFailureDuringACapture) {
  const Context context = open();
  Backend& backend = *Access::backend(context);
  const auto broken = [] { throw Error(ErrorKind::runtime, "half way"); };
  EXPECT_THAT([&] { backend.record(broken); }, fails_with("half way"));
  EXPECT_THAT([&] { backend.allocate(int64_t{1} << 40); }, fails_with("on the GPU: out of memory"));
  EXPECT_EQ(fault_on(context), "");
}

TEST_F(CudaBackend, DoesWithoutAlgorithmsThatCublasLtLacks) {
  const Context context = open();
  const auto plan = [&] { return compile(context, trial_.graph()).explain(); };
  EXPECT_THAT(plan(), ::testing::HasSubstr("cuBLASLt in f32 with the bias"));
  controls.refuses_epilogues = true;
  EXPECT_THAT(plan(), ::testing::HasSubstr("cuBLASLt in f32, then a finishing pass"));
  EXPECT_EQ(fault_on(context), "");
  controls.refuses_products = true;
  EXPECT_THAT(plan(), ::testing::HasSubstr("so the thin kernel"));
  EXPECT_EQ(fault_on(context), "");
}

TEST_F(CudaBackend, TriesTheNextAlgorithmWhenOneIsRefused) {
  controls.refused_algorithms = 1;
  EXPECT_EQ(fault_on(open()), "");
  controls.refused_algorithms = 2;
  EXPECT_THAT([&] { fault_on(open()); }, fails_with("by any algorithm that it offered"));
}

TEST_F(CudaBackend, APartedProductPassesTheCheckWhenSumsRoundTowardsZero) {
  controls.truncates_sums = true;
  for (const Recipe& recipe : {normal(1), uniform(0, 1)}) {
    Trial trial;
    const Value x = trial.input({DType::f32, {17, 8200}}, recipe);
    const Value w = trial.input({DType::bf16, {17, 8200}}, recipe, true);
    trial.output(matmul(x, w, {.transpose_b = true}));
    EXPECT_EQ(trial.check(run_trial(open(), trial)).message, "");
  }
}

TEST_F(CudaBackend, RunsOnTheCallersStreamsInOrderAndDoesNotWait) {
  Graph graph;
  const TensorType type{DType::f32, {2}};
  const Value x = graph.input("x", type);
  graph.output("y", mul(x, x));
  const Context context = open();
  Backend& backend = *Access::backend(context);
  const Program program = compile(context, graph);
  const std::array buffers{backend.allocate(8), backend.allocate(8), backend.allocate(8)};
  backend.write({Floats{2, 3}.data(), type}, buffers[0]->address());
  const auto emulated = [&](int index) {
    return static_cast<const float*>(buffers.at(index)->address().handle)[1];
  };

  std::array<cudaStream_t, 2> streams{};
  for (std::size_t i = 0; i < streams.size(); ++i) {
    cudaStreamCreateWithFlags(&streams.at(i), 0);
    Access::run_list(program).attach(std::array{buffers.at(i)->address()},
                                     std::array{buffers.at(i + 1)->address()});
    Access::run_list(program).enqueue_on(streams.at(i));
  }
  EXPECT_TRUE(std::isnan(emulated(1)));
  cudaStreamSynchronize(streams[1]);
  EXPECT_EQ(emulated(2), 81);
  std::ranges::for_each(streams, cudaStreamDestroy);
}

TEST(CudaLibraries, AreLookedForInToolkitsAndPythonPackages) {
  const TemporaryFolder folder;
  std::filesystem::create_directories(folder.path() / "lib/python3.12");
  setenv("VIRTUAL_ENV", folder.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  setenv("CUDA_HOME", "relative", 1);               // NOLINT(concurrency-mt-unsafe)
  const auto folders = cuda::library_folders("/toolkit", 13);
  EXPECT_THAT(folders, ::testing::IsSupersetOf(std::vector<std::filesystem::path>{
                           "/toolkit/lib64", "/toolkit/lib",
                           folder.path() / "lib/python3.12/site-packages/nvidia/cu13/lib"}));
  EXPECT_TRUE(std::ranges::all_of(folders, &std::filesystem::path::is_absolute));
}

TEST_F(CudaBackend, TimesEveryProbe) {
  const Context context = open();
  Backend& backend = *Access::backend(context);
  for (const Resource resource : {Resource::f32_flops, Resource::bf16_flops, Resource::int8_ops,
                                  Resource::read, Resource::copy}) {
    const std::unique_ptr<Probe> probe = backend.probe(resource, 100'000);
    backend.flush_caches();
    double work = 0;
    EXPECT_GT(backend.time([&] { work = probe->burst(); }), 0);
    EXPECT_GT(work, 0);
    if (resource == Resource::read || resource == Resource::copy) {
      EXPECT_EQ(work, 100'000);
    }
  }
}

}  // namespace
}  // namespace kingpost::testing
