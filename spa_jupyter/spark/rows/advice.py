"""For the rows that fail in one way: where the user wrote the expression, and what cures them."""

import linecache
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType

from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.call_sites import CallSite, Step, step_of, steps_to
from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.nodes import Node
from spa_jupyter.spark.errors import (
    SPARK_ERRORS,
    JvmFault,
    governing_setting,
    hint,
    is_cancellation,
)
from spa_jupyter.spark.expression_sites import Clue, expression_site
from spa_jupyter.spark.plan.protocol import FailingRow
from spa_jupyter.spark.rows.remedies import (
    ADDED_CAST,
    WRITTEN_CAST,
    BadRows,
    Remedy,
    tried_remedy,
)

MOST_TRIED = 20
"""Groups of one search. Each trial is a query."""


@dataclass(frozen=True)
class Advice:
    text: str | None
    replacement: str | None
    call_site: CallSite | None


class Adviser:
    """For one search. Ask it about the largest groups first."""

    def __init__(
        self, dataframe: DataFrame, fault: JvmFault, check_time: Callable[[], None]
    ) -> None:
        self._dataframe, self._fault, self._check_time = dataframe, fault, check_time
        self._steps = steps_to(step_of(dataframe))
        self._trials_left = MOST_TRIED

    def advise(
        self, error_class: str, message: str, failures: Sequence[FailingRow], column: str | None
    ) -> Advice:
        first = failures[0]
        site = remedy = None
        with contained("find the expression in your code"):
            site = self._site_of(first, error_class, column)
        if first.is_codes_fault:
            return Advice(None, None, site)
        with contained("try a remedy"), suppress(Refused):
            remedy = self._remedy(error_class, message, failures)
        general = hint(error_class, message, first.function)
        if remedy is None:
            return Advice(general, None, site)
        said = [remedy.advice]
        if remedy.replacement:
            if first.expression and _is_implicit_cast(first.expression, site, self._steps):
                said.insert(0, ADDED_CAST)
            if setting := governing_setting(error_class, message):
                said.append(f"{setting} governs this error.")
        return Advice(" ".join(said), remedy.replacement, site)

    def line_of(self, failure: FailingRow, error_class: str) -> tuple[str, int] | None:
        with contained("find the expression in your code"):
            site = self._site_of(failure, error_class, None)
            return (site.file, site.line) if site else None
        return None

    def _remedy(
        self, error_class: str, message: str, failures: Sequence[FailingRow]
    ) -> Remedy | None:
        first = failures[0]
        if first.function in ("sum", "avg") and first.expression:
            # The search knows these groups by the null that this gave.
            totals = counted(count := sum(each.count for each in failures), "total")
            replacement = f"try_{first.expression}"
            return Remedy(
                f"Use {replacement}: {totals} become{'s' * (count == 1)} null.", replacement
            )
        if not (first.expression and first.site and self._trials_left):
            return None
        self._check_time()
        self._trials_left -= 1
        bad = _bad_rows(first.expression, first.site.schema, failures)
        try:
            return tried_remedy(self._dataframe.sparkSession, bad, error_class, message)
        except SPARK_ERRORS as error:
            if not is_cancellation(error):
                raise
            self._trials_left = 0  # the search was stopped, and its rows are still worth having
            return None

    def _site_of(self, first: FailingRow, error_class: str, column: str | None) -> CallSite | None:
        def by(text: str) -> CallSite | None:
            clue = Clue.of(text, first.expression, first.function)
            return expression_site(self._steps, replace(clue, column=column))

        if first.site and isinstance(node := first.site.part, Node):
            reported = Clue.of(text := first.text or "")
            return ((reported.line or reported.fragment) and by(text)) or self._of_nodes.site_of(
                node
            )
        # A probe on Spark Connect reports its own text, so only the query's error has the user's.
        own = self._fault.context if error_class == self._fault.error_class else ""
        in_sql = expression_site(self._steps, Clue(fragment=first.expression))
        is_querys = own and first.text and self._fault.message in first.text
        return in_sql or by("") or (by(own) if is_querys else None)

    @cached_property
    def _of_nodes(self) -> CallSites:
        return CallSites(self._dataframe)


def _bad_rows(expression: str, schema: StructType, failures: Sequence[FailingRow]) -> BadRows:
    """Of two columns of one name, as after a join, it keeps the one that holds the bad values."""
    whole = [
        (each.row, each.inputs.asDict() if each.inputs else {})
        for each in failures
        if each.row is not None and each.site and each.site.schema == schema
    ]
    uses = Counter(schema.names)
    kept: dict[str, int] = {}
    for at, name in enumerate(schema.names):
        if uses[name] == 1 or all(name in bad and row[at] == bad[name] for row, bad in whole):
            kept.setdefault(name, at)
    rows = [Row(*(row[at] for at in kept.values())) for row, _ in whole]
    fields = StructType([schema[at] for at in kept.values()])
    return BadRows(expression, fields, rows, sum(each.count for each in failures))


def _is_implicit_cast(expression: str, site: CallSite | None, steps: Sequence[Step]) -> bool:
    """Whether the very code that Spark blames for a cast holds none."""
    if site is None or site.positions[2] is None or not re.match(r"(?i)cast\(", expression):
        return False
    if any(step.site.positions == site.positions for step in steps):
        return False
    source = "".join(linecache.getlines(site.file)[site.line - 1 : site.positions[1]])
    return bool(source) and not WRITTEN_CAST.search(source)
