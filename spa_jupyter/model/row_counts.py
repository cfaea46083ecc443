"""The counts that Spark keeps of every query, as a run and its history hold them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RowTotals:
    """Over a run's DataFrame actions. None where Spark did not count for one of them."""

    rows_in: int | None = None
    rows_out: int | None = None

    def __add__(self, other: "RowTotals") -> "RowTotals":
        return RowTotals(_sum(self.rows_in, other.rows_in), _sum(self.rows_out, other.rows_out))


def _sum(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other


@dataclass(frozen=True)
class StepRows:
    action: str
    step: str
    """Such as "filter on price", with no value in it. Empty for the whole query."""
    rows_in: int
    """For a join, those of its larger input."""
    rows_out: int

    def __str__(self) -> str:
        return f"The {self.step or 'query'} gave {self.rows_out:,} rows for {self.rows_in:,}"


@dataclass(frozen=True)
class SourceColumns:
    source: str
    """A table's name, or a path."""
    columns: tuple[tuple[str, str], ...]
    """Each one's name and type."""
