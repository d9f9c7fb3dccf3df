#include "runtime/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/float_mode.h"
#include "runtime/fork_generation.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

constexpr int most_threads = 4096;

/// Several times what waking a sleeping thread costs, and enough to bridge the gap between the
/// steps of a program or between calls from an interpreter.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Returns whether `done` became true in time.
template <class Done>
bool spin_until(Done done) {
  constexpr int spins_between_clock_reads = 64;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (;;) {
    for (int i = 0; i < spins_between_clock_reads; ++i) {
      if (done()) return true;
      relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + spin_time;
    if (now >= *deadline) return false;
  }
}

}  // namespace

// A cache line takes about 100 ns to pass between cores, so a loop passes as few as it can: each
// worker watches the line that describes its share, and the caller watches one count. Bells are
// written only if someone is asleep.
namespace pool_parts {

/// Where threads wait for a condition: first spinning, then asleep. Whoever makes the condition
/// true must then ring, with a sequentially consistent operation in between.
class alignas(cache_line) Bell {
 public:
  void ring() {
    if (sleepers_.load() == 0) return;
    rings_.fetch_add(1);
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  /// May return early, if the bell rang for someone else.
  template <class Done>
  void wait(bool spin, Done done) {
    if (spin && spin_until(done)) return;
    sleepers_.fetch_add(1);
    const std::uint32_t seen = rings_.load();
    if (!done()) futex(FUTEX_WAIT_PRIVATE, seen);
    sleepers_.fetch_sub(1);
  }

 private:
  void futex(int operation, std::uint32_t argument) {
    syscall(SYS_futex, &rings_, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<std::uint32_t> rings_{0};
  std::atomic<int> sleepers_{0};
};

/// The items that one thread starts on. `left` is all that a thread reads before it owns an item,
/// so one that arrives late, even during a later loop, never sees a half-written job.
struct alignas(2 * cache_line) Share {
  std::atomic<int64_t> left{0};
  std::atomic<std::uint64_t> loop{0};
  int64_t end = 0;
  std::optional<LoopBody> body;
};

}  // namespace pool_parts

class ThreadPool::Crew {
  using Share = pool_parts::Share;
  using Bell = pool_parts::Bell;

 public:
  explicit Crew(int threads) : shares_(threads), spin_(threads <= usable_threads()) {
    // Signals belong to the application's own threads.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error&) {
      // The shares of threads that the system refused are taken by the others.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  ~Crew() {
    stopping_.store(true);
    started_.ring();
    for (std::thread& worker : workers_) worker.join();
  }

  bool forked() const { return generation_ != fork_generation(); }

  void run(int64_t count, const LoopBody& body, int active) {
    ++loops_;
    total_ += count;
    if (active_.load(std::memory_order_relaxed) != active) active_.store(active);
    for (int thread = active - 1; thread >= 0; --thread) {
      const Range range = even_part(count, active, thread);
      Share& share = shares_[thread];
      share.end = range.end;
      share.body = body;
      share.left.store(range.size(), std::memory_order_release);
      share.loop.store(loops_, std::memory_order_release);
    }
    shares_.front().loop.fetch_add(0);  // Orders those stores before the look for sleepers.
    started_.ring();
    int64_t own = 0;
    for (int step = 0; step < active; ++step) own += drain(shares_[step], 0);

    // Only the workers' items are counted, so that the caller need not write to that line.
    total_ -= own;
    const auto finished = [&] { return done_.load() == total_; };
    while (!finished()) finished_.wait(spin_, finished);
    if (failed_.load()) {
      failed_.store(false);
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  int size() const { return static_cast<int>(shares_.size()); }

  void serve(int thread) {
    const StandardFloatMode mode;
    Share& own = shares_[thread];
    while (!stopping_.load()) {
      const std::uint64_t seen = own.loop.load();
      const int active = active_.load();
      for (int step = 0; step < active && thread < active; ++step) {
        if (const int64_t count = drain(shares_[(thread + step) % active], thread); count != 0) {
          done_.fetch_add(count);
          finished_.ring();
        }
      }
      started_.wait(spin_, [&] { return own.loop.load() != seen || stopping_.load(); });
    }
  }

  /// Returns how many items it did.
  int64_t drain(Share& share, int thread) {
    int64_t count = 0;
    for (; share.left.load(std::memory_order_relaxed) > 0; ++count) {
      const int64_t left = share.left.fetch_sub(1, std::memory_order_acquire);
      if (left <= 0) break;
      call(*share.body, share.end - left, thread);
    }
    return count;
  }

  void call(const LoopBody& body, int64_t item, int thread) {
    if (failed_.load(std::memory_order_relaxed)) return;
    try {
      body(item, thread);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  Bell started_;
  Bell finished_;
  alignas(2 * cache_line) std::atomic<int64_t> done_{0};  ///< By the workers, in all loops.
  alignas(2 * cache_line) int64_t total_ = 0;             ///< What they have been left to do.
  std::uint64_t loops_ = 0;
  alignas(2 * cache_line) std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::exception_ptr error_;
  unsigned generation_ = fork_generation();
  std::atomic<int> active_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  bool spin_;  ///< With more threads than cores, spinning would only keep the others waiting.
};

ThreadPool::ThreadPool(int threads) : threads_(threads == 0 ? usable_threads() : threads) {
  if (threads < 0 || threads > most_threads) {
    reject("threads is {}, but must be from 1 to {}, or 0 for all", threads, most_threads);
  }
}

ThreadPool::~ThreadPool() {
  // The parent's threads cannot be joined from a child, so their record is abandoned.
  if (crew_ && crew_->forked()) std::ignore = crew_.release();
}

void ThreadPool::start() {
  if (crew_ && crew_->forked()) std::ignore = crew_.release();
  if (!crew_ && !delegate_ && threads_ > 1) crew_ = std::make_unique<Crew>(threads_);
}

void ThreadPool::for_each(int64_t count, LoopBody body, int active) {
  if (count <= 1 || active == 1) {
    for (int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  if (delegate_) return delegate_->for_each(count, body);
  start();
  crew_->run(count, body, active);
}

}  // namespace kingpost
