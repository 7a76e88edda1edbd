"""A line of the table: piply's figure, the others', and the target that relates them.

A target's `of` is how the labels to compare with begin. The smallest of their figures counts.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    value: float | None = None
    samples: int = 0
    failure: str | None = None


class Faster(NamedTuple):
    """piply is at least `times` as fast."""

    times: float
    of: str

    def ratio(self, own, other):
        return other / own

    def holds(self, ratio):
        return ratio >= self.times

    def __str__(self):
        return f"{self.times:g}x as fast as {self.of}"


class Within(NamedTuple):
    """piply takes at most `times` as much. Without `times` the ratio is only shown."""

    times: float | None
    of: str

    def ratio(self, own, other):
        return own / other

    def holds(self, ratio):
        return None if self.times is None else ratio <= self.times

    def __str__(self):
        return f"none; ratio to {self.of}" if self.times is None else f"at most {self.times:g}x {self.of}"


class Under(NamedTuple):
    """A bound on piply's own figure, in the line's unit."""

    limit: float
    of: None = None


class Line(NamedTuple):
    name: str
    own: Figure
    others: dict[str, Figure]
    target: Faster | Within | Under
    unit: str

    @property
    def rivals(self):
        of = self.target.of
        return [figure for label, figure in self.others.items() if of and label.startswith(of)]

    @property
    def ratio(self):
        values = [figure.value for figure in self.rivals if not figure.failure]
        return self.target.ratio(self.own.value, min(values)) if values and not self.own.failure else None

    @property
    def verdict(self):
        # With one version of a peer missing, nobody knows which was the faster.
        if any(figure.failure for figure in (self.own, *self.rivals)):
            return "FAILED"
        if isinstance(self.target, Under):
            met = self.own.value < self.target.limit
        else:
            met = self.target.holds(self.ratio) if self.rivals else None
        return {True: "met", False: "MISSED", None: ""}[met]
