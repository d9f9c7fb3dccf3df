// Tells ThreadSanitizer of the order that GCC's OpenMP library keeps, which it cannot see. This is
// compiled into a user's kernel, as C or C++, and the linker's --wrap sends the calls here.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

void __tsan_acquire(void* token);
void __tsan_release(void* token);

struct KingpostRegion {
  void (*body)(void*);
  void* data;
};

static void kingpost_run_region(void* token) {
  struct KingpostRegion* region = (struct KingpostRegion*)token;
  __tsan_acquire(&region->body);
  region->body(region->data);
  __tsan_release(&region->data);
}

#define KINGPOST_LIST(...) __VA_ARGS__
#define KINGPOST_WRAP_REGION(name, parameters, arguments)                         \
  void __real_##name(void (*)(void*), void*, KINGPOST_LIST parameters);           \
  void __wrap_##name(void (*body)(void*), void* data, KINGPOST_LIST parameters) { \
    struct KingpostRegion region = {body, data};                                  \
    __tsan_release(&region.body);                                                 \
    __real_##name(kingpost_run_region, &region, KINGPOST_LIST arguments);         \
    __tsan_acquire(&region.data);                                                 \
  }
#define KINGPOST_WRAP_LOOP(name)                                                                 \
  KINGPOST_WRAP_REGION(name, (unsigned threads, long a, long b, long c, long d, unsigned flags), \
                       (threads, a, b, c, d, flags))
#define KINGPOST_WRAP_WAIT(name, token) \
  void __real_##name(void);             \
  void __wrap_##name(void) {            \
    __tsan_release(&token);             \
    __real_##name();                    \
    __tsan_acquire(&token);             \
  }

static char kingpost_barrier, kingpost_lock;

KINGPOST_WRAP_REGION(GOMP_parallel, (unsigned threads, unsigned flags), (threads, flags))
KINGPOST_WRAP_LOOP(GOMP_parallel_loop_nonmonotonic_dynamic)
KINGPOST_WRAP_LOOP(GOMP_parallel_loop_nonmonotonic_guided)
KINGPOST_WRAP_WAIT(GOMP_barrier, kingpost_barrier)
KINGPOST_WRAP_WAIT(GOMP_loop_end, kingpost_barrier)
KINGPOST_WRAP_WAIT(GOMP_critical_start, kingpost_lock)
KINGPOST_WRAP_WAIT(GOMP_critical_end, kingpost_lock)
KINGPOST_WRAP_WAIT(GOMP_atomic_start, kingpost_lock)
KINGPOST_WRAP_WAIT(GOMP_atomic_end, kingpost_lock)

#ifdef __cplusplus
}
#endif
