"""Tests a run of projections and filters for failing rows, in one job.

Beside the user's plan grows a probe, which keeps every column and every row. Its last column says
the row's outcome: null so far, the number of the first expression that failed, or dropped.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame, Row

from spa_jupyter.spark.classic.plan.nodes import Node
from spa_jupyter.spark.plan.probes import MOST_ROWS, MOST_TESTED_APART, TOO_MANY, row_of
from spa_jupyter.spark.plan.protocol import FailingRow

HIDDEN = "_spa_"
_INTERNAL = re.compile(rf"{HIDDEN}.*|_we?\d+")
_DROPPED = -1


@dataclass(frozen=True)
class _Test:
    expression: Node
    columns: dict[int, str]
    doubt: str | None

    def row(self, values: dict[int, object]) -> Row:
        shown = {id_: name for id_, name in self.columns.items() if not _INTERNAL.fullmatch(name)}
        return row_of(list(shown.values()), [values[id_] for id_ in shown])


@dataclass
class Pipeline:
    plan: Node
    """The user's plan so far, with null in place of each failure."""
    _probe: Node | None = None
    _outcome: Node | None = None
    _tests: list[_Test] = field(default_factory=list)
    _pending: list[Node] = field(default_factory=list)
    """Results not yet in the outcome. They share a column, or a wide plan would be as deep."""

    def test(self, expressions: list[Node], doubt: str | None, use: Node | None = None) -> None:
        """`use` is a later expression that holds them, and may spare a row."""
        build = self.plan.build
        expressions = [each for each in expressions if each.can_fail]
        if len(expressions) > MOST_TESTED_APART:
            # The driver finds the part that fails, as it does within any expression.
            fields = [part for each in expressions for part in (build.literal("value"), each)]
            expressions = [build.expression("CreateNamedStruct", fields)]
        for expression in expressions:
            fails = build.fails(expression)
            if use:
                fails = build.expression("And", fails, build.fails(use))
            self._decide(fails, len(self._tests))
            self._tests.append(_Test(expression, self.plan.columns, doubt))

    def project(self, columns: list[Node]) -> None:
        build = self.plan.build
        self._update_outcome()
        self.plan = build.plan("Project", columns, self.plan)
        if self._probe:
            known = self._probe.columns
            self._extend(
                [each for each in columns if each.kind == "Alias" and each.id not in known]
            )

    def filter(self, condition: Node, doubt: str | None) -> None:
        build = self.plan.build
        self.test([condition], doubt)
        self._update_outcome()
        if condition.can_fail:
            condition = build.caught(condition)
        self.plan = build.filtered(self.plan, [condition])
        if self._probe:
            holds = build.expression("EqualNullSafe", condition, build.literal(True))
            self._decide(build.expression("Not", holds), _DROPPED)

    def failures(self, limit: int) -> list[FailingRow]:
        """Runs the probe, if anything is to be tested, and starts afresh."""
        self._update_outcome()
        probe, outcome, tests = self._probe, self._outcome, self._tests
        self._probe, self._outcome, self._tests = None, None, []
        if not (probe and outcome):
            return []
        build = probe.build
        wanted = set[int]().union(*{id(test.columns): test.columns for test in tests}.values())
        columns = [outcome, *(column for column in probe.output if column.id in wanted)]
        failed = build.expression("GreaterThan", outcome, build.literal(_DROPPED))
        local = build.plan_of(
            first_rows(build.plan("Project", columns, build.kept_where(probe, failed)))
        )
        rows, expressions = local.part("data"), [test.expression for test in tests]
        if rows.test("isEmpty"):
            return []
        told = json.loads(build.helper("failures", expressions, columns, rows).java)
        too_many = TOO_MANY if len(told) > MOST_ROWS else None
        seen: Counter[str] = Counter()
        found, named = [], []
        for place, (number, text, sql, function) in enumerate(told[:MOST_ROWS]):
            seen[kind := f"{sql} {(text or '').partition(']')[0][:60]}"] += 1
            if seen[kind] <= limit:
                named.append(place)
            sql = re.sub(rf"`{HIDDEN}((?:[^`]|``)*)`|{HIDDEN}", lambda name: name[1] or "", sql)
            found.append(FailingRow(None, text, sql, function, too_many or tests[number].doubt))
        chosen = local.with_argument(1, build.helper("chosen", rows, named))
        ids = [column.id for column in columns]
        for place, fields in zip(named, build.frame(chosen).collect(), strict=True):
            row = tests[told[place][0]].row(dict(zip(ids, fields, strict=True)))
            found[place] = replace(found[place], row=row)
        return found

    def _decide(self, condition: Node, outcome: int) -> None:
        build = self.plan.build
        number = build.literal(outcome)
        self._pending.append(build.expression("If", condition, number, build.null_like(number)))

    def _update_outcome(self) -> None:
        build, pending, self._pending = self.plan.build, self._pending, []
        if not pending:
            return
        first = build.expression(
            "Coalesce", [self._outcome, *pending] if self._outcome else pending
        )
        column = build.alias(first, HIDDEN + "outcome")
        self._extend([column])
        self._outcome = column.attribute

    def _extend(self, columns: list[Node]) -> None:
        below = self._probe or self.plan
        self._probe = below.build.plan("Project", [*below.output, *columns], below)


def first_rows(plan: Node) -> DataFrame:
    """Runs the plan, and gives them as local data, under names that cannot clash."""
    build = plan.build
    renamed = [build.alias(column, f"c{number}") for number, column in enumerate(plan.output)]
    most = build.literal(MOST_ROWS + 1)
    each_partition = build.plan("LocalLimit", most, build.plan("Project", renamed, plan))
    # A limit alone would scan the partitions in waves, one job after another.
    together = build.plan("Repartition", 1, True, each_partition)
    limited = build.plan("GlobalLimit", most, build.plan("LocalLimit", most, together))
    return build.collected(build.frame(limited))
