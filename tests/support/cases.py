"""Fewer cases than a full cross product."""

from collections.abc import Iterable
from itertools import combinations, cycle, islice, product

import pytest


def each_pair(**choices: Iterable[object]) -> pytest.MarkDecorator:
    """Parametrizes a test so that any two values of different arguments meet in some case.

    Three formats, three ways in and two kinds of reply then make 9 or 10 cases, not 18.
    """
    values = [list(each) for each in choices.values()]
    pairs = {case: set(combinations(enumerate(case), 2)) for case in product(*(range(len(each)) for each in values))}
    unmet, cases = set().union(*pairs.values()), []
    while unmet:
        best = max(pairs, key=lambda case: len(pairs[case] & unmet))
        unmet -= pairs[best]
        cases.append([each[index] for each, index in zip(values, best, strict=True)])
    return pytest.mark.parametrize(tuple(choices), cases)


def in_turn(**choices: Iterable[object]) -> pytest.MarkDecorator:
    """Parametrizes a test so that each value comes up at least once. For arguments that do not affect each other."""
    values = [list(each) for each in choices.values()]
    cases = islice(zip(*map(cycle, values), strict=False), max(map(len, values)))
    return pytest.mark.parametrize(tuple(choices), list(cases))
