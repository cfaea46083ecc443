"""A query's steps, and what is known of their columns before any job is run."""

import re
from collections import defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame

from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.operators import PICKS_BY_ORDER
from spa_jupyter.spark.plan.steps import Form, Role, Step, steps_up_to

_MOST_SHOWN = 12
_RUNS_PYTHON = re.compile(r"InPandas|InArrow|map_partitions|group_map")
_NUMBERS = re.compile(r"(tiny|small|big)?int|float|double|decimal.*")
_COUNTING = re.compile(r"(?i)^(\w*count\w*|\w*length|size|row_number|\w*rank)\(|IS (NOT )?NULL")
_NARROWING = (Role.FILTER, Role.JOIN, Role.LIMIT)
_PASSING = (Role.SELECT, Role.SORT, Role.EXPLODE, Role.UNION)


class Pipeline:
    def __init__(self, dataframe: DataFrame) -> None:
        self.plan = plan_of(dataframe).steps()
        self.last = self.plan.last
        self.steps = steps_up_to(self.last)
        self.reader_of = {each: step for step in self.steps for each in step.inputs}
        self.used: dict[Step, set[str]] = defaultdict(set)
        """The columns that Spark computes. It prunes the others, with any errors in them."""
        self.may_be_spared: set[Step] = set()
        self.reads_strictly = any(map(_reads_strictly, self.steps))
        self._of_udfs: set[str] = set()
        self._varying: set[str] = set()
        self.by_order: set[str] = set()
        """The columns whose values may depend on the order in which Spark reads the rows."""
        self._is_small = all(each.is_small for each in self.steps if not each.inputs)
        self._names: dict[str, set[str]] = defaultdict(set)
        self.used[self.last] = set(self.last.ids)
        for step in reversed(self.steps):
            self._note_reader(step)
        for step in self.steps:
            self._note_columns(step)

    def _note_reader(self, step: Step) -> None:
        used = self.used[step]
        needed = used | step.reads
        needed |= {id for each in used & step.values.keys() for id in step.values[each].reads}
        for side, each in enumerate(step.inputs):
            if step.role is Role.SET or (step.role is Role.DISTINCT and not step.keys):
                self.used[each] |= each.ids.keys()
            elif step.places:
                self.used[each] |= {id for own, id in behind(step, side).items() if own in used}
            else:
                self.used[each] |= needed & each.ids.keys()
            if step.role in _NARROWING or (step.role in _PASSING and step in self.may_be_spared):
                self.may_be_spared.add(each)
        for last, is_read in step.subqueries:
            self.used[last] |= last.ids.keys() if is_read else set()

    def _note_columns(self, step: Step) -> None:
        made = {
            id: step.values[id].reads if id in step.values else step.reads for id in step.computed
        }
        made |= {id: value.reads for id, value in {**step.values, **step.rolled_up}.items()}
        for side in range(len(step.places)):
            made |= {
                own: made.get(own, frozenset()) | {id} for own, id in behind(step, side).items()
            }
        for each in step.fields:
            self._names[each.id].add(each.name)
        for id, reads in made.items():
            value = step.values.get(id)
            if (value and value.calls_udf) or reads & self._of_udfs:
                self._of_udfs.add(id)
            if (value and not value.is_repeatable) or reads & self._varying:
                self._varying.add(id)
            if reads & self.by_order or (step.role is Role.AGGREGATE and _is_by_order(step, id)):
                self.by_order.add(id)
            if old := step.renamed(id):  # one set for both, so that a later name reaches back
                self._names[old] |= self._names[id]
                self._names[id] = self._names[old]
            elif not _tells_nothing(step, id):
                self._names[id] |= {name for each in reads for name in self._names[each]}
        for key in step.join_keys if step.role is Role.JOIN else ():
            names = {name for id in key.condition.reads for name in self._names[id]}
            for column in (each for each in key.sides if each.form is Form.COLUMN):
                self._names[min(column.reads)] |= names

    @property
    def calls_udfs(self) -> bool:
        parts = (each for step in self.steps for each in step.conditions)
        is_python = any(_RUNS_PYTHON.search(step.name) for step in self.steps)
        return is_python or bool(self._of_udfs) or any(each.calls_udf for each in parts)

    def readable(self, step: Step) -> list[str]:
        """The columns that Spa may read: those that are used, and others that call no UDF."""
        used = self.used[step]
        return [
            id for id in step.ids if id in used or not (self.reads_strictly or id in self._of_udfs)
        ]

    def only_used(self, step: Step) -> list[str]:
        return [id for id in step.ids if id in self.used[step]]

    def shown(self, step: Step) -> list[str]:
        """The columns of its samples. Of large data there are none, as they slow every row."""
        if not self._is_small:
            return []
        readable, reader = self.readable(step), self.reader_of.get(step)
        telling = {*readable[:1], *step.computed, *step.reads, *(reader.reads if reader else ())}
        ranked = sorted(readable, key=lambda id: (id not in telling, id not in self.used[step]))
        return sorted(ranked[:_MOST_SHOWN], key=readable.index)

    def repeatable(self, ids: Iterable[str]) -> list[str]:
        return [id for id in ids if id not in self._varying]

    def names_of(self, id: str) -> set[str]:
        """All the names that a column has, and those of the columns that it gives away."""
        return self._names[id]


def behind(step: Step, side: int) -> dict[str, str]:
    """For a union or a set operation: one input's column behind each of its own."""
    pairs = zip(step.fields, step.places[side], strict=True)
    return {own.id: id for own, id in pairs if id}


def _tells_nothing(step: Step, id: str) -> bool:
    """The count or the length of a secret is none, nor is a flag for its nulls."""
    value = step.values.get(id)
    return bool(value and _NUMBERS.fullmatch(step.ids[id].type) and _COUNTING.search(value.text))


def _is_by_order(step: Step, id: str) -> bool:
    value = step.values.get(id)
    if value is None or value.is_of_one_row:
        return False
    return step.ids[id].type in ("float", "double") or bool(PICKS_BY_ORDER.search(value.text))


def _reads_strictly(step: Step) -> bool:
    """Which lines such a reader takes for malformed depends on the columns that it is asked for."""
    if step.reader is None:
        return False
    is_lenient = step.reader.options.get("mode", "permissive").lower() == "permissive"
    return not is_lenient or corrupt_column(step) in step.reader.schema.names


def corrupt_column(source: Step) -> str:
    options = source.reader.options if source.reader else {}
    return options.get("columnnameofcorruptrecord", "_corrupt_record")
