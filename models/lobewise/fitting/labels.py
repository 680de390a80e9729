"""Read the label column: which rows are positive, which negative, and what the classes are."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lobewise.errors import DeclinedError
from lobewise.fitting.options import TableOptions
from lobewise.report.scores import Classes
from lobewise.report.signs import canonical, is_blank, letters, parse_flag

_YES, _NO = "(yes)", "(no)"
_UNDECIDED = {"pending", "inconclusive"}
_NEGATION = re.compile(r"(^|_)(non|not?(_|$|covid)|neg|other|without)")
_GENERIC_HEADINGS = {"label", "class", "outcome", "target", "y", "diagnosis", "group", "result"}


def _key(label: str) -> str | None:
    """One key for every spelling of a class, and None for a missing label."""
    if (flag := parse_flag(label)) is not None:
        return _YES if flag else _NO
    if is_blank(label) or label.casefold() in _UNDECIDED:
        return None
    return letters(label) + (label[-1] if label[-1] in "+-" else "")


def _looks_positive(key: str, label: str) -> bool:
    if _NEGATION.search(canonical(label)) or key.endswith("-"):
        return False
    return (
        key == _YES or key.endswith(("+", "positive")) or bool(re.search("covid|sarscov|ncov", key))
    )


def read_labels(
    labels: Sequence[str],
    heading: str,
    options: TableOptions,
    notes: list[str],
    expected: Classes | None = None,
) -> tuple[Classes, list[bool | None]]:
    """The classes and, for each row, whether it is positive; None for a row to leave out.

    `expected` are the classes of fitted models, which count as chosen where the labels name them.
    """
    if "+" in labels:  # Beside a plus, a dash is a result and not a gap.
        labels = ["no" if label == "-" else label for label in labels]
    keys = [_key(label) for label in labels]
    counts = Counter(key for key in keys if key is not None)
    names: dict[str | None, str] = {}
    for label, _ in Counter(labels).most_common():
        names.setdefault(_key(label), label[:80])
    found = ", ".join(f"{names[key]!r} ({count})" for key, count in counts.most_common(6))

    def named(choice: str) -> str:
        key = _key(choice.strip())
        if key is None or key not in counts:
            raise DeclinedError(f"No row has the label {choice!r}. The labels are {found}.")
        return key

    if expected and options.positive is None and _key(expected.positive) in counts:
        negative = expected.negative if _key(expected.negative) in counts else None
        options = replace(
            options, positive=expected.positive, negative=options.negative or negative
        )
    if len(counts) < 2:
        raise DeclinedError(f"Column {heading!r} must hold two classes, but has {found or 'none'}.")
    if len(counts) > 2 and options.positive is None:
        raise DeclinedError(
            f"Column {heading!r} holds {len(counts)} classes: {found}. Name one with --positive to"
            " set it against all the others, and one with --negative to compare just those two."
        )
    negatives = [named(options.negative)] if options.negative is not None else []
    if options.positive is not None:
        candidates = [named(options.positive)]
    elif negatives:
        candidates = [key for key in counts if key not in negatives]
    else:
        candidates = [key for key in counts if _looks_positive(key, names[key])]
        if any(names[key][0].isdigit() for key in counts.keys() - {_YES, _NO} - set(candidates)):
            candidates = []  # Beside a 2, a 1 may mean either.
        elif not candidates and _NO in counts:
            candidates = [key for key in counts if key != _NO]
    if len(candidates) != 1 or candidates == negatives:
        raise DeclinedError(f"Say with --positive which class to predict: {found}.")
    positive = candidates[0]
    negatives = negatives or sorted(key for key in counts if key != positive)

    outcomes = {positive: True} | dict.fromkeys(negatives, False)
    if missing := keys.count(None):
        notes.append(f"Rows left out because they have no label: {missing}.")
    if others := sum(count for key, count in counts.items() if key not in outcomes):
        notes.append(f"Rows left out because they belong to another class: {others}.")
    if len(negatives) > 1:
        notes.append(f"Every class but {names[positive]!r} counts as negative: {found}.")
    subject = "" if canonical(heading) in _GENERIC_HEADINGS else f"{heading[:80]} "
    names |= {_YES: f"{subject}positive", _NO: f"{subject}negative"}
    rest = " or ".join(names[key] for key in negatives) if len(negatives) < 3 else "other diagnoses"
    first, second = options.class_names or (names[positive], rest)
    if not all(0 < len(name) <= 200 for name in (first, second)):
        raise DeclinedError("A class name has from 1 to 200 characters.")
    return Classes(positive=first, negative=second), [outcomes.get(key or "") for key in keys]
