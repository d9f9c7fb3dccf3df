// How evenly the CPU kernels share out a suite's cases among more threads than the machine has.
//
//     balance SUITE [GLOB]
//
// The kernels are planned for that many threads, and their items run one at a time. Each is timed,
// and given to the thread that the pool would give it to. The speed-up is the sum of the times over
// the time that would then have passed. It is the partition's limit, and ignores memory's.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "backends/cpu/backend.h"
#include "base/memory.h"
#include "base/shape.h"
#include "graph/access.h"
#include "graph/running/run_list.h"
#include "harness/inputs/generator.h"
#include "runtime/thread_pool.h"
#include "suites/load.h"

namespace kingpost {
namespace {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class SimulatedCores final : public Parallel {
 public:
  explicit SimulatedCores(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }

  void for_each(int64_t count, LoopBody body) override {
    std::vector<double> clocks(threads_);
    std::vector<Range> shares(threads_);
    for (int thread = 0; thread < threads_; ++thread) {
      shares[thread] = even_part(count, threads_, thread);
    }
    in_loops_ += seconds_of([&] {
      for (int64_t done = 0; done < count; ++done) {
        // A thread with items of its own starts on them before an idle one can take them.
        const auto thread = static_cast<int>(
            done < threads_ ? done : std::ranges::min_element(clocks) - clocks.begin());
        int owner = thread;
        while (shares[owner].size() == 0) owner = (owner + 1) % threads_;
        clocks[thread] += seconds_of([&] { body(shares[owner].begin++, thread); });
      }
    });
    for (const double clock : clocks) busy_ += clock;
    passed_ += std::ranges::max(clocks);
  }

  double speedup_of(RunList& steps) {
    in_loops_ = busy_ = passed_ = 0;
    const double serial = seconds_of([&] { steps.enqueue(); }) - in_loops_;
    return (serial + busy_) / (serial + passed_);
  }

 private:
  int threads_;
  double in_loops_ = 0, busy_ = 0, passed_ = 0;
};

void report(const Case& each) {
  const std::vector<SourcePtr> sources = draw_inputs(each.workload, 0);
  const Graph graph = build_graph(each.workload, sources);
  std::vector<AlignedMemory> memory;
  std::vector<ConstView> inputs;
  std::vector<View> outputs;
  ThreadPool pool;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (each.workload.inputs[i].constant) continue;
    void* data = memory.emplace_back(byte_size(sources[i]->type())).data();
    materialise(*sources[i], data, pool);
    inputs.push_back({data, sources[i]->type()});
  }
  for (const Workload::Output& output : each.workload.outputs) {
    outputs.push_back({memory.emplace_back(byte_size(output.type)).data(), output.type});
  }

  std::string row = fmt::format("| `{}` |", each.name);
  for (const int threads : {8, 64}) {
    const auto cores = std::make_shared<SimulatedCores>(threads);
    const std::shared_ptr<Backend> backend =
        cpu::make_cpu_backend(cpu::find_isa(""), threads, cores);
    RunList steps(backend, make_plan(Access::data(graph), *backend, {}));
    steps.stage(inputs, outputs);
    // The first run meets page faults, and any run may be interrupted.
    double best = 0;
    double spent = 0;
    double last = 0;
    for (int run = 0; run < 2 || (run < 20 && spent < 0.2); ++run) {
      last = seconds_of([&] { best = std::max(best, cores->speedup_of(steps)); });
      spent += last;
    }
    if (threads == 8) row += fmt::format(" {:.3f} |", last * 1e3);
    row += fmt::format(" {:.1f} |", best);
  }
  fmt::print("{}\n", row);
  std::fflush(stdout);
}

}  // namespace
}  // namespace kingpost

int main(int argc, char** argv) try {
  using namespace kingpost;
  if (argc < 2) throw std::invalid_argument("usage: balance SUITE [GLOB...]");
  const Suite suite = load_suite(argv[1]);
  fmt::print("| Case | One core, ms | 8 threads | 64 threads |\n| --- | --: | --: | --: |\n");
  std::vector<Workload> seen;
  for (const Case& each : select_cases(suite, {argv + 2, argv + argc}, "all")) {
    if (each.problem || each.workload.nodes.empty()) continue;
    if (std::ranges::count(seen, each.workload) != 0) continue;
    seen.push_back(each.workload);
    report(each);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
