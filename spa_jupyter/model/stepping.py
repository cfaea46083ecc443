"""A local replay as it is shown and saved. Every text in here is already masked."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from spa_jupyter.model.failures import Place
from spa_jupyter.model.values import Preview, Raised


class StopKind(StrEnum):
    LINE = "line"
    """Before a line runs."""
    EXPRESSION = "expression"
    """Before the sub-expression of a lambda that the place's span marks."""
    CALL = "call"
    """Before a function with no code to show, such as `int`, is called."""
    RETURN = "return"
    EXCEPTION = "exception"
    BUSY = "busy"
    """Not paused: a call into a library has not come back."""
    END = "end"


@dataclass(frozen=True)
class PausedFrame:
    place: Place
    locals: Mapping[str, Preview]
    changed: frozenset[str] = frozenset()
    """The locals that the step, or the console, set or altered."""


@dataclass(frozen=True)
class Returned:
    function: str
    value: Preview


class Company(StrEnum):
    """The other rows that a step of a DataFrame takes together with one."""

    PARTNERS = "partners"
    GROUP = "group"
    FRAME = "frame"


@dataclass(frozen=True)
class ExpressionPart:
    """One line of an expression's tree. A generator or a window's function has no value."""

    expression: str
    depth: int
    value: Preview | None = None
    error: Raised | None = None
    skipped: bool = False
    """Whether it is in a branch that the row does not take."""


@dataclass(frozen=True)
class RowAtStep:
    """A row as it enters one step of a DataFrame."""

    row: Preview
    changed: tuple[int, ...] = ()
    """Indices of the row's children that the step before made or altered."""
    place: Place | None = None
    """Where the user wrote the step."""
    parts: tuple[ExpressionPart, ...] = ()
    """Each before its own parts."""
    omitted_parts: int = 0
    count: int = 1
    """How many rows are followed through the step. With `cut` there are more."""
    cut: bool = False
    company: Company | None = None
    others: tuple[Preview, ...] = ()
    """The first few of `other_count`."""
    other_count: int = 0
    others_cut: bool = False
    has_udf: bool = False
    has_earlier: bool = False
    has_later: bool = False


@dataclass(frozen=True)
class StopData:
    kind: StopKind
    index: int
    """The current record's index in its partition."""
    step: int
    """An index into `StepperData.transformations`."""
    frames: tuple[PausedFrame, ...]
    """Outermost first."""
    given: Preview | None = None
    """What the transformation was given."""
    returned: Returned | None = None
    """The latest return since the stop before."""
    error: Raised | None = None
    printed: str = ""
    """What the code printed since the stop before."""
    note: str | None = None
    omitted_frames: int = 0
    """How many frames were cut from the middle of a deep stack."""
    dataframe: RowAtStep | None = None
    """With this there are no frames, and `index` counts among the rows that are followed."""


@dataclass(frozen=True)
class Transformation:
    name: str
    function: str
    """Empty where Spark supplied the function."""


@dataclass(frozen=True)
class ConsoleEntry:
    source: str
    result: Preview | None = None
    """None for a statement, and after an error."""
    error: Raised | None = None
    printed: str = ""


@dataclass(frozen=True)
class ActionResult:
    action: str | None
    value: Preview
    left_out: int
    """How many values failed on the way."""
    printed: str = ""


@dataclass(frozen=True)
class StepperData:
    transformations: tuple[Transformation, ...]
    recording: tuple[StopData, ...]
    position: int
    """The current stop's index in `recording`."""
    forgotten: int = 0
    """How many earlier stops no longer fit in the recording."""
    console: tuple[ConsoleEntry, ...] = ()
    result: ActionResult | None = None
    divergence: str | None = None
    """How the replay differs from what happened on the executor, once that is known."""
    current_code: bool = False
    start: int = 0
    """The stop at which it opened. A DataFrame's are in the order of its plan."""
    has_earlier: bool = False
    """Whether Back from its first stop leads out of a UDF, to the DataFrame's step."""

    @property
    def stop(self) -> StopData:
        return self.recording[self.position]


class Fate(StrEnum):
    PASSED = "passed"
    FILTERED = "filtered"
    """The transformation gave nothing for the record."""
    FAILED = "failed"
    NOT_REACHED = "not reached"
    UNFINISHED = "unfinished"
    """Time ran out."""


@dataclass(frozen=True)
class GridCell:
    """What one transformation made of one record, or of all the values that it had become."""

    fate: Fate
    values: tuple[Preview, ...] = ()
    """The first few of `count`."""
    count: int = 0
    cut: bool = False
    """Whether there were more than `count` values, which were not followed."""
    error: Raised | None = None
    """The first failure."""


@dataclass(frozen=True)
class GridRow:
    index: int
    record: Preview
    cells: tuple[GridCell, ...]


@dataclass(frozen=True)
class GridData:
    columns: tuple[Transformation, ...]
    """Up to the first transformation that takes a whole partition."""
    rows: tuple[GridRow, ...]
