// A back end's table of kernels, which drives dispatch, fusion, the tuner and the tests.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/backend.h"
#include "runtime/task.h"

namespace kingpost {

/// How well a kernel suits a task, by which a back end orders its candidates.
enum class Fit {
  none,  ///< The kernel cannot run the task.
  poor,  ///< It can, but any kernel with a good fit is expected to be faster.
  good,
};

constexpr Fit fit_if(bool runs, bool is_good = true) {
  if (!runs) return Fit::none;
  return is_good ? Fit::good : Fit::poor;
}

/// What a task may ask that most kernels need not think of. A kernel is never offered a task with a
/// feature that its entry does not list.
using Features = unsigned;
namespace feature {
/// An operator's input has gaps between its elements. Without this or the next, it is a dense
/// tensor whose axes may have been reordered.
inline constexpr Features gaps = 1U << 0;
/// An operator's input has an offset, or a stride that is zero or negative.
inline constexpr Features any_strides = 1U << 1;
/// One stage gives its result in another shape than the next one takes it.
inline constexpr Features reshapes = 1U << 2;
inline constexpr Features kept_prologue = 1U << 3;
inline constexpr Features kept_epilogue = 1U << 4;
inline constexpr Features reductions = 1U << 5;
/// An output is not dense, or has an offset.
inline constexpr Features strided_outputs = 1U << 6;
/// `Output::is_part`: the kernel must not write a byte beyond its own elements.
inline constexpr Features partial_outputs = 1U << 7;
/// An attention's mask holds floats.
inline constexpr Features additive_masks = 1U << 8;
}  // namespace feature

Features features_of(const Task& task);

/// Whether each input that a call reads from memory is dense.
bool reads_dense(const Task& task, const Call& call);
inline bool reads_dense(const Task& task) { return reads_dense(task, task.calls.front()); }

/// Whether the task is this operator with nothing fused.
template <class OpType>
bool is_only(const Task& task) {
  return task.is_plain() && task.main<OpType>() != nullptr;
}

/// `Device` is what the back end's kernels work with.
template <class Device>
struct KernelEntryFor {
  std::string_view name;
  Features features;
  Fit (*fit)(const Task& task, const Device& device);
  std::unique_ptr<Kernel> (*plan)(const Task& task, Device& device);

  /// For a class with a static `fit`, whose constructor plans it.
  template <class KernelType>
  static KernelEntryFor of(std::string_view name, Features features = 0) {
    return {name, features, KernelType::fit,
            [](const Task& task, Device& device) -> std::unique_ptr<Kernel> {
              auto kernel = std::make_unique<KernelType>(task, device);
              kernel->add_common_knobs(task);
              return kernel;
            }};
  }
};

/// The entries that can run a task: the good and then the poor, in the table's order. `common` is
/// what every kernel in the table can do. The task and the device must outlive the candidates.
template <class Device>
std::vector<Candidate> candidates_in(const std::vector<KernelEntryFor<Device>>& table,
                                     const Task& task, Device& device, Features common = 0) {
  const Features needed = features_of(task) & ~common;
  std::vector<Candidate> good;
  std::vector<Candidate> poor;
  for (const KernelEntryFor<Device>& entry : table) {
    const Fit fit = (needed & ~entry.features) == 0 ? entry.fit(task, device) : Fit::none;
    if (fit == Fit::none) continue;
    (fit == Fit::good ? good : poor).push_back({entry.name, [&task, &device, plan = entry.plan] {
                                                  return plan(task, device);
                                                }});
  }
  good.insert(good.end(), poor.begin(), poor.end());
  return good;
}

}  // namespace kingpost
