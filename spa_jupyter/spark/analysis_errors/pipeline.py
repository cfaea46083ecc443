"""The calls that led to a refused query: their columns, and the names that the user gave them."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import TracebackType
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.executor.paths import is_spa, is_spark
from spa_jupyter.spark.call_sites import DECORATORS, Step, arguments_of, step_of_call, steps_to
from spa_jupyter.spark.errors import SPARK_ERRORS, is_misuse
from spa_jupyter.spark.session import is_connect


class Pipeline:
    def __init__(self, last: Step, session: Any) -> None:
        """`last` is the call that raised."""
        self._last, self._session = last, session
        self._columns: dict[Step, list[str] | Exception] = {}

    @classmethod
    def behind(cls, error: BaseException) -> "Pipeline | None":
        """None unless the error came out of a call into PySpark."""
        entries = list(_entries(error.__traceback__))
        outside = [at for at, each in enumerate(entries) if not is_spark(_file_of(each))]
        if not outside or outside[-1] == len(entries) - 1:
            return None
        caller, call = entries[outside[-1]], entries[outside[-1] + 1]
        frames = (each.tb_frame for each in entries[outside[-1] + 1 :])
        inner = next((f for f in frames if f.f_code.co_name not in DECORATORS), call.tb_frame)
        session = next(filter(None, map(_session_of, arguments_of(call.tb_frame))), None)
        step = step_of_call(call.tb_frame, inner, caller.tb_frame, caller.tb_lasti, session, None)
        return cls(step, session)

    def refused_step(self, message: str) -> Step:
        """Spark Connect analyses a query only when it needs to, long after the step at fault."""
        refused = self._last
        suspects = steps_to(*refused.parents) if is_connect(self._session) else []
        while suspects:
            middle = suspects[len(suspects) // 2]
            behind, outcome = set(steps_to(middle)), self._analysed(middle)
            if not isinstance(outcome, Exception):
                suspects = [step for step in suspects if step not in behind]
                continue
            if message in str(outcome):
                refused, suspects = middle, [step for step in suspects if step in behind]
            suspects.remove(middle)
        return refused

    def columns(self, step: Step) -> list[str]:
        found = self._analysed(step)
        return [] if isinstance(found, Exception) else found

    def count(self, step: Step, name: str) -> int:
        """How many of its columns have this name."""
        return sum(each.lower() == name.lower() for each in self.columns(step))

    def types(self, step: Step) -> list[str]:
        return [kind for _, kind in self._frame(step).dtypes]

    def _analysed(self, step: Step) -> list[str] | Exception:
        if step not in self._columns:
            try:
                self._columns[step] = [] if step.plan is None else self._frame(step).columns
            except SPARK_ERRORS as error:
                self._columns[step] = error if is_misuse(error) else []
        return self._columns[step]

    def _frame(self, step: Step) -> DataFrame:
        kind: Any = DataFrame
        if is_connect(self._session):
            from pyspark.sql.connect.dataframe import DataFrame as kind
        frame: DataFrame = kind(step.plan, self._session)
        return frame


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback:
        if not is_spa(_file_of(traceback)):
            yield traceback
        traceback = traceback.tb_next


def _file_of(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def _session_of(value: object) -> object:
    """Of a session, a DataFrame, or what holds one of them, as a reader or a grouping does."""
    if not type(value).__module__.startswith("pyspark"):
        return None
    if type(value).__name__ == "SparkSession":
        return value
    held = getattr(value, "__dict__", {})
    holders = (held[name] for name in ("_session", "_spark", "_df", "df") if name in held)
    return next(filter(None, map(_session_of, holders)), None)


def variable_of(step: Step) -> str | None:
    """The one that its result was assigned to."""
    return _assignments("".join(linecache.getlines(step.file))).get(step.positions[1::2])


def described(step: Step) -> str:
    """Such as "loans (select, cell 2 line 4)"."""
    variable = variable_of(step)
    return f"{variable} ({step.site})" if variable else f"{step.name} at {step.site.where}"


@lru_cache(maxsize=16)
def _assignments(source: str) -> dict[tuple[int | None, ...], str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    return {
        (node.value.end_lineno, node.value.end_col_offset): ast.unparse(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign)
    }
