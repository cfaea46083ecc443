"""A pipeline's steps, and what a trace finds at each."""

from dataclasses import dataclass

from spa_jupyter.model.tables import ColumnTypes, TableData
from spa_jupyter.model.values import Preview


@dataclass(frozen=True)
class TraceStep:
    number: int
    """Its index in `Trace.steps`, where a step comes after all that it reads."""
    name: str
    detail: str
    """Its function, expressions or path."""
    where: str
    parents: tuple[int, ...]
    """The steps that it reads, in the order in which `branch` counts them."""
    note: str | None
    """Why a trace through it is a superset, or stops."""
    current: bool


@dataclass(frozen=True)
class StepRecords:
    step: int
    count: int
    records: tuple[Preview, ...]
    """The first few."""
    places: tuple[str, ...] = ()
    """At a source, where each of them is."""
    types: ColumnTypes = ()


@dataclass(frozen=True)
class Minimal:
    """The inputs that alone give a wrong output."""

    tables: tuple[TableData, ...]
    """One for each source, since each has its own columns."""
    is_finished: bool
    """If not, the time ran out, and fewer may do."""


@dataclass(frozen=True)
class TraceData:
    steps: tuple[TraceStep, ...]
    notes: tuple[str, ...]
    found: tuple[StepRecords, ...] = ()
    """For the steps that have been counted."""
    narrowed: tuple[str, ...] = ()
    """The conditions that the user has clicked together, the latest last."""
    minimal: Minimal | None = None
