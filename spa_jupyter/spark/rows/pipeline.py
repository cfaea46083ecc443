"""Tests a run of projections and filters for failing rows, in one job.

Beside the user's plan grows a probe, which keeps every column and every row. Its last column says
what became of the row: null so far, the number of the first expression that failed, or dropped.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from spa_jupyter.spark.rows.classic_nodes import Node
from spa_jupyter.spark.rows.found import MOST_ROWS, TOO_MANY, Failure, row_of

HIDDEN = "_spa_"
_INTERNAL = re.compile(rf"{HIDDEN}.*|_we?\d+")
_DROPPED = -1


@dataclass(frozen=True)
class _Site:
    expression: Node
    columns: dict[int, str]
    doubt: str | None


@dataclass
class Pipeline:
    plan: Node
    """The user's plan so far, with null in place of each failure."""
    _probe: Node | None = None
    _fate: Node | None = None
    _sites: list[_Site] = field(default_factory=list)

    def test(self, expressions: list[Node], doubt: str | None, use: Node | None = None) -> None:
        """`use` is a later expression that holds them, and may spare a row."""
        build = self.plan.build
        for expression in expressions:
            if expression.can_fail:
                fails = build.fails(expression)
                if use:
                    fails = build.expression("And", fails, build.fails(use))
                self._decide(fails, len(self._sites))
                self._sites.append(_Site(expression, self.plan.columns, doubt))

    def project(self, columns: list[Node]) -> None:
        build = self.plan.build
        self.plan = build.plan("Project", columns, self.plan)
        if self._probe:
            known = self._probe.columns
            self._extend(
                [each for each in columns if each.kind == "Alias" and each.id not in known]
            )

    def filter(self, condition: Node, doubt: str | None) -> None:
        build = self.plan.build
        self.test([condition], doubt)
        if condition.can_fail:
            condition = build.caught(condition)
        self.plan = build.filtered(self.plan, [condition])
        if self._probe:
            holds = build.expression("EqualNullSafe", condition, build.literal(True))
            self._decide(build.expression("Not", holds), _DROPPED)

    def failures(self, limit: int) -> list[Failure]:
        """Runs the probe, if anything is to be tested, and starts afresh."""
        probe, fate, sites = self._probe, self._fate, self._sites
        self._probe, self._fate, self._sites = None, None, []
        if not (probe and fate):
            return []
        build = probe.build
        wanted = {id_ for site in sites for id_ in site.columns}
        columns = [fate, *(column for column in probe.output if column.id in wanted)]
        failed = build.expression("GreaterThan", fate, build.literal(_DROPPED))
        rows, schema = collected(build.plan("Project", columns, build.filtered(probe, [failed])))
        if rows.isEmpty():
            return []
        internal = build.session.createDataFrame(rows, schema).queryExecution().analyzed().data()
        expressions = build.sequence([site.expression for site in sites])
        told = json.loads(build.trees.failures(expressions, build.sequence(columns), internal))
        values = build.frame(build.session.createDataFrame(rows, schema)).collect()
        ids = [column.id for column in columns]
        too_many = TOO_MANY if len(told) > MOST_ROWS else None
        seen: Counter[str] = Counter()
        found = []
        for (number, text, sql, function), fields in zip(told[:MOST_ROWS], values, strict=False):
            site, row = sites[number], None
            seen[kind := f"{sql} {(text or '').partition(']')[0][:60]}"] += 1
            if seen[kind] <= limit:
                by_id = dict(zip(ids, fields, strict=True))
                shown = {
                    i: name for i, name in site.columns.items() if not _INTERNAL.fullmatch(name)
                }
                row = row_of(list(shown.values()), [by_id[id_] for id_ in shown])
            sql = re.sub(rf"`{HIDDEN}((?:[^`]|``)*)`|{HIDDEN}", lambda name: name[1] or "", sql)
            found.append(Failure(row, text, sql, function, too_many or site.doubt))
        return found

    def _decide(self, condition: Node, fate: int) -> None:
        build = self.plan.build
        number = build.literal(fate)
        verdict = build.expression("If", condition, number, build.null_like(number))
        if self._fate:
            verdict = build.expression("Coalesce", [self._fate, verdict])
        column = build.alias(verdict, HIDDEN + "fate")
        self._extend([column])
        self._fate = column.attribute

    def _extend(self, columns: list[Node]) -> None:
        below = self._probe or self.plan
        self._probe = below.build.plan("Project", [*below.output, *columns], below)
        self._probe.output = [*below.output, *(column.attribute for column in columns)]


def collected(plan: Node) -> tuple[Any, Any]:
    """The JVM's list of a plan's first rows, and their schema, with names that cannot clash."""
    build = plan.build
    renamed = [build.alias(column, f"c{number}") for number, column in enumerate(plan.output)]
    each_partition = build.plan(
        "LocalLimit", build.literal(MOST_ROWS + 1), build.plan("Project", renamed, plan)
    )
    # A limit alone would scan the partitions in waves, one job after another.
    dataset = build.dataset(each_partition).repartition(1).limit(MOST_ROWS + 1)
    return dataset.collectAsList(), dataset.schema()
