"""Walks a Connect plan from the leaves up, and finds each expression that fails on some rows.

Whoever is told of one must change the plan, or the probes of later steps would fail there too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pyspark.sql.types import StructType

from spa_jupyter.spark.connect.plan.guards import is_computed_apart, use_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, from_text, messages_in
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step, steps_of
from spa_jupyter.spark.connect.plan.parts import Part, changes_in, replace_parts
from spa_jupyter.spark.connect.plan.pruning import pruned
from spa_jupyter.spark.connect.plan.scans import Sample, Scan, scan_of
from spa_jupyter.spark.connect.plan.trials import Test, Trial, can_fail, cast_to, trials_of
from spa_jupyter.spark.connect.plan.tries import Tries
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.sql.text import quoted

_MOST_SCANNED_APART = 3


@dataclass(frozen=True, eq=False)
class Failure:
    test: Test
    sample: Sample
    numbers: list[int]
    """Of the sample's rows that fail."""


class Walk:
    def __init__(self, root: Relation, check_time: Callable[[], None] = lambda: None) -> None:
        """It changes the plan that it is given."""
        self.root, self.tries, self._check_time = root, Tries.of(root), check_time
        self.merged: dict[tuple[int, str], int] = {}
        """The id of the step that made a column, by that of the step it is now in, and its name."""
        self._merge_columns(root)

    def steps(self) -> Iterator[Step]:
        for step in steps_of(self.root):
            yield step
            _spare_columns(step, self.tries, partial(_may_skip, step))

    def failures(self, step: Step) -> Iterator[tuple[Scan, list[Failure]]]:
        for trial in trials_of(step):
            self._check_time()
            if (scan := scan_of(trial, self.tries)) is None:
                continue
            found: list[Failure] = []
            waiting = scan.trial.tests
            while waiting:  # a sample that is full of one failure may hide another
                self._check_time()
                sample = scan.sample(waiting)
                self._check_time()
                failing = sample.failing(waiting)
                found += [Failure(test, sample, numbers) for test, numbers in failing.items()]
                is_all = sample.is_whole or not failing
                waiting = [] if is_all else [each for each in waiting if each not in failing]
            unused = pruned(step, [e.test.part for e in found if e.test.part and e.test.name])
            found.sort(key=lambda each: scan.trial.tests.index(each.test))
            if used := [each for each in found if each.test.part not in unused]:
                yield scan, used
            if unused:
                names = {each.test.name for each in found} - {each.test.name for each in used}
                _spare_columns(step, self.tries, names.__contains__)

    def make_safe(
        self, trial: Trial, tests: Sequence[Test], for_probes: Sequence[Test] = ()
    ) -> None:
        """Null takes the place of a value that fails. The latter's tries can be taken out again."""
        step, changes = trial.step, []
        # Spark resolves a key twice, and would take two tries for two different time windows.
        windows = (e for key in step.relation.keys for e in Part(key).walk() if e.is_time_window)
        times = {each.spelling for window in windows for each in window.arguments}
        for test in (*tests, *for_probes):
            if (part := test.part) and not (times and part.spelling in times):
                value = cast_to(part.value, test.cast) if test.cast else part.value
                changes.append((part, self.tries.caught(value, test in for_probes)))
        has_items = changes and step.kind in ("project", "aggregate")
        names = _names_of_items(step.relation) if has_items else {}
        keys = {Part(each).unaliased().spelling for each in step.relation.keys}
        if of_keys := {e.spelling: new for e, new in changes if keys and e.spelling in keys}:

            def like_key(part: Part) -> Expression | None:
                """An item must repeat a key exactly."""
                return part.value.copy() if part.is_aggregate else of_keys.get(part.spelling)

            changes = [each for each in changes if each[0].spelling not in of_keys]
            wholes = (Part(each).unaliased() for each in step.relation.expressions)
            changes += [each for whole in wholes for each in changes_in(whole, like_key)]
        replace_parts(changes)
        items = step.relation.expressions if names else []
        for item, name in ((items[at], name) for at, name in names.items()):
            text = f"{item.sql.text} AS {quoted(name)}"
            item.become(from_text(text) if item.sql else item.alias(name))

    def _merge_columns(self, relation: Relation) -> None:
        """A long run of `withColumn` calls that do not read each other's columns is one step."""
        run = [relation]
        made: set[str] = set()
        read: set[str] = set()
        while (own := _own_columns(run[-1])) is not None:
            if own[0] & (made | read) or (run[1:] and self._is_needed_alone(run[-1])):
                break
            made, read = made | own[0], read | own[1]
            run.append(run[-1].input)
        if len(run) - 1 > _MOST_SCANNED_APART:
            whole = run[0].new("with_columns", input=run[-1]).with_id(relation.id)
            for each in reversed(run[:-1]):
                whole.body.aliases.extend(each.body.aliases)
                self.merged |= {(relation.id, name.lower()): each.id for _, name in each.aliases}
            relation.become(whole)
        for each in relation.inputs:
            self._merge_columns(each)

    def _is_needed_alone(self, relation: Relation) -> bool:
        return relation.id in self._named_ids or relation.is_cached()

    @cached_property
    def _named_ids(self) -> set[int]:
        """Of the DataFrames that a column such as `df.price` names."""
        parts = messages_in(self.root.message)
        return {
            e.plan_id
            for e in parts
            if e.DESCRIPTOR.name.startswith("Unresolved") and hasattr(e, "plan_id")
        }


def _own_columns(relation: Relation) -> tuple[set[str], set[str]] | None:
    """The names that a `withColumn` makes and reads. None unless it gives a row for each row."""
    values = [value for value, _ in relation.aliases]
    if relation.kind != "with_columns" or any(map(is_computed_apart, values)):
        return None
    read = {name for each in values for name in each.names}
    return None if "*" in read else ({name.lower() for _, name in relation.aliases}, read)


def _names_of_items(relation: Relation) -> dict[int, str]:
    """Those that Spark gives to the items that have no alias, by their places."""
    items, keys = relation.expressions, len(relation.keys)
    places = [
        at
        for at, item in enumerate(items)
        if item.kind != "alias" and len(Part(item).unaliased().sql) == len(item.sql)
        if not (item.is_star or Part(item).path or Part(item).is_generator)
    ]
    if not places:
        return {}
    alone, outputs = relation.copy(), [at for at in places if at >= keys]
    own = getattr(
        alone.body, "expressions" if relation.kind == "project" else "aggregate_expressions"
    )
    del own[:]
    own.extend(items[at].message for at in outputs)
    names = dict(zip([*range(keys), *outputs], (alone.schema or StructType()).names, strict=False))
    return {at: names[at] for at in places if at in names}


def fallible_columns(step: Step) -> list[tuple[Part, str]]:
    """Those of a projection that have a name, and whose errors can be caught."""
    if step.kind not in PROJECTIONS:
        return []
    named = [(Part(value), name.lower()) for value, name in step.relation.aliases]
    named += [(Part(e).unaliased(), e.unaliased()[1] or "") for e in step.relation.outputs if e.sql]
    return [
        (part, name)
        for part, name in named
        if name and can_fail(part.value) and not is_computed_apart(part.value)
    ]


def _spare_columns(step: Step, tries: Tries, is_spared: Callable[[str], bool]) -> None:
    """Probes select whole rows, and so compute columns that the query does not."""
    spared = [part for part, name in fallible_columns(step) if is_spared(name)]
    replace_parts([(each, tries.caught(each.value, for_probes=True)) for each in spared])


def _may_skip(step: Step, name: str) -> bool:
    """Whether the query may leave a column uncomputed for some rows."""
    if step.filters or not step.uses(name):
        return True
    try:
        return use_of(name, step) is not None
    except Unclear:
        return True
