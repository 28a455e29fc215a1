"""A figure beside the most that it may be."""

from collections.abc import Iterable
from typing import NamedTuple


class Figure(NamedTuple):
    label: str
    value: float
    most: float | None = None
    detail: str = ""

    @property
    def missed(self) -> bool:
        return self.most is not None and self.value > self.most


def ratio(label: str, seconds: float, yardstick: float, most: float | None = None) -> Figure:
    return Figure(label, seconds / yardstick, most, f"{_duration(seconds)} against {_duration(yardstick)}")


def report(title: str, figures: Iterable[Figure]) -> int:
    """Print a table, and give the exit status: 1 if a target is missed."""
    figures = list(figures)
    print(f"\n{title:<66}{'Figure':>8}{'Target':>8}")
    for figure in figures:
        most, verdict = "" if figure.most is None else f"{figure.most:g}", "MISSED" if figure.missed else ""
        print(f"{figure.label:<66}{float(f'{figure.value:.3g}'):>8g}{most:>8}  {verdict:<8}{figure.detail}", flush=True)
    return int(any(figure.missed for figure in figures))


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
