// Some maps of one tensor and of numbers are a function of one variable. It is evaluated in f64 and
// compared with each activation, so that no spelling needs a pattern of its own.
//
// The two must agree to within what rounding the formula's numbers to f32 can explain. They are
// compared on a grid, at sizes all through the range of f32, and at infinity and NaN. Wherever a
// term changes its sign or its branch between two points, bisection finds the place. So a clamp far
// out or a narrow notch is seen too. Periodic functions and roundings cannot take part.
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "base/dtype.h"
#include "graph/access.h"
#include "graph/passes/rules.h"
#include "graph/passes/spellings.h"
#include "ops/primitives/elementwise.h"
#include "ops/scalar/table.h"

namespace kingpost {
namespace {

struct Activation {
  std::string_view name;
  Function function;
  /// The attribute that is its second argument, if it has one.
  std::string_view parameter{};
};

template <class F>
constexpr Activation activation(std::string_view name, std::string_view parameter = {}) {
  return {name, function_of<F>, parameter};
}

constexpr std::array known_activations{
    activation<scalar::Relu>("relu"),
    activation<scalar::Sigmoid>("sigmoid"),
    activation<scalar::Tanh>("tanh"),
    activation<scalar::Silu>("silu"),
    activation<scalar::Gelu>("gelu"),
    activation<scalar::GeluTanh>("gelu"),
    activation<scalar::Mish>("mish"),
    activation<scalar::Hardsigmoid>("hardsigmoid"),
    activation<scalar::Hardswish>("hardswish"),
    activation<scalar::Softplus>("softplus", "beta"),
    activation<scalar::LeakyRelu>("leaky_relu", "negative_slope"),
    activation<scalar::Elu>("elu", "alpha")};

template <class... F>
bool is_one_of(Function function) {
  return ((function == function_of<F>) || ...);
}

bool picks_an_argument(Function function) {
  return is_one_of<scalar::Maximum, scalar::Minimum, scalar::Clip>(function);
}

bool may_be_in_activation(const NodeView& node) {
  using namespace scalar;
  const auto* map = node.as<ElementwiseOp>();
  if (map == nullptr || !is_float(map->common_type())) return false;
  const Function function = map->function();
  return is_one_of<Add, Sub, Mul, Div, Fma, Axpy, Negative, Abs, Power, Exp, Expm1, Log, Log1p, Erf,
                   Less, LessEqual, Where>(function) ||
         picks_an_argument(function) ||
         std::ranges::count(known_activations, function, &Activation::function) != 0;
}

/// Maps, by the order in which they run.
using MapsInOrder = std::map<int, std::pair<Value, NodeView>>;

class OneVariable {
 public:
  static constexpr std::size_t most_maps = 20;

  /// Every input of the maps is one of them, a number or `x`. The last is the result.
  OneVariable(const MapsInOrder& maps, const Value& x) {
    std::map<int, int> slots{{Access::id(x), 0}};
    for (const auto& [order, map] : maps) {
      const auto& [value, node] = map;
      const ElementwiseOp& op = *node.as<ElementwiseOp>();
      Term term{exact_map(op.function()), picks_an_argument(op.function()),
                !is_float(node.type().dtype)};
      for (const Value& input : node.inputs) {
        if (!input) continue;
        const auto slot = slots.find(Access::id(input));
        term.arguments.push_back(slot != slots.end() ? slot->second
                                                     : add_number(number_of(input).value()));
      }
      for (const double parameter : op.parameters()) {
        term.arguments.push_back(add_number(parameter));
      }
      term.result = slots[Access::id(value)] = add_slot({});
      terms_.push_back(std::move(term));
    }
  }

  const std::vector<double>& numbers() const { return numbers_; }

  /// The same for the same formula, before it is evaluated.
  std::vector<std::uint64_t> key() const {
    std::vector<std::uint64_t> words;
    for (const Term& term : terms_) {
      words.insert(words.end(), {reinterpret_cast<std::uintptr_t>(term.exact),
                                 term.compares ? 1U : 0U, term.arguments.size()});
      words.insert(words.end(), term.arguments.begin(), term.arguments.end());
    }
    for (const Uncertain& slot : slots_) words.push_back(std::bit_cast<std::uint64_t>(slot.value));
    return words;
  }

  bool equals(Function function, double parameter) {
    wanted_ = exact_map(function);
    parameter_ = parameter;
    probes_left_ = most_probes;
    constexpr float end = std::numeric_limits<float>::infinity();
    for (const float x : {-1.3F, 0.7F, end, -end, std::numeric_limits<float>::quiet_NaN()}) {
      if (!probe(x)) return false;
    }
    for (const float sign : {1.0F, -1.0F}) {
      std::optional<Probe> last = probe(sign * 0);
      for (float size = 0x1p-30F; last && size != end;) {
        const std::optional<Probe> next = probe(sign * size);
        last = next && agrees_between(*last, *next) ? next : std::nullopt;
        size = size >= 0.125F && size < 12 ? size + 0.125F : size * 4;
      }
      if (!last) return false;
    }
    return true;
  }

 private:
  /// A formula whose signs are noise could otherwise be bisected without end.
  static constexpr int most_probes = 2000;
  /// A number may be rounded to f32 twice, or written with seven digits.
  static constexpr double number_error = 0x1p-23;

  struct Term {
    ExactMap exact;
    bool picks, compares;
    std::vector<int> arguments{};
    int result = 0;
  };
  struct Uncertain {
    double value = 0, error = 0;
  };
  struct Probe {
    float x;
    /// Three bits for each term: its sign, and which argument it picked.
    std::uint64_t branches = 0;
  };

  int add_slot(Uncertain slot) {
    slots_.push_back(slot);
    return static_cast<int>(slots_.size()) - 1;
  }
  int add_number(double number) {
    numbers_.push_back(number);
    return add_slot({number, number_error * std::abs(number)});
  }

  /// Returns the term's three bits.
  unsigned evaluate(const Term& term) {
    Arguments at{};
    for (std::size_t i = 0; i < term.arguments.size(); ++i) at[i] = slots_[term.arguments[i]].value;
    Uncertain y{term.exact(at)};
    for (std::size_t i = 0; i < term.arguments.size() && !term.compares; ++i) {
      Arguments moved = at;
      moved[i] += slots_[term.arguments[i]].error;
      const double change = moved[i] == at[i] ? 0 : std::abs(term.exact(moved) - y.value);
      if (std::isfinite(change)) y.error += change;
    }
    slots_[term.result] = y;
    return (y.value > 0 ? 1U : 0U) | (term.picks && y.value == at[0] ? 2U : 0U) |
           (term.picks && y.value == at[1] ? 4U : 0U);
  }

  /// Empty if the two differ here.
  std::optional<Probe> probe(float x) {
    Probe result{x};
    slots_.front() = {x};
    for (const Term& term : terms_) result.branches = result.branches << 3 | evaluate(term);
    const auto [got, error] = slots_.back();
    const double wanted = wanted_({x, parameter_});
    // A formula that cancels much has a large error, which is no licence to differ.
    const double most = 4 * number_error * std::max(std::abs(wanted), std::abs(double{x}));
    const double allowed = std::min(error + number_error / 2 * std::abs(wanted), most) +
                           std::numeric_limits<float>::denorm_min();
    const bool agrees = std::isfinite(wanted)
                            ? std::abs(got - wanted) <= allowed
                            : got == wanted || (std::isnan(got) && std::isnan(wanted));
    return agrees && --probes_left_ > 0 ? std::optional(result) : std::nullopt;
  }

  /// The two have one sign, so the floats between them have the bits between theirs.
  bool agrees_between(const Probe& near, const Probe& far) {
    const auto first = std::bit_cast<std::uint32_t>(near.x);
    const std::uint32_t distance = std::bit_cast<std::uint32_t>(far.x) - first;
    if (near.branches == far.branches || distance <= 1) return true;
    const std::optional<Probe> middle = probe(std::bit_cast<float>(first + distance / 2));
    return middle && agrees_between(near, *middle) && agrees_between(*middle, far);
  }

  std::vector<Term> terms_;
  std::vector<Uncertain> slots_ = std::vector<Uncertain>(1);  ///< The first is x.
  std::vector<double> numbers_;
  ExactMap wanted_ = nullptr;
  double parameter_ = 0;
  int probes_left_ = 0;
};

/// It has no name if there is none.
struct Match {
  std::string_view name;
  Attributes attributes;
};
/// By their formulas' keys. Every layer of a model has the same.
using Matches = std::map<std::vector<std::uint64_t>, Match>;

Match match_for(OneVariable& formula) {
  for (const auto& [name, function, parameter] : known_activations) {
    std::vector<double> guesses = parameter.empty() ? std::vector<double>() : formula.numbers();
    guesses.insert(guesses.begin(), 1);
    for (const double guess : guesses) {
      const bool is_identity = function == function_of<scalar::LeakyRelu> && guess == 1;
      if (is_identity || !std::isfinite(guess) || !formula.equals(function, guess)) continue;
      Attributes attributes;
      if (!parameter.empty()) attributes.emplace(parameter, guess);
      if (function == function_of<scalar::GeluTanh>) {
        attributes["approximate"] = std::string("tanh");
      }
      return {name, attributes};
    }
  }
  return {};
}

Value activation_for(const MapsInOrder& maps, const Value& x, Matches& matches) {
  const NodeView& last = maps.rbegin()->second.second;
  const auto is_last = [&](const Activation& each) { return applies(*last.op, each.function); };
  if (maps.size() == 1 && std::ranges::any_of(known_activations, is_last)) return {};
  OneVariable formula(maps, x);
  const auto [known, is_new] = matches.try_emplace(formula.key());
  Match& match = known->second;
  if (is_new) match = match_for(formula);
  return match.name.empty() ? Value() : apply_op(match.name, {x}, match.attributes);
}

/// Takes in the latest map that the formula reads, again and again. Each time that it then reads
/// only one tensor, it is a function of one variable.
Value recognised_activation(const Visit& node, Matches& matches) {
  MapsInOrder maps;
  std::map<std::pair<int, int>, Value> unknowns;
  std::map<int, int> reads;
  const auto take_in = [&](int order, const Value& value, const NodeView& map) {
    maps.emplace(order, std::pair{value, map});
    for (const Value& input : map.inputs) {
      if (!input || number_of(input)) continue;
      const int id = Access::id(input);
      unknowns.emplace(std::pair{Access::owner(input)->values[id].producer, id}, input);
      ++reads[id];
    }
  };
  Value widest;
  take_in(std::numeric_limits<int>::max(), {}, node);
  while (!unknowns.empty()) {
    const auto [place, value] = *unknowns.rbegin();
    if (unknowns.size() == 1 && value.type() == node.type()) {
      if (const Value found = activation_for(maps, value, matches)) widest = found;
    }
    const std::optional<NodeView> map = producer_of(value);
    const bool is_shared = node.uses[place.second] > reads[place.second];
    if (!map || !may_be_in_activation(*map) || is_shared || maps.size() == OneVariable::most_maps) {
      break;
    }
    unknowns.erase(place);
    take_in(place.first, value, *map);
  }
  return widest;
}

}  // namespace

Rule recognise_activations(const PassInput& /*input*/) {
  return [matches = Matches()](const Visit& node) mutable {
    return may_be_in_activation(node) && is_float(node.type().dtype)
               ? recognised_activation(node, matches)
               : Value();
  };
}

}  // namespace kingpost
