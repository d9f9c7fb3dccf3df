#include "harness/process/core_handover.h"

#include "harness/process/process_table.h"

namespace kingpost {
namespace {

cpu_set_t cores_of(pid_t thread) {
  cpu_set_t cores;
  if (sched_getaffinity(thread, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

void confine(pid_t thread, const cpu_set_t& cores) {
  sched_setaffinity(thread, sizeof cores, &cores);
}

/// Ours, unless the thread has chosen to stay on others. -1 if that is not known.
int core_for(pid_t thread) {
  const cpu_set_t allowed = cores_of(thread);
  if (const int ours = sched_getcpu(); CPU_ISSET(ours, &allowed)) return ours;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) return core;
  }
  return -1;
}

}  // namespace

CoreHandover::CoreHandover(pid_t process) : process_(process), core_(core_for(process)) {
  if (core_ < 0) return;
  for (const pid_t thread : threads_of(process)) {
    if (thread == process) continue;
    cpu_set_t cores = own_cores_.emplace_back(thread, cores_of(thread)).second;
    CPU_CLR(core_, &cores);
    confine(thread, cores);
  }
}

void CoreHandover::complete() {
  if (core_ < 0) return;
  free_other_threads();
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core_, &only);
  confine(process_, only);
  if (sched_getcpu() == core_) return;
  const cpu_set_t ours = cores_of(0);
  confine(0, only);
  confine(0, ours);
}

void CoreHandover::free_other_threads() {
  for (const auto& [thread, cores] : std::exchange(own_cores_, {})) confine(thread, cores);
}

}  // namespace kingpost
