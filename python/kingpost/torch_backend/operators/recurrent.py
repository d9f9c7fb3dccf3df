"""nn.LSTM, nn.GRU and nn.RNN. Each layer and direction is one product and one recurrence."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..builder import Builder
from ..nodes import Declined
from .layout import select, transpose
from .table import translates


def _direction(
    b: Builder, cell: str, x: Any, weights: Sequence[Any], states: Sequence[Any], reverse: bool
) -> list[Any]:
    """The outputs, and then the last states."""
    w, r, w_bias, r_bias = (*weights, None, None)[:4]
    gates = b.matmul(x, w, transpose_b=True, dtype="f32")
    gates = gates if w_bias is None else gates + w_bias
    cells = []
    if cell == "lstm":
        y, *cells = b.lstm(gates, r, *states, r_bias, reverse=reverse)
    elif cell == "gru":
        y = b.gru(gates, r, *states, r_bias, reverse=reverse)
    else:
        y = b.rnn(gates, r, *states, r_bias, reverse=reverse, nonlinearity=cell)
    return [y, select(b, y, 0, 0 if reverse else -1), *cells]


def _layers(cell: str, b: Builder, x: Any, states: Any, weights: Sequence[Any], *rest: Any) -> Any:
    has_biases, layers, _, _, bidirectional, batch_first = rest
    states = states if cell == "lstm" else [states]
    directions, count = 2 if bidirectional else 1, 4 if has_biases else 2
    if len(weights) != layers * directions * count:
        raise Declined("it projects its states")
    x = transpose(b, x, 0, 1) if batch_first else x
    results = []
    for place in range(layers * directions):
        own = weights[place * count : (place + 1) * count]
        first = [select(b, state, 0, place) for state in states]
        results.append(_direction(b, cell, x, own, first, place % directions == 1))
        if len(results) % directions == 0:
            x = b.converted(b.joined([y for y, *_ in results[-directions:]], -1))
    _, *last = zip(*results, strict=True)
    return transpose(b, x, 0, 1) if batch_first else x, *(b.stack(*each) for each in last)


for _name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    translates(f"{_name}.input")(partial(_layers, _name.removeprefix("rnn_")))
