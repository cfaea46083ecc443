"""Has Spark compute every part of a step's expressions for one row."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from pyspark.sql import DataFrame, Row

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.stepping import Company
from spa_jupyter.spark import errors
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.expressions import Level, Output, Part
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.stepping.frames.route import Visit

# Each error takes a query of its own.
_MOST_ERRORS = 25
_AT_ONCE = 100
_FIRST_NOT_NULL = ("coalesce", "nvl", "ifnull")
_UNKNOWN = object()


class Values:
    """A part is in `known` with its value, or with the exception that it raises."""

    def __init__(self, visit: Visit, row: Row, expression: str | None = None) -> None:
        """Of several outputs that fail, the one that is most like `expression` comes first."""
        self._visit, self.row = visit, row
        operator = visit.operator
        outputs = operator.evaluator.outputs if operator and visit.reads_rows else []
        named = {each.value.sql for each in outputs if each.name}  # a key is a column too
        self.outputs = [each for each in outputs if each.name or each.value.sql not in named]
        self._likeliest = sorted(self.outputs, key=lambda each: unlikeness(each.value, expression))
        self.parts = in_order([each.value for each in self._likeliest], lambda part: part.parts)
        self.known: dict[Part, object] = {}
        self.skipped: set[Part] = set()
        """Those in a branch that is not taken for this row."""
        if self.outputs:
            self._compute()

    @cached_property
    def given(self) -> DataFrame:
        return self._visit.given(self.row, self._partner())

    @cached_property
    def group(self) -> DataFrame | None:
        visit = self._visit
        members = visit.others.rows if visit.others else []
        return visit.group if self.row is visit.own.rows[0] or self.row in members else None

    @property
    def failing(self) -> Output | None:
        return next((each for each in self._likeliest if self.error_of(each.value)), None)

    @property
    def error(self) -> BaseException | None:
        return self.error_of(self.failing.value) if self.failing else None

    def error_of(self, part: Part) -> BaseException | None:
        value = self.known.get(part)
        return value if isinstance(value, BaseException) else None

    def _partner(self) -> Sequence[Row]:
        """The first that goes with this row. Each of several rows may have its own."""
        visit = self._visit
        partners = visit.others.rows if visit.others and visit.company is Company.PARTNERS else []
        if visit.operator and self.outputs and partners[1:] and visit.own.rows[1:]:
            pairs, first = visit.given(self.row, partners), partners[0]
            start = 0 if visit.branch else len(self.row)
            for pair in rows_of(visit.operator.evaluator.computed(pairs, self.parts[-1:], True)):
                if pair[-1] == [True]:
                    return [row_of(first.__fields__, list(pair[start : start + len(first)]))]
        return partners[:1]

    def _compute(self) -> None:
        inputs = {
            Level.ROW: self.given,
            **({} if self.group is None else {Level.GROUP: self.group}),
        }
        failed: set[Part] = set()
        for level, given in inputs.items():
            parts = [part for part in self.parts if part.level is level]
            for start in range(0, len(parts), _AT_ONCE):
                failed |= self._compute_batch(given, parts[start : start + _AT_ONCE], start > 0)
        self._skip_branches(failed)
        asked = 0
        for part in self.parts:
            if part in self.known or part in self.skipped:
                continue
            if inherited := next(filter(None, map(self.error_of, part.parts)), None):
                self.known[part] = inherited
            elif part in failed and (asked := asked + 1) > _MOST_ERRORS:
                self.known[part] = Refused("It fails too: evaluate it.", slug="no-replay")
            elif part in failed:
                self._ask(inputs[part.level], part)

    def _compute_batch(self, given: DataFrame, parts: list[Part], is_later: bool) -> set[Part]:
        """Gives those that fail. A `try` is slow to plan, and later batches seldom need one."""
        if is_later and isinstance(values := self._fetch(given, parts, caught=False), list):
            self.known.update(zip(parts, values, strict=True))
        elif isinstance(boxes := self._fetch(given, parts, caught=True), list):
            self.known.update((p, box[0]) for p, box in zip(parts, boxes, strict=True) if box)
            return {part for part in parts if part not in self.known}
        else:  # no `try` catches what a UDF or an aggregate raises
            for part in parts:
                self._ask(given, part)
        return set()

    def _ask(self, given: DataFrame, part: Part) -> None:
        answer = self._fetch(given, [part], caught=False)
        if answer is not None:
            self.known[part] = answer[0] if isinstance(answer, list) else answer

    def _fetch(
        self, given: DataFrame, parts: list[Part], caught: bool
    ) -> list[list[object]] | Exception | None:
        """None if Spark cannot compute them apart from the whole, or Python cannot hold them."""
        assert self._visit.operator
        try:
            rows = rows_of(self._visit.operator.evaluator.computed(given, parts, caught))
        except (ValueError, OverflowError, TypeError, NotImplementedError):
            return None
        except errors.SPARK_ERRORS as error:
            if not errors.is_from_jvm(error) or errors.is_cancellation(error):
                raise
            return None if errors.is_misuse(error) else error
        return list(rows[0][-len(parts) :]) if rows else None

    def _skip_branches(self, failed: set[Part]) -> None:
        for part in reversed(self.parts):
            if part in self.skipped:
                self.skipped.update(part.parts)
                continue
            self.skipped.update(self._untaken(part))
            # Whatever the function, an argument's error that did not reach it was never raised.
            if part in self.known and not (self.error_of(part) or "try" in part.function):
                self.skipped.update(e for e in part.parts if e in failed or self.error_of(e))
        for part in self.skipped:
            self.known.pop(part, None)

    def _untaken(self, part: Part) -> Iterator[Part]:
        arguments, name = part.parts, part.function
        values = [self.known.get(each, _UNKNOWN) for each in arguments]
        if name in ("when", "casewhen", "if"):
            for at in range(0, len(arguments) - 1, 2):
                if values[at] is True:
                    yield from arguments[at + 2 :]
                    return
                if values[at] not in (False, None):  # it fails
                    yield from arguments[at + 1 :]
                    return
                yield arguments[at + 1]
        elif name in _FIRST_NOT_NULL:
            present = (at for at, value in enumerate(values) if value is not None)
            yield from arguments[next(present, len(values)) + 1 :]
        elif name in ("and", "or") and values and values[0] is (name == "or"):
            yield from arguments[1:]


def values_of(visit: Visit, index: int, expression: str | None) -> Values:
    """Computed once for each of its rows, so that a UDF is called no more than it must be."""
    known: dict[int, Values] = vars(visit).setdefault("_values", {})
    if index not in known:
        known[index] = Values(visit, visit.own.rows[index], expression)
    return known[index]


def unlikeness(part: Part, expression: str | None) -> int:
    """How many of the expression's words the part lacks. Spark respells it as it optimizes."""
    return len(_words(expression or "") - _words(part.sql))


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+|[-+*/%]", sql.lower()))
