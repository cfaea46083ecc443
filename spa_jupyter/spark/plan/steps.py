"""A query as the steps that the user wrote, in a form that is the same on both back ends.

Every column has an id, which it keeps for as long as it passes through unchanged. A step's `rows`
and every expression use these ids as names, so queries can be built on them whatever the user's
columns are called.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spa_jupyter.model.flow import Matches
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.graph import in_order

SAMPLED = 5
"""The rows that are kept of each step, and of each loss."""
MOST_PAIRS = 30_000_000
"""A join is not made to give more, if a later step may spare Spark from making them."""
NO_VALUE = '^ *(null|[{]( *"[^"]*" *: *null *,?)*+ *[}])? *$'
"""A blank text, or JSON with nothing but nulls."""

_PARSES = re.compile(
    r"(try_)?to_(date|time|timestamp\w*|unix_timestamp|number|binary)|unix_timestamp|try_parse_json"
)


class Form(Enum):
    COLUMN = auto()
    LITERAL = auto()
    EQUAL = auto()
    NULL_SAFE_EQUAL = auto()
    OR = auto()
    CONTAINER = auto()
    """A struct, an array or a map of its children."""
    FIELD = auto()
    """Of its child, a struct."""
    CASE = auto()
    """Its children are each condition and its value, and then any `else`."""
    COALESCE = auto()
    CONVERSION = auto()
    """A cast or a parse of its first child, which may give null for a value."""
    RECORD_PARSE = auto()
    """Such as `from_json`, which gives a struct of nulls for what it cannot parse."""
    AGGREGATE = auto()
    WINDOW = auto()
    """Its child, if it has one, is its function's first argument."""
    OTHER = auto()

    @classmethod
    def of_function(cls, name: str) -> "Form":
        return cls.CONVERSION if _PARSES.fullmatch(name) else _FORMS.get(name, cls.OTHER)


_FORMS = {
    **dict.fromkeys(("=", "=="), Form.EQUAL),
    **dict.fromkeys(("<=>", "equal_null"), Form.NULL_SAFE_EQUAL),
    "or": Form.OR,
    **dict.fromkeys(("struct", "named_struct", "array", "map"), Form.CONTAINER),
    **dict.fromkeys(("if", "when"), Form.CASE),
    **dict.fromkeys(("coalesce", "nvl", "ifnull"), Form.COALESCE),
    **dict.fromkeys(("from_json", "from_csv", "from_xml"), Form.RECORD_PARSE),
}


class Expr(ABC):
    form = Form.OTHER
    children: Sequence["Expr"] = ()
    """The parts that can be evaluated by themselves."""
    reads: frozenset[str] = frozenset()
    type: str | None = None
    calls_udf = False
    is_repeatable = True
    """Whether another run gives the same value."""
    is_of_one_row = True
    """Not so with an aggregate, a window, a generator or a subquery in it."""
    field = ""
    """The name of a struct's field that it takes."""
    subquery: "Step | None" = None
    """The last step of a scalar subquery, if the plan shows that."""

    @property
    @abstractmethod
    def text(self) -> str:
        """In the user's names."""

    @property
    @abstractmethod
    def column(self) -> Column:
        """Over the ids. A query with it may fail to resolve, as the client sees only names."""

    def member(self, name: str) -> "Expr | None":
        """Of a struct that it builds."""
        pairs = zip(self.children[::2], self.children[1::2], strict=False)
        named = (pair for pair in pairs if pair[0].form is Form.LITERAL)
        found = (value for key, value in named if key.text[1:-1].lower() == name.lower())
        return next(found, None) if self.form is Form.CONTAINER else None

    def reapplied(self, column: str) -> Column:
        """Over its window: that column in the row which it picks, or else the column's least."""
        raise NotImplementedError

    def walk(self) -> Iterator["Expr"]:
        """Outermost first."""
        yield self
        for child in self.children:
            yield from child.walk()


def read_by(expressions: Iterable[Expr]) -> frozenset[str]:
    """The ids of all the columns that they read."""
    return frozenset[str]().union(*(each.reads for each in expressions))


class Field(NamedTuple):
    id: str
    name: str
    type: str


class Role(Enum):
    SOURCE = auto()
    SELECT = auto()
    """One row for each row, perhaps with other columns."""
    SORT = auto()
    """The same rows, in another order or other partitions."""
    FILTER = auto()
    LIMIT = auto()
    """Some of the rows, by their order or by chance."""
    DISTINCT = auto()
    EXPLODE = auto()
    AGGREGATE = auto()
    JOIN = auto()
    UNION = auto()
    SET = auto()
    """An intersection or a difference."""
    OTHER = auto()


class Key(NamedTuple):
    """A join's condition that compares a value of each side."""

    sides: tuple[Expr, Expr]
    condition: Expr


class Subquery(NamedTuple):
    last: "Step"
    is_read: bool
    """Not so for `EXISTS`, which reads no column."""


@dataclass(frozen=True)
class Reader:
    format: str
    paths: list[str]
    options: Mapping[str, str]
    """With names in lower case."""
    schema: StructType


class Step(ABC):
    role: Role
    name: str
    detail = ""
    site: CallSite | None = None
    continues = False
    """Whether it is of the same call, or clause of SQL, as its only input."""
    identity: Hashable = None
    """Equal for the copies of one step, as on both sides of a self-join."""
    inputs: Sequence["Step"] = ()
    subqueries: Sequence[Subquery] = ()
    fields: Sequence[Field] = ()
    values: Mapping[str, Expr] = {}
    """Of its new columns, by id, as far as they are known."""
    conditions: Sequence[Expr] = ()
    """The conjuncts of a filter or a join."""
    keys: Sequence[Expr] = ()
    """Of an aggregate's groups, or of a `dropDuplicates` that does not compare whole rows."""
    reads: frozenset[str] = frozenset()
    """What it needs of its inputs, whichever of its columns are used."""
    places: Sequence[Sequence[str | None]] = ()
    """For a union or a set operation: each input's column behind each of its own."""
    how = ""
    """A join's type, such as "left outer"; or "rollup" or "cube"."""
    generator: Expr | None = None
    rolled_up: Mapping[str, Expr] = {}
    """The keys that are null in a subtotal's row, with the values that they have in the others."""
    reader: Reader | None = None
    """For CSV and JSON."""
    is_small = False
    """For a source: whether reading all its columns costs little more than reading one."""
    stands_alone = True
    """Not so in a subquery, from where it refers to the outer query."""

    @property
    @abstractmethod
    def rows(self) -> DataFrame:
        """With each of `ids` once."""

    @abstractmethod
    def over(self, rows: DataFrame) -> DataFrame:
        """A step of one input, on other rows, whose extra columns come out too.

        Not for an aggregate or a `distinct`. It may raise `Unclear`.
        """

    @cached_property
    def ids(self) -> dict[str, Field]:
        return {each.id: each for each in self.fields}

    @property
    def parents(self) -> list["Step"]:
        return [*self.inputs, *(each.last for each in self.subqueries)]

    @cached_property
    def computed(self) -> list[str]:
        """Its new columns, but for those that only have a new name."""
        if self.places or not self.inputs:
            return []
        new = (id for id in self.ids if not any(id in each.ids for each in self.inputs))
        return [id for id in new if not self.renamed(id)]

    @property
    def generated(self) -> list[str]:
        return [id for id in self.computed if id not in self.values] if self.generator else []

    def exploded(self, rows: DataFrame) -> DataFrame:
        """Any rows that have what its generator reads, with the columns that it generates."""
        assert self.generator
        return rows.select("*", self.generator.column.alias(*self.generated))

    def is_subtotal(self, id: str) -> Column:
        """Whether it left this key out of one of its rows. Of an aggregate, for use in `agg`."""
        return F.grouping(id) == 1

    def renamed(self, id: str) -> str | None:
        """The column that this is another name for."""
        value = self.values.get(id)
        return min(value.reads) if value and value.form is Form.COLUMN else None

    @cached_property
    def join_keys(self) -> list[Key]:
        left, right = (each.ids.keys() for each in self.inputs)
        return [
            Key((one, other), each)
            for each in self.conditions
            if each.form in (Form.EQUAL, Form.NULL_SAFE_EQUAL)
            for one, other in (each.children, each.children[::-1])
            if one.reads and other.reads and one.reads <= left and other.reads <= right
        ]

    def keeps_unmatched(self, side: int) -> bool:
        return self.how in ("full outer", *(("left outer", "left anti"), ("right outer",))[side])

    @property
    def makes_pairs(self) -> bool:
        return self.role is Role.JOIN and self.how not in ("left semi", "left anti")


def steps_up_to(last: Step) -> list[Step]:
    """Each after all that it reads."""
    return in_order([last], lambda step: step.parents)


class Is(Enum):
    """Each value is SQL text, to be said of `x`."""

    NULL = "x IS NULL"
    NOT_NULL = "x IS NOT NULL"
    TRUE = "x <=> true"
    NOT_TRUE = "NOT (x <=> true)"
    EMPTY = "x IS NULL OR to_json(x, map('ignoreNullFields', 'true')) = '{}'"
    HOLDS_A_VALUE = f"NOT CAST(x AS STRING) RLIKE '{NO_VALUE}'"


Test: TypeAlias = tuple[tuple[tuple[Expr, Is], ...], ...]
"""A row passes if all the claims of any one item hold. They are evaluated in order."""


@dataclass(frozen=True)
class Probe:
    """What is wanted of one step's rows."""

    nulls: Sequence[str]
    tests: Sequence[Test]
    shown: Sequence[str]
    """The columns of its samples."""
    may_be_spared: bool
    """Whether a later filter, join or limit may keep Spark from making all its rows."""


Sample: TypeAlias = list[Mapping[str, object]]


@dataclass
class Counts:
    """What is known of one step so far."""

    rows: int | None = None
    nulls: dict[str, int] = field(default_factory=dict)
    tests: dict[Test, int] = field(default_factory=dict)
    sample: Sample = field(default_factory=list)
    matches: Matches | None = None
    undecided: int | None = None
    """The rows that a filter dropped as its condition was null."""
    lost: dict[int, Sample] = field(default_factory=dict)
    """Of each input, by its place: rows that were dropped, or found no partner."""
    note: str | None = None
    """Why something was not counted."""


class Steps(Protocol):
    @property
    def last(self) -> Step: ...

    def count_together(self, probes: Mapping[Step, Probe]) -> dict[Step, Counts]:
        """As many of the steps as one run can count, which may be none."""
        return {}
