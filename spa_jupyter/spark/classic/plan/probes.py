"""Tests a run of projections and filters for failing rows, in one job.

Beside the user's plan grows a probe, which keeps every column and every row. Its last column says
what became of the row: null so far, the number of the first expression that failed, or dropped.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import Row

from spa_jupyter.spark.classic.plan.nodes import Node
from spa_jupyter.spark.plan.probes import MOST_ROWS, MOST_TESTED_APART, TOO_MANY, row_of
from spa_jupyter.spark.plan.protocol import FailingRow

HIDDEN = "_spa_"
_INTERNAL = re.compile(rf"{HIDDEN}.*|_we?\d+")
_DROPPED = -1


@dataclass(frozen=True)
class _Site:
    expression: Node
    columns: dict[int, str]
    doubt: str | None

    def row(self, values: dict[int, Any]) -> Row:
        shown = {id_: name for id_, name in self.columns.items() if not _INTERNAL.fullmatch(name)}
        return row_of(list(shown.values()), [values[id_] for id_ in shown])


@dataclass
class Pipeline:
    plan: Node
    """The user's plan so far, with null in place of each failure."""
    _probe: Node | None = None
    _fate: Node | None = None
    _sites: list[_Site] = field(default_factory=list)
    _verdicts: list[Node] = field(default_factory=list)
    """Those that are not in the fate yet. They share a column, or a wide plan would be as deep."""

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
            self._decide(fails, len(self._sites))
            self._sites.append(_Site(expression, self.plan.columns, doubt))

    def project(self, columns: list[Node]) -> None:
        build = self.plan.build
        self._update_fate()
        self.plan = build.plan("Project", columns, self.plan)
        if self._probe:
            known = self._probe.columns
            self._extend(
                [each for each in columns if each.kind == "Alias" and each.id not in known]
            )

    def filter(self, condition: Node, doubt: str | None) -> None:
        build = self.plan.build
        self.test([condition], doubt)
        self._update_fate()
        if condition.can_fail:
            condition = build.caught(condition)
        self.plan = build.filtered(self.plan, [condition])
        if self._probe:
            holds = build.expression("EqualNullSafe", condition, build.literal(True))
            self._decide(build.expression("Not", holds), _DROPPED)

    def failures(self, limit: int) -> list[FailingRow]:
        """Runs the probe, if anything is to be tested, and starts afresh."""
        self._update_fate()
        probe, fate, sites = self._probe, self._fate, self._sites
        self._probe, self._fate, self._sites = None, None, []
        if not (probe and fate):
            return []
        build = probe.build
        wanted = set[int]().union(*{id(site.columns): site.columns for site in sites}.values())
        columns = [fate, *(column for column in probe.output if column.id in wanted)]
        failed = build.expression("GreaterThan", fate, build.literal(_DROPPED))
        rows, schema = collected(build.plan("Project", columns, build.kept_where(probe, failed)))
        if rows.isEmpty():
            return []
        found_rows = build.session.createDataFrame(rows, schema)
        internal = found_rows.queryExecution().analyzed().data()
        expressions = build.sequence([site.expression for site in sites])
        told = json.loads(build.trees.failures(expressions, build.sequence(columns), internal))
        too_many = TOO_MANY if len(told) > MOST_ROWS else None
        seen: Counter[str] = Counter()
        found, named = [], []
        for place, (number, text, sql, function) in enumerate(told[:MOST_ROWS]):
            seen[kind := f"{sql} {(text or '').partition(']')[0][:60]}"] += 1
            if seen[kind] <= limit:
                named.append(place)
            sql = re.sub(rf"`{HIDDEN}((?:[^`]|``)*)`|{HIDDEN}", lambda name: name[1] or "", sql)
            found.append(FailingRow(None, text, sql, function, too_many or sites[number].doubt))
        if len(named) < len(told):
            chosen = build.trees.chosen(rows, json.dumps(named))
            found_rows = build.session.createDataFrame(chosen, schema)
        ids = [column.id for column in columns]
        for place, fields in zip(named, build.frame(found_rows).collect(), strict=True):
            row = sites[told[place][0]].row(dict(zip(ids, fields, strict=True)))
            found[place] = replace(found[place], row=row)
        return found

    def _decide(self, condition: Node, fate: int) -> None:
        build = self.plan.build
        number = build.literal(fate)
        self._verdicts.append(build.expression("If", condition, number, build.null_like(number)))

    def _update_fate(self) -> None:
        build, verdicts, self._verdicts = self.plan.build, self._verdicts, []
        if not verdicts:
            return
        first = build.expression("Coalesce", [self._fate, *verdicts] if self._fate else verdicts)
        column = build.alias(first, HIDDEN + "fate")
        self._extend([column])
        self._fate = column.attribute

    def _extend(self, columns: list[Node]) -> None:
        below = self._probe or self.plan
        self._probe = below.build.plan("Project", [*below.output, *columns], below)


def collected(plan: Node) -> tuple[Any, Any]:
    """The JVM's list of a plan's first rows, and their schema, with names that cannot clash."""
    build = plan.build
    renamed = [build.alias(column, f"c{number}") for number, column in enumerate(plan.output)]
    most = build.literal(MOST_ROWS + 1)
    each_partition = build.plan("LocalLimit", most, build.plan("Project", renamed, plan))
    # A limit alone would scan the partitions in waves, one job after another.
    together = build.plan("Repartition", 1, True, each_partition)
    dataset = build.dataset(
        build.plan("GlobalLimit", most, build.plan("LocalLimit", most, together))
    )
    return dataset.collectAsList(), dataset.schema()
