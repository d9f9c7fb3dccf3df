#include "runtime/openmp_team.h"

#include <dlfcn.h>

#include <atomic>
#include <exception>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/float_mode.h"
#include "runtime/fork_generation.h"

namespace kingpost {
namespace {

/// GCC's entry to a parallel region, which LLVM's and Intel's runtimes have too.
using StartRegion = void (*)(void (*member)(void*), void* data, unsigned threads, unsigned flags);
using ThreadNumber = int (*)();

/// As in ThreadPool, each thread starts on its own share, and then takes from the others'. So all
/// is done even if the runtime gives fewer threads than it was asked for.
class OpenMpTeam final : public Parallel {
 public:
  OpenMpTeam(StartRegion start, ThreadNumber number, int threads)
      : start_(start), number_(number), shares_(threads) {}

  int threads() const override { return static_cast<int>(shares_.size()); }

  void for_each(int64_t count, LoopBody body) override {
    for (int thread = 0; thread < threads(); ++thread) {
      const Range range = even_part(count, threads(), thread);
      shares_[thread].next.store(range.begin, std::memory_order_relaxed);
      shares_[thread].end = range.end;
    }
    const auto member = [&] { work(body, number_()); };
    if (generation_ == fork_generation()) {
      start_([](void* data) { (*static_cast<decltype(member)*>(data))(); },
             const_cast<void*>(static_cast<const void*>(&member)), threads(), 0);
    } else {
      work(body, 0);  // In a forked child, GCC's runtime would wait for the parent's threads.
    }
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(2 * cache_line) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void work(const LoopBody& body, int thread) {
    const StandardFloatMode mode;
    try {
      for (int step = 0; step < threads(); ++step) {
        Share& share = shares_[(thread + step) % threads()];
        while (share.next.load(std::memory_order_relaxed) < share.end && !failed_.load()) {
          const int64_t item = share.next.fetch_add(1, std::memory_order_relaxed);
          if (item < share.end) body(item, thread);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  StartRegion start_;
  ThreadNumber number_;
  std::vector<Share> shares_;
  unsigned generation_ = fork_generation();
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

}  // namespace

std::shared_ptr<Parallel> openmp_team(const std::string& library, int threads) {
  // It is never closed, since the team calls into it.
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) reject("openmp names {}, which this process has not loaded", library);
  const auto start = reinterpret_cast<StartRegion>(dlsym(handle, "GOMP_parallel"));
  const auto number = reinterpret_cast<ThreadNumber>(dlsym(handle, "omp_get_thread_num"));
  if (start == nullptr || number == nullptr) return nullptr;
  return std::make_shared<OpenMpTeam>(start, number, threads);
}

}  // namespace kingpost
