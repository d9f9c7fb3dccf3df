#pragma once

#include <vector>

namespace kingpost {

/// How well a kernel suits a task, by which a back end orders its candidates.
enum class Fit {
  none,  ///< The kernel cannot run the task.
  poor,  ///< It can, but any kernel with a good fit is expected to be faster.
  good,
};

/// The entries of a table that can run a task: the good and then the poor, in the table's order.
template <class Table, class FitOf>
auto by_fit(const Table& table, FitOf fit_of) {
  std::vector<const typename Table::value_type*> good;
  std::vector<const typename Table::value_type*> poor;
  for (const auto& entry : table) {
    const Fit fit = fit_of(entry);
    if (fit != Fit::none) (fit == Fit::good ? good : poor).push_back(&entry);
  }
  good.insert(good.end(), poor.begin(), poor.end());
  return good;
}

}  // namespace kingpost
