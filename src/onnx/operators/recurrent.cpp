// LSTM, GRU and RNN. Those that our own operators can do go to them, and the rest are unrolled.
#include "onnx/operators/shapes.h"

namespace kingpost::onnx {
namespace {

constexpr int64_t most_unrolled_steps = 4096;

enum class Cell : std::uint8_t { rnn, gru, lstm };

/// Where ONNX keeps each gate, in the order in which our operators take them.
Integers gate_order(Cell cell) {
  return cell == Cell::lstm  ? Integers{0, 2, 3, 1}
         : cell == Cell::gru ? Integers{1, 0, 2}
                             : Integers{0};
}

struct States {
  Value all, h, c;
};

/// One direction of a layer, with its gates in our order and its steps first.
class Direction {
 public:
  Direction(const NodeCall& call, Cell cell, int index)
      : call_(call),
        cell_(cell),
        index_(index),
        reverse_(index == 1 || call.word("direction", "forward") == "reverse"),
        width_(size_of(call[2], 2)),
        r_(gates(at_place(call[2], 0, index))) {
    const Value x = call.flag("layout") ? moved(call[0], 1, 0) : call[0];
    x_ = matmul(x, gates(at_place(call[1], 0, index)), {.transpose_b = true});
    if (!call.has(3)) return;
    const std::vector<Value> biases = split(at_place(call[3], 0, index), 2);
    x_ = x_ + gates(biases[0]);
    bias_ = gates(biases[1]);
  }

  States run() const {
    const int64_t steps = require_positive("the number of steps", size_of(x_, 0));
    const bool is_ragged =
        call_.has(4) && std::ranges::count(call_.integers(4), steps) != size_of(x_, 1);
    if (is_ragged || call_.has(7) || (cell_ == Cell::gru && !call_.flag("linear_before_reset"))) {
      return unrolled(steps);
    }
    States states;
    if (cell_ == Cell::lstm) {
      const LstmResult result = lstm(x_, r_, first_state(5), first_state(6), bias_, reverse_);
      states = {result.y, {}, result.last_c};
    } else {
      states.all = cell_ == Cell::gru
                       ? gru(x_, r_, first_state(5), bias_, reverse_)
                       : rnn(x_, r_, first_state(5), bias_, reverse_, nonlinearity());
    }
    states.h = at_place(states.all, 0, reverse_ ? 0 : steps - 1);
    return states;
  }

 private:
  Value gates(const Value& stored) const {
    const Integers order = gate_order(cell_);
    const std::vector<Value> parts = split(stored, std::ssize(order));
    std::vector<Value> ordered;
    for (const int64_t gate : order) ordered.push_back(parts[gate]);
    return concatenate(ordered);
  }

  Value first_state(int input) const {
    if (call_.has(input)) return at_place(call_[input], call_.flag("layout") ? 1 : 0, index_);
    return call_.filled({call_.dtype(), {size_of(x_, 1), width_}}, 0.0);
  }

  std::string nonlinearity() const {
    const auto names =
        call_.attribute<std::vector<std::string>>("activations", std::vector<std::string>());
    return index_ < std::ssize(names) && names[index_] == "Relu" ? "relu" : "tanh";
  }

  States after(const Value& x, const States& old) const {
    const auto recurrent = [&](const Value& h) {
      const Value u = matmul(h, r_, {.transpose_b = true});
      return bias_ ? u + bias_ : u;
    };
    const Value u = recurrent(old.h);
    if (cell_ == Cell::rnn) return {{}, apply_op(nonlinearity(), {x + u}), old.c};
    const std::vector<Value> sums = split(x + u, std::ssize(gate_order(cell_)), 1);
    if (cell_ == Cell::gru) {
      const auto third = [&](const Value& all) { return part_of(all, 1, 2 * width_, 3 * width_); };
      const Value reset = sigmoid(sums[0]);
      const Value n =
          tanh(third(x) + (call_.flag("linear_before_reset") ? reset * third(u)
                                                             : third(recurrent(reset * old.h))));
      return {{}, n + sigmoid(sums[1]) * (old.h - n), old.c};
    }
    // The peepholes are stored for the input, output and forget gates.
    const auto gate = [&](const Value& sum, int peephole, const Value& c) {
      return sigmoid(call_.has(7) ? sum + split(at_place(call_[7], 0, index_), 3)[peephole] * c
                                  : sum);
    };
    const Value c = gate(sums[1], 2, old.c) * old.c + gate(sums[0], 0, old.c) * tanh(sums[2]);
    return {{}, gate(sums[3], 1, c) * tanh(c), c};
  }

  States unrolled(int64_t steps) const {
    if (steps > most_unrolled_steps) {
      fail(ErrorKind::unsupported, "this form is unrolled, up to {} steps", most_unrolled_steps);
    }
    States states{{}, first_state(5), first_state(6)};
    std::vector<Value> all(steps);
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t step = reverse_ ? steps - 1 - done : done;
      const States next = after(at_place(x_, 0, step), states);
      if (call_.has(4)) {
        const Value goes_on = greater(reshape(call_[4], {size_of(x_, 1), 1}), step);
        all[step] = where(goes_on, next.h, 0);
        states = {{}, where(goes_on, next.h, states.h), where(goes_on, next.c, states.c)};
      } else {
        all[step] = next.h;
        states = next;
      }
    }
    states.all = stack(all);
    return states;
  }

  const NodeCall& call_;
  Cell cell_;
  int index_;
  bool reverse_;
  int64_t width_;
  Value r_, x_, bias_;
};

void require_usual_activations(const NodeCall& call, Cell cell) {
  if (cell == Cell::rnn) return;
  const auto names =
      call.attribute<std::vector<std::string>>("activations", std::vector<std::string>());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == (i % (cell == Cell::lstm ? 3 : 2) == 0 ? "Sigmoid" : "Tanh")) continue;
    fail(ErrorKind::unsupported, "kingpost has only its default activations");
  }
}

template <Cell cell>
Results recurrent_layer(NodeCall& call) {
  for (int input = 0; input < 3; ++input) require_rank(call[input], 3, 3);
  require_usual_activations(call, cell);
  std::vector<Value> all, h, c;
  for (int index = 0; index < (call.word("direction", "") == "bidirectional" ? 2 : 1); ++index) {
    const States states = Direction(call, cell, index).run();
    all.push_back(states.all);
    h.push_back(states.h);
    c.push_back(cell == Cell::lstm ? states.c : states.h);
  }
  const int axis = call.flag("layout") ? 1 : 0;
  return {axis == 1 ? moved(stack(all, 1), 2, 0) : stack(all, 1), stack(h, axis), stack(c, axis)};
}

}  // namespace

Translators recurrent_translators() {
  const std::string inputs = "(X, W, R, B?, sequence_lens?, initial_h?";
  const std::string attributes =
      "; direction=forward|reverse|bidirectional, hidden_size, layout, activations=Tanh|";
  return {
      {"RNN" + inputs + attributes + "Relu)", recurrent_layer<Cell::rnn>},
      {"GRU" + inputs + attributes + "Sigmoid, linear_before_reset)", recurrent_layer<Cell::gru>},
      {"LSTM" + inputs + ", initial_c?, P?" + attributes + "Sigmoid, input_forget=0)",
       recurrent_layer<Cell::lstm>},
  };
}

}  // namespace kingpost::onnx
