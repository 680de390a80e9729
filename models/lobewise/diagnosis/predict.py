"""Evaluate one model on one case, over whatever inputs are unknown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import log, tanh
from typing import Any

from lobewise.diagnosis.model_file import RADSCORE, Column, Linear, ModelFile, input_label
from lobewise.report.scores import Share
from lobewise.report.signs import VOCABULARY, Kind, Value

# The sum over unknown inputs is exact up to this many combinations, and then runs on a grid.
_EXACT_COMBINATIONS = 2048


@dataclass(frozen=True)
class Prediction:
    probability: float
    low: float
    high: float
    ask_next: str | None = None
    radscore: float | None = None
    terms: tuple[Share, ...] = ()
    path: tuple[str, ...] = ()


def predict(model: ModelFile, values: Mapping[str, Value], shift: float = 0) -> Prediction:
    """Apply a model. `values` holds all its features; `shift` is added to the log-odds."""
    if model.trees:
        return _predict_trees(model, values, shift)
    radscore = None
    if model.radscore:
        radscore = model.radscore.intercept + sum(
            _log_odds(model, model.radscore, name, values[name]) for name in _names(model.radscore)
        )
    linear = model.logistic or model.radscore
    assert linear is not None
    values = {**values, RADSCORE: radscore}
    # For each input, the log-odds that it may add, with their weights.
    effects = {
        name: [
            (_log_odds(model, linear, name, value), weight)
            for value, weight in _options(model, values, name).items()
        ]
        for name in _names(linear)
    }
    base = linear.intercept + shift
    low = base + sum(min(effect)[0] for effect in effects.values())
    high = base + sum(max(effect)[0] for effect in effects.values())

    def width_once_answered(name: str) -> float:
        least, most = min(effects[name])[0], max(effects[name])[0]
        return sum(
            weight * (sigmoid(high - most + added) - sigmoid(low - least + added))
            for added, weight in effects[name]
        )

    unknown = [name for name in effects if name not in values]
    estimate = _expected_probability(base, effects.values())
    return Prediction(
        probability=min(max(estimate, sigmoid(low)), sigmoid(high)),
        low=sigmoid(low),
        high=sigmoid(high),
        ask_next=min(unknown, key=width_once_answered, default=None),
        radscore=radscore,
        terms=_shares(effects, values),
    )


def sigmoid(log_odds: float) -> float:
    return 0.5 + 0.5 * tanh(log_odds / 2)


def logit(probability: float) -> float:
    return log(probability / (1 - probability))


def shifted(probability: float, shift: float) -> float:
    return sigmoid(logit(probability) + shift) if shift and 0 < probability < 1 else probability


def _names(linear: Linear) -> Iterable[str]:
    return dict.fromkeys(term.input for term in linear.terms)


def _options(model: ModelFile, values: Mapping[str, Value], name: str) -> dict[Value, float]:
    return {values[name]: 1.0} if name in values else model.options[name]


def _encode(model: ModelFile, column: Column, value: Value) -> float:
    number = column.encode(value)
    if column.among or column.at_least is not None or column.input == RADSCORE:
        return number
    return model.inputs[column.input].standardise(number)


def _log_odds(model: ModelFile, linear: Linear, name: str, value: Value) -> float:
    return sum(t.coefficient * _encode(model, t, value) for t in linear.terms if t.input == name)


def _expected_probability(base: float, effects: Iterable[list[tuple[float, float]]]) -> float:
    """The mean probability over all combinations, taking the unknown inputs as independent."""
    totals = {base: 1.0}
    for effect in effects:
        step = 0.0
        if len(totals) * len(effect) > _EXACT_COMBINATIONS:
            spread = max(totals) - min(totals) + max(effect)[0] - min(effect)[0]
            step = spread / _EXACT_COMBINATIONS
        merged: dict[float, float] = defaultdict(float)
        for total, mass in totals.items():
            for added, weight in effect:
                key = round((total + added) / step) * step if step else total + added
                merged[key] += mass * weight
        totals = merged
    return sum(mass * sigmoid(total) for total, mass in totals.items())


def _shares(
    effects: Mapping[str, list[tuple[float, float]]], values: Mapping[str, Value]
) -> tuple[Share, ...]:
    means = {name: sum(a * weight for a, weight in effect) for name, effect in effects.items()}
    total = sum(map(abs, means.values())) or 1
    return tuple(
        Share(
            name=name,
            label=input_label(name),
            value=values.get(name),
            known=name in values,
            log_odds=mean,
            share=abs(mean) / total,
        )
        for name, mean in means.items()
    )


def _predict_trees(model: ModelFile, values: Mapping[str, Value], shift: float) -> Prediction:
    encoded = [
        _encode(model, column, values[column.input]) if column.input in values else None
        for column in model.columns
    ]

    def leaves(node: Any, options: dict[str, dict[Value, float]]) -> list[tuple[float, float]]:
        """The probability of each leaf within reach, with its weight."""
        while not isinstance(node, int | float) and (number := encoded[node[0]]) is not None:
            node = node[2] if number <= node[1] else node[3]
        if isinstance(node, int | float):
            return [(shifted(node, shift), 1.0)]
        column, reached = model.columns[node[0]], []
        open_values = options[column.input]
        total = sum(open_values.values()) or 1
        for child, below in ((node[2], True), (node[3], False)):
            side = {
                value: weight
                for value, weight in open_values.items()
                if (_encode(model, column, value) <= node[1]) == below
            }
            if side:
                mass = sum(side.values()) / total
                reached += [(p, w * mass) for p, w in leaves(child, options | {column.input: side})]
        return reached

    reach = [leaves(tree, model.options) for tree in model.trees]
    path, ask_next = _path(model, encoded) if len(reach) == 1 else ((), None)
    return Prediction(
        probability=sum(p * weight for tree in reach for p, weight in tree) / len(reach),
        low=sum(min(tree)[0] for tree in reach) / len(reach),
        high=sum(max(tree)[0] for tree in reach) / len(reach),
        ask_next=ask_next,
        path=path,
    )


def question(column: Column, threshold: float) -> str:
    """What a tree asks at a node; yes leads to the branch above the threshold."""
    is_flag = column.input in VOCABULARY and VOCABULARY[column.input].kind is Kind.FLAG
    if is_flag or column.among or column.at_least is not None:
        return f"{column.label}?"
    return f"{column.label} above {threshold:.4g}?"


def _path(model: ModelFile, encoded: list[float | None]) -> tuple[tuple[str, ...], str | None]:
    """The questions answered on the way down a tree, and the input at which the way ends."""
    node = model.trees[0]
    steps: list[str] = []
    while not isinstance(node, int | float):
        column, number = model.columns[node[0]], encoded[node[0]]
        if number is None:
            return (*steps, f"{question(column, node[1])} Unknown"), column.input
        steps.append(f"{question(column, node[1])} {'Yes' if number > node[1] else 'No'}")
        node = node[3] if number > node[1] else node[2]
    return tuple(steps), None
