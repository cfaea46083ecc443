"""Drops a row at its source, where another part of a Connect query would see it before it fails.

That is a second reader of the source, or a step that chooses among rows. A copy of the query
carries each source row's key up to the failing expression, and every reader then loses those keys.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from spa_jupyter.spark.connect.plan.functions import VARYING
from spa_jupyter.spark.connect.plan.guards import is_computed_apart
from spa_jupyter.spark.connect.plan.join_partners import joined
from spa_jupyter.spark.connect.plan.markers import Scope, scope_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, call, from_text
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.connect.plan.scans import scan_of
from spa_jupyter.spark.connect.plan.trials import Test, Trial, can_fail, standing_alone, type_of
from spa_jupyter.spark.connect.plan.tries import Tries
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.sql.text import quoted

_CHOOSING = ("limit", "offset", "tail", "deduplicate")
_ROW_BY_ROW = (*PROJECTIONS, "filter", "subquery_alias", "to_df", "with_columns_renamed", "drop")
_PASSING = (
    *_ROW_BY_ROW,
    *_CHOOSING,
    *("sort", "hint", "repartition", "repartition_by_expression", "drop_na", "fill_na", "replace"),
    "with_relations",
)


@dataclass(frozen=True, eq=False)
class SourceDrop:
    """Some rows of a source, by their keys."""

    source: Relation
    scope: Scope
    key: Expression
    keys: DataFrame
    """The server holds them for as long as this lives."""
    may_be_overtaken: bool
    """Whether the failing expression is in a condition, which Spark would push beneath the drop."""

    def rows_of(self, reader: Relation, kind: str) -> Relation:
        keys = Relation.of(self.keys)
        name = new_column()
        keys = keys.new("to_df", input=keys, column_names=[name])
        keys = keys.new("hint", input=keys, name="broadcast")
        return joined(reader, keys, kind, call("==", self.key, attribute(name)))

    def apply(self, root: Relation) -> None:
        for reader in _readers(self.source, self.scope, root):
            rows = self.rows_of(reader, "LEFT_ANTI")
            if self.may_be_overtaken:  # nothing is pushed past a filter that is not deterministic
                always = call(">=", call("spark_partition_id"), from_text("0"))
                rows = rows.new("filter", input=rows, condition=always)
            reader.become(rows)

    @property
    def identity(self) -> Hashable:
        """Equal for the same rows in another action."""
        return self.keys.selectExpr(f"bit_xor({self.keys.columns[0]})").first()


@dataclass(frozen=True, eq=False)
class SourcePath:
    """From the rows on which a test fails down to the relation that made what it reads."""

    trial: Trial
    test: Test
    relations: list[Relation]
    turns: list[int]
    """Which input of each relation is the next."""

    @classmethod
    def all_of(cls, trial: Trial, test: Test, scope: Scope, root: Relation) -> list["SourcePath"]:
        """Those on which something else sees the row: of the value's parts, and then its own."""
        beneath = trial.place.walk()
        leaves = (each for each in beneath if not each.inputs)
        is_shared = any(len(_readers(each, scope, root)) > 1 for each in leaves)
        paths = cls._of(trial, test) if is_shared or any(map(_chooses, beneath)) else ()
        return [e for e in paths if e.chooses or len(_readers(e.source, scope, root)) > 1]

    @classmethod
    def _of(cls, trial: Trial, test: Test, is_whole: bool = True) -> Iterator["SourcePath"]:
        path, values = cls(trial, test, [trial.place], []), [test.value]
        is_apart = is_computed_apart(test.value)
        while not is_apart and (next_step := _beneath(path.source, values)) is not None:
            turn, values = next_step
            path.turns.append(turn)
            path.relations.append(path.source.inputs[turn])
        is_of_source = not is_apart and not path.source.inputs
        # In `int(text) / total`, the cast still reads just one row of the source.
        for each in () if is_of_source else Part(test.value).operands:
            if can_fail(each.value) and each.value.names:
                own = replace(test, part=None, value=each.value, use=test.use or test.value)
                yield from cls._of(trial, own, is_whole=False)
        if is_of_source or (is_whole and not is_apart):
            yield path

    @property
    def source(self) -> Relation:
        return self.relations[-1]

    @property
    def chooses(self) -> bool:
        """Whether other rows may come in the place of the dropped ones."""
        return any(map(_chooses, self.relations[:-1]))

    def failing(self, scope: Scope, tries: Tries) -> SourceDrop | None:
        """None if the rows cannot be told at their source."""
        name, key = new_column(), self._key()
        rows = self.trial.place.copy()
        relation = rows
        for turn in self.turns:
            if relation.kind == "to_df":
                relation.body.column_names.append(name)
            elif relation.kind == "project" and not any(e.is_star for e in relation.outputs):
                relation.body.expressions.append(attribute(name).message)
            relation = relation.inputs[turn]
        relation.become(relation.with_column(name, key))
        scan = scan_of(replace(self.trial, rows=standing_alone(rows), tests=[self.test]), tries)
        if scan is None or name not in scan.schema.names:
            return None
        keys = scan.failing(scan.trial.tests).frame.select(name).distinct().localCheckpoint()
        is_condition = self.trial.step.kind in ("filter", "join") or bool(self.trial.step.filters)
        return SourceDrop(self.source.copy(), scope, key, keys, is_condition and not self.chooses)

    def rejects(self, drop: SourceDrop) -> Relation:
        """With the columns that they had before any other row had a part in them."""
        rows = drop.rows_of(self.source, "LEFT_SEMI")
        for relation in reversed(self.relations[:-1]):
            if relation.kind not in _ROW_BY_ROW or any(map(_mixes, relation.expressions)):
                continue
            step = relation.copy()
            step.input.become(rows)
            rows = rows if relation.kind == "filter" or step.schema is None else step
        return rows

    def _key(self) -> Expression:
        """Of as few columns as decide a row's fate: a strict reader may refuse any other."""
        source, trial, test = self.source, self.trial, self.test
        names = source.frame.columns
        if not self.chooses or "mode" in source.options:
            values = [test.value, test.use or test.value, *test.after, *trial.filters]
            values += [e for each in self.relations[:-1] for e in each.expressions]
            read = {name for each in values for name in each.names if not each.is_star}
            named = ("to_df", "with_columns_renamed", "join", "drop_na")
            if "mode" in source.options or not any(e.kind in named for e in self.relations[:-1]):
                names = [each for each in names if each.lower() in read] or names
        columns = (attribute(quoted(each)) for each in names)
        return call("xxhash64", call("string", call("struct", *columns)))


def _readers(source: Relation, scope: Scope, root: Relation) -> list[Relation]:
    within = next((each for each in root.walk() if scope_of(each) == scope), root)
    return [
        each
        for each in within.walk()
        if (each.id and each.id == source.id)
        or (not each.inputs and each.kind == source.kind and each.body == source.body)
    ]


def _chooses(relation: Relation) -> bool:
    if relation.kind == "deduplicate":  # equal rows fail alike
        return not relation.body.all_columns_as_keys
    parts = (part for each in relation.expressions for part in Part(each).walk())
    return relation.kind in _CHOOSING or any(each.is_window for each in parts)


def _mixes(value: Expression) -> bool:
    return is_computed_apart(value) or bool(VARYING & value.functions)


def _beneath(relation: Relation, values: list[Expression]) -> tuple[int, list[Expression]] | None:
    """The input that alone decides these values, and what they read of it."""
    names = {name for each in values for name in each.names}
    if relation.kind not in (*_PASSING, "join") or scope_of(relation) or relation.is_cached():
        return None
    if relation.kind == "join":
        if relation.join_type in ("LEFT_SEMI", "LEFT_ANTI"):
            return 0, values
        has_all = (all(type_of(e.detached(), rows) for e in values) for rows in relation.inputs)
        sides = [number for number, found in enumerate(has_all) if found]
        return (sides[0], values) if len(sides) == 1 else None
    step, own = Step(relation), relation.expressions
    parts = [part for each in own for part in Part(each).walk()]
    if any(e.takes_star for e in own) or any(e.is_aggregate for e in parts):
        return None
    if relation.kind == "to_df":
        pairs = zip(relation.body.column_names, relation.input.frame.columns, strict=True)
        return 0, [attribute(quoted(old)) for new, old in pairs if new.lower() in names]
    made = {name: attribute(quoted(old)) for name, old in step.renames.items()}
    if relation.kind in PROJECTIONS:
        made = step.definitions
        if any(name is None and _mixes(value) for value, name in step.named):
            return None
    read = [made[name] for name in names & made.keys()]
    if any(map(_mixes, read)):
        return None
    if not (read or relation.kind == "subquery_alias"):
        return 0, values
    # Some names are those of tables or fields.
    columns = {each.lower() for each in (relation.input.schema or relation.frame.schema).names}
    return 0, [*read, *(attribute(quoted(each)) for each in (names - made.keys()) & columns)]
