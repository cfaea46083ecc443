"""Writes numbers with their nouns and units, and lists as in a sentence."""

from collections.abc import Sequence

_RATIOS = {"cores": "{:.1f}", "skew": "{:.2f} times"}
_COUNTS = ("rows", "records", "tasks", "jobs", "queries", "stages", "executors", "cores", "lost")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def listed(names: Sequence[str], most: int | None = None) -> str:
    """Such as "a, b and c"."""
    if most is not None and len(names) > most:
        return first_few(names, most)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quantity(metric: str, value: float) -> str:
    if metric in _RATIOS:
        return _RATIOS[metric].format(value)
    if metric.endswith(("bytes", "memory")):
        return _scaled(value, {1e12: "TB", 1e9: "GB", 1e6: "MB", 1e3: "kB"}) or f"{value:.0f} B"
    return amount(value) if metric.endswith(_COUNTS) and "awaiting" not in metric else span(value)


def amount(count: float) -> str:
    return _scaled(count, {1e12: "T", 1e9: "G", 1e6: "M"}) or f"{count:,.0f}"


def span(seconds: float) -> str:
    if seconds >= 1000:
        return _scaled(seconds, {3600: "h", 60: "min"})
    if seconds < 1e-9:
        return "0 s"
    if 0.001 <= seconds < 0.1:
        return f"{seconds * 1e3:.{1 if seconds < 0.01 else 0}f} ms"
    if seconds >= 0.1:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return _scaled(seconds, {1e-6: "µs", 1e-9: "ns"})


def _scaled(value: float, units: dict[float, str]) -> str:
    return next((f"{value / size:.1f} {unit}" for size, unit in units.items() if value >= size), "")
