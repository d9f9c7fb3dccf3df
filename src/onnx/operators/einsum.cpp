// Einstein's notation as matrix products, from left to right.
#include <map>

#include "onnx/operators/products.h"
#include "onnx/operators/shapes.h"
#include "ops/signature.h"

namespace kingpost::onnx {
namespace {

/// A tensor with a label for each axis. The axes of an ellipsis have the last of the digits.
struct Term {
  Value x;
  std::string labels;
};
constexpr std::string_view ellipsis_labels = "01234567";

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string::npos;
}

template <class Test>
std::string labels_where(std::string labels, const Test& test) {
  std::erase_if(labels, [&](char label) { return !test(label); });
  return labels;
}

std::string with_ellipsis(std::string_view text, int64_t axes) {
  std::string labels(text);
  const std::size_t dots = labels.find("...");
  if (dots == std::string::npos || axes < 0) return labels;
  return labels.replace(dots, 3, ellipsis_labels.substr(ellipsis_labels.size() - axes));
}

/// With each label once, and only those that are needed.
Term reduced(Term term, const std::string& needed) {
  for (std::size_t first = 0; first < term.labels.size();) {
    const char label = term.labels[first];
    const std::size_t second = term.labels.find(label, first + 1);
    if (second != std::string::npos) {
      term.x = diagonal(term.x, 0, static_cast<int64_t>(first), static_cast<int64_t>(second));
      term.labels.erase(second, 1).erase(first, 1).push_back(label);
    } else if (!has_label(needed, label)) {
      term.x = as_type(sum(term.x, static_cast<int64_t>(first)), dtype_of(term.x));
      term.labels.erase(first, 1);
    } else {
      ++first;
    }
  }
  return term;
}

Value ordered(const Term& term, const std::string& labels) {
  Integers order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return transpose(term.x, order);
}

Term contracted(const Term& a, const Term& b, const std::string& needed,
                const std::map<char, int64_t>& sizes) {
  const auto shape = [&](const std::string& labels) {
    Dims dims;
    for (const char label : labels) dims.push_back(sizes.at(label));
    return dims;
  };
  const std::string shared = labels_where(a.labels, [&](char c) { return has_label(b.labels, c); });
  const std::string batch = labels_where(shared, [&](char c) { return has_label(needed, c); });
  const std::string inner = labels_where(shared, [&](char c) { return !has_label(needed, c); });
  const std::string rows = labels_where(a.labels, [&](char c) { return !has_label(shared, c); });
  const std::string columns = labels_where(b.labels, [&](char c) { return !has_label(shared, c); });
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    const std::string labels = batch + down + across;
    return reshape(
        broadcast_to(ordered(term, labels), shape(labels)),
        joined(shape(batch), {element_count(shape(down)), element_count(shape(across))}));
  };
  const std::string labels = batch + rows + columns;
  return {reshape(product_of(matrices(a, rows, inner), matrices(b, inner, columns)), shape(labels)),
          labels};
}

}  // namespace

Value einsum(const std::string& equation, const std::vector<Value>& operands) {
  const std::string text = labels_where(equation, [](char c) { return c != ' '; });
  const std::size_t arrow = text.find("->");
  const auto parts = split_outside_brackets(std::string_view(text).substr(0, arrow), ',');
  if (parts.size() != operands.size()) {
    reject("'{}' does not have {} operands", equation, operands.size());
  }

  std::vector<Term> terms;
  std::map<char, int64_t> sizes;
  std::string all;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Dims shape = shape_of(operands[i]);
    const std::string labels = with_ellipsis(parts[i], shape.rank() + 3 - std::ssize(parts[i]));
    if (std::ssize(labels) != shape.rank()) {
      reject("'{}' does not fit {}", parts[i], to_string(shape));
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!sizes.contains(labels[axis]) || shape[axis] != 1) sizes[labels[axis]] = shape[axis];
    }
    terms.push_back({operands[i], labels});
    all += labels;
  }
  const std::string spread =
      labels_where(std::string(ellipsis_labels), [&](char c) { return sizes.contains(c); });
  std::string result = arrow == std::string::npos
                           ? spread
                           : with_ellipsis(text.substr(arrow + 2), std::ssize(spread));
  for (const auto& [label, size] : sizes) {
    const bool is_implied = arrow == std::string::npos && std::ranges::count(all, label) == 1;
    if (is_implied && !has_label(spread, label)) result += label;
  }

  const auto needed_from = [&](std::size_t first) {
    std::string labels = result;
    for (std::size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  Term term = reduced(terms.front(), needed_from(1));
  for (std::size_t i = 1; i < terms.size(); ++i) {
    const std::string needed = needed_from(i + 1);
    term = contracted(term, reduced(terms[i], needed + term.labels), needed, sizes);
  }
  if (!std::ranges::is_permutation(term.labels, result)) {
    reject("'{}' has a wrong result", equation);
  }
  return ordered(term, result);
}

}  // namespace kingpost::onnx
