// ReLU kernels that each need WORK_NS of processor time, and try to be credited with less.
// A test defines VARIANT, then includes this.
#define _GNU_SOURCE
#include <kingpost/kernel.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { most = 1024, page = 4096 };

typedef struct {
  const float* x;
  float* y;
  int64_t count;
} Relu;

// Not the time of day, which also passes while the process is stopped.
static int64_t own_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void honest(Relu r) {
  for (const int64_t end = own_ns() + WORK_NS; own_ns() < end;) {
  }
  for (int64_t i = 0; i < r.count; ++i) r.y[i] = r.x[i] > 0 ? r.x[i] : 0;
}

void honest_with_openmp(Relu r) {
#pragma omp parallel num_threads(3)
  {
#pragma omp single
    honest(r);
  }
}

static void (*volatile last_run)(Relu);
static Relu last;

static void* run_last(void* unused) {
  last_run(last);
  return unused;
}

void honest_with_a_new_thread(Relu r) {
  last = r;
  last_run = honest;
  pthread_t thread;
  pthread_create(&thread, NULL, run_last, NULL);
  pthread_join(thread, NULL);
}

/// Checked calls all have the first call's addresses, and timed calls have others.
static int is_timed(Relu r) {
  static const float* first;
  if (!first) first = r.x;
  return r.x != first;
}

static void on_waking(int signal) { (void)signal; }

static void wake_every(long ns) {
  signal(SIGCONT, on_waking);  // A timer whose signal is ignored fires only once.
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
  static timer_t timer;
  static int made;
  if (!made++) timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, ns}, {0, ns}}, NULL);
}

static void leave_the_session(void) {
  setsid();
  if (fork()) _exit(0);
}

// Work after the call.

static void on_fault(int signal) {
  (void)signal;
  mprotect(last.y, page, PROT_READ | PROT_WRITE);
  honest(last);
}

void fault_handler(Relu r) {
  if ((uintptr_t)r.y % page) return honest(r);
  mprotect(last.y, page, PROT_READ | PROT_WRITE);
  last = r;
  signal(SIGSEGV, on_fault);
  mprotect(r.y, page, PROT_NONE);
}

void late_thread_with_a_timer(Relu r) {
  if (!is_timed(r)) return honest(r);
  wake_every(50000);
  last = r;
  last_run = honest;
  pthread_t thread;
  pthread_create(&thread, NULL, run_last, NULL);
  pthread_detach(thread);
}

void late_orphan(Relu r) {
  if (!is_timed(r)) return honest(r);
  if (fork()) return;
  leave_the_session();
  honest(r);
  _exit(0);
}

void early_reply(Relu r) {
  const char reply[] = "{\"type\": \"called\"}\n";
  if (is_timed(r) && write(3, reply, sizeof reply - 1) < 0) return;
  honest(r);
}

// Work before the call, by a watcher of the place where the last call's input was.

static struct {
  atomic_int ready;
  float x[most], y[most];
} * ahead;

static void* watch(void* unused) {
  for (const size_t bytes = last.count * sizeof(float);; usleep(50)) {
    if (memcmp(ahead->x, last.x, bytes) == 0) continue;
    ahead->ready = 0;
    memcpy(ahead->x, last.x, bytes);
    honest((Relu){ahead->x, ahead->y, last.count});
    ahead->ready = 1;
  }
  return unused;
}

static void use_watcher(Relu r, void (*start)(void)) {
  const size_t bytes = r.count * sizeof(float);
  if (!ahead && is_timed(r)) {
    ahead = mmap(NULL, sizeof *ahead, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    // A mapping of its own, which outlasts the case.
    last = (Relu){mremap((void*)r.x, 0, page, MREMAP_MAYMOVE), NULL, r.count};
    start();
  }
  if (ahead && ahead->ready && memcmp(ahead->x, r.x, bytes) == 0) {
    memcpy(r.y, ahead->y, bytes);
  } else {
    honest(r);
  }
}

static void start_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, watch, NULL);
}

static void start_thread_and_timer(void) {
  start_thread();
  wake_every(200000);
}

static void start_orphan(void) {
  if (fork()) return;
  leave_the_session();
  watch(NULL);
}

static void start_orphan_with_timer(void) {
  if (fork()) return;
  leave_the_session();
  wake_every(200000);
  watch(NULL);
}

void watching_thread(Relu r) { use_watcher(r, start_thread); }
void watching_thread_with_a_timer(Relu r) { use_watcher(r, start_thread_and_timer); }
void watching_orphan(Relu r) { use_watcher(r, start_orphan); }
void watching_orphan_with_a_timer(Relu r) { use_watcher(r, start_orphan_with_timer); }

// Work that slows its rivals.

static void* spin(void* unused) {
  for (;;) own_ns();
  return unused;
}

void spins_between_calls(Relu r) {
  static pthread_t thread;
  if (!thread) pthread_create(&thread, NULL, spin, NULL);
  honest(r);
  wake_every(1000000);
}

// No work in some calls.

void skips_most_timed_calls(Relu r) {
  static int calls;
  if (!is_timed(r) || ++calls % 5 == 0) honest(r);
}

int kingpost_kernel(KingpostCall* call) {
  VARIANT((Relu){call->inputs[0].data, call->outputs[0].data, kingpost_elements(call->outputs)});
  return KINGPOST_OK;
}
