"""Sets of seconds in a recording, as lists of spans. Results are in order, and no two of their spans touch."""

import math
from collections.abc import Iterable

Span = tuple[float, float]


def joined(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        elif start < end:
            result.append((start, end))
    return result


def without(spans: Iterable[Span], removed: Iterable[Span]) -> list[Span]:
    return _outside([*_outside(spans), *removed])


def shared(first: Iterable[Span], second: Iterable[Span]) -> list[Span]:
    return without(first, _outside(second))


def seconds(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in joined(spans))


def overlap_s(first: Span, second: Span) -> float:
    """The seconds that two spans share. Negative for a gap."""
    return min(first[1], second[1]) - max(first[0], second[0])


def _outside(spans: Iterable[Span]) -> list[Span]:
    edges = [-math.inf, *(time for span in joined(spans) for time in span), math.inf]
    return joined(zip(edges[::2], edges[1::2], strict=True))
