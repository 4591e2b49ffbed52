"""Sets of whole numbers as sorted stretches, so that a part's 5,000 layers take two numbers."""

from bisect import bisect_right

Stretches = list[tuple[int, int]]  # first and last of each; no two touch


def holds(stretches: Stretches, number: int) -> bool:
    place = _after(stretches, number)
    return place > 0 and stretches[place - 1][1] >= number


def put(stretches: Stretches, number: int, present: bool) -> None:
    """Adds or removes one number."""
    if holds(stretches, number) == present:
        return
    start = stop = _after(stretches, number)
    if present:
        first = last = number
        if start and stretches[start - 1][1] == number - 1:
            start, first = start - 1, stretches[start - 1][0]
        if stop < len(stretches) and stretches[stop][0] == number + 1:
            stop, last = stop + 1, stretches[stop][1]
        stretches[start:stop] = [(first, last)]
    else:
        first, last = stretches[start - 1]
        sides = ((first, number - 1), (number + 1, last))
        stretches[start - 1 : stop] = [(low, high) for low, high in sides if low <= high]


def gaps(stretches: Stretches, first: int, last: int) -> Stretches:
    """What is absent from `first` to `last`."""
    lows = [first, *(max(high + 1, first) for _, high in stretches)]
    highs = [*(min(low - 1, last) for low, _ in stretches), last]
    return [(low, high) for low, high in zip(lows, highs, strict=True) if low <= high]


def common(some: Stretches, others: Stretches) -> Stretches:
    overlaps = ((max(a, c), min(b, d)) for a, b in some for c, d in others)
    return [(low, high) for low, high in overlaps if low <= high]


def _after(stretches: Stretches, number: int) -> int:
    return bisect_right(stretches, number, key=lambda stretch: stretch[0])
