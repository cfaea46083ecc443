"""Where a column's nulls arose. The query runs once, and each null carries a tag up to the result.

A tag holds the number of its origin, and a hash by which its row can be found there again.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spa_jupyter.flow import joins
from spa_jupyter.flow.conversions import REMEDY, called, row_values
from spa_jupyter.flow.definitions import definition_of, lookup_of
from spa_jupyter.flow.pipeline import Pipeline, behind
from spa_jupyter.flow.queries import (
    MOST_RECORDS,
    Answer,
    Failed,
    Found,
    Records,
    Table,
    all_of,
    attempt,
    code,
    condition_of,
    first_records,
    source_name,
)
from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Expr, Form, Role, Step, read_by

_HASH_BITS = 44
_NO_NULL = -1
"""In the place of a tag, and less than any."""
_OF_A_COLLECTION = re.compile(r"(?i)((pos)?explode|inline)(_outer)?\(")


@dataclass(frozen=True)
class _Origin:
    kind: str
    step: Step
    cause: str
    rows_of: Step
    """The step whose rows are its records."""
    null_in: str | None = None
    """The column that is null in them, if one is."""


def why_null(pipeline: Pipeline, column: str) -> Answer | Failed:
    """`column` is an id."""
    tagging, answer = _Tagging(pipeline, column), Answer()
    counts = attempt(tagging.count)
    if isinstance(counts, Failed):
        return counts
    total = sum(count for count, _ in counts.values())
    name = code(pipeline.last.ids[column].name)
    for number, (count, tags) in sorted(counts.items(), key=lambda each: -each[1][0]):
        origin = tagging.origins[number]
        prose = f"{count:,} of {counted(total, 'null')} in {name}: {origin.cause}"
        records = attempt(
            partial(first_records, pipeline, origin.rows_of, tagging.behind(number, tags))
        )
        if isinstance(records, Failed):
            answer.notes.append(f"Spa could not read the rows of one origin: {records.reason}.")
            records = Records()
        else:
            table = Table(origin.rows_of, partial(tagging.all_behind, number))
            records = records._replace(table=table)
        answer.found.append(Found(origin.kind, origin.step, count, prose, records))
    answer.notes += [] if total else [f"{name} has no null."]
    return answer


class _Tagging:
    def __init__(self, pipeline: Pipeline, column: str) -> None:
        self._pipeline, self._column = pipeline, column
        self.origins: list[_Origin] = []
        self._followed: dict[Step, set[str]] = defaultdict(set)
        self._followed[pipeline.last] = {column}
        self._members: dict[Expr, str] = {}
        """For a field or a generator: the id under which the tag of what it takes out comes."""
        self._built: dict[Step, dict[str, Expr | Sequence[Expr]]] = defaultdict(dict)
        """By such ids: a struct's member, or an array's elements."""
        for step in reversed(pipeline.steps):
            if not _is_out_of_sight(step):
                self._follow(step)
        self._tagged: dict[Step, DataFrame] = {}
        self._before: list[Callable[[DataFrame], DataFrame]] = []
        """These add to a step's input what its new tags read."""

    def _follow(self, step: Step) -> None:
        followed, values = self._followed[step], list[Expr]()
        for id, made in {**step.values, **step.rolled_up, **self._built[step]}.items():
            if id in followed:
                values += [made] if isinstance(made, Expr) else made
        if step.generator and followed.intersection(step.generated):
            values.append(step.generator)
        for part in (part for each in values for part in each.walk()):
            if part.form is Form.FIELD or (part is step.generator and part.children):
                self._follow_member(step, part)
            elif part.subquery and (lookup := lookup_of(part.subquery)):
                self._followed[lookup.step].update(lookup.columns)
        read = followed | read_by(values)
        for side, each in enumerate(step.inputs):
            if step.places:
                read = {id for own, id in behind(step, side).items() if own in followed}
            self._followed[each] |= read & each.ids.keys()

    def _follow_member(self, step: Step, taking: Expr) -> None:
        """Its tag is made where the whole is built, and travels beside that."""
        whole = definition_of(step, taking.children[0])
        if not (whole and whole.value and whole.between):
            return
        if any(each.role is Role.AGGREGATE for each in whole.between):
            return
        value = whole.value
        if made := value.member(taking.field) if taking.field else _elements(taking, value):
            id = self._members[taking] = new_column()
            self._built[whole.step][id] = made
            for each in whole.between:
                self._followed[each].add(id)

    def count(self) -> dict[int, tuple[int, list[int]]]:
        """For each origin, its nulls in the result, and the tags of the first."""
        for step in self._pipeline.steps:
            if self._followed[step]:
                rows = attempt(partial(self._rebuilt, step))
                self._tagged[step] = self._beginning_at(step) if isinstance(rows, Failed) else rows
        tag = _tag_of(self._column)
        origin = Window.partitionBy(F.shiftright(tag, _HASH_BITS)).orderBy(tag)
        whole = origin.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
        tags = self._nulls().groupBy(tag).count()
        tags = tags.select(tag, F.sum("count").over(whole), F.row_number().over(origin).alias("n"))
        found: dict[int, tuple[int, list[int]]] = {}
        for each, count, _ in tags.filter(f"n <= {MOST_RECORDS}").collect():
            found.setdefault(each >> _HASH_BITS, (count, []))[1].append(each)
        return found

    def _nulls(self) -> DataFrame:
        return self._tagged[self._pipeline.last].filter(f"{self._column} IS NULL")

    def _candidates(self, number: int) -> DataFrame:
        origin = self.origins[number]
        rows = origin.rows_of.rows
        return rows.filter(f"{origin.null_in} IS NULL") if origin.null_in else rows

    def behind(self, number: int, tags: list[int]) -> DataFrame:
        among = f"{self._tag(number)} IN ({', '.join(map(str, tags))})"
        return self._candidates(number).filter(among)

    def all_behind(self, number: int, _: Sequence[str]) -> DataFrame:
        tags = self._nulls().select(F.col(_tag_of(self._column)).alias(name := new_column()))
        return self._candidates(number).join(tags, F.expr(f"{self._tag(number)} = {name}"), "semi")

    def _new(self, origin: _Origin) -> Column:
        if origin not in self.origins:
            self.origins.append(origin)
        return F.expr(self._tag(self.origins.index(origin)))

    def _tag(self, number: int) -> str:
        """Rows that are alike in all that the query reads of them fare alike in it."""
        step = self.origins[number].rows_of
        ids = self._pipeline.repeatable(self._pipeline.only_used(step))
        values = [
            f"to_json(array({id}))"
            if "map<" in step.ids[id].type or "variant" in step.ids[id].type
            else id
            for id in ids
        ]
        # A hash passes over a null, and so would not tell which column holds it.
        hashed = ", ".join(
            ["0", *(f"{id} IS NULL, {value}" for id, value in zip(ids, values, strict=True))]
        )
        return f"({number << _HASH_BITS}L + (xxhash64({hashed}) & {2**_HASH_BITS - 1}L))"

    def _beginning_at(self, step: Step) -> DataFrame:
        tags = {}
        for id in self._followed[step].difference(step.ids):
            tags[_tag_of(id)] = F.lit(None)
        for id in sorted(self._followed[step].intersection(step.ids)):
            name = code(step.ids[id].name)
            cause = f"{name} was null in {source_name(step)}."
            if step.inputs:
                cause = f"{name} was null after the {step.name}, which Spa cannot see through."
            origin = _Origin("null_in_source", step, cause, step, id)
            tags[_tag_of(id)] = F.when(F.col(id).isNull(), self._new(origin))
        return step.rows.withColumns(tags)

    def _rebuilt(self, step: Step) -> DataFrame:
        if _is_out_of_sight(step):
            return self._beginning_at(step)
        inputs = [self._tagged[e] if self._followed[e] else e.rows for e in step.inputs]
        followed = sorted(self._followed[step])
        if step.role is Role.JOIN:
            rows = self._joined(step, inputs)
        elif step.role is Role.UNION:
            rows = reduce(
                lambda a, b: a.union(b), (self._aligned(step, *e) for e in enumerate(inputs))
            )
        elif step.role is Role.AGGREGATE:
            rows = self._grouped(step, inputs[0])
        elif step.role is Role.DISTINCT:
            rows = inputs[0].dropDuplicates(
                [min(each.reads) for each in step.keys] or list(step.ids)
            )
        else:
            rows = self._row_by_row(step, inputs[0])
        rows = rows.select(*step.ids, *map(_tag_of, followed))
        return rows if rows.schema else self._beginning_at(step)

    def _row_by_row(self, step: Step, rows: DataFrame) -> DataFrame:
        below, self._before = step.inputs[0], []
        new = sorted(self._followed[step].difference(below.ids, self._followed[below]))
        tags = {_tag_of(id): self._of_new(step, id) for id in new}
        elements = {id: self._of_elements(step, id) for id in new if id in step.generated}
        names = {id: new_column() for id, each in elements.items() if each is not None}
        tags |= {names[id]: each for id, each in elements.items() if each is not None}
        subtotals = {id: new_column() for id in new if id in step.rolled_up}
        tags |= {name: self._of_subtotal(step, id) for id, name in subtotals.items()}
        if names:
            tags[number := new_column()] = F.monotonically_increasing_id()
        rows = reduce(lambda rows, add: add(rows), self._before, rows)
        rows = step.over(rows.withColumns(tags) if tags else rows)
        for id, name in names.items():  # a row's nulls share out the tags of its null elements
            place = F.row_number().over(Window.partitionBy(number, F.isnull(id)).orderBy(number))
            rows = rows.withColumn(
                _tag_of(id), F.coalesce(F.try_element_at(name, place), _tag_of(id))
            )
        for id, name in subtotals.items():
            tag = F.when(step.is_subtotal(id), F.col(name)).otherwise(F.col(_tag_of(id)))
            rows = rows.withColumn(_tag_of(id), tag)
        return rows

    def _of_subtotal(self, step: Step, id: str) -> Column:
        cause = (
            f"{code(step.ids[id].name)} is null in the rows of subtotals. "
            "Tell them from a null key with grouping()."
        )
        return self._new(_Origin("nulled", step, cause, step.inputs[0]))

    def _of_new(self, step: Step, id: str) -> Column:
        """On the step's input: the tag of a new column, should it be null."""
        value = step.values.get(id) or step.rolled_up.get(id) or self._built[step].get(id)
        if isinstance(value, Expr):
            return self._blamed(step, value)
        if value:
            return self._of_nulls_among(step, value)
        if step.generator and step.generator.children:
            return self._of_generated(step, step.generator)
        cause = f"the {step.name} gave null, or passed one on: Spa cannot see through it."
        return self._new(_Origin("nulled", step, cause, step.inputs[0]))

    def _of_nulls_among(self, step: Step, values: Sequence[Expr]) -> Column:
        tags = (F.when(each.column.isNull(), self._blamed(step, each)) for each in values)
        return F.array_compact(F.array(*tags))

    def _of_elements(self, step: Step, id: str) -> Column | None:
        """If the query lists the values that a generator gives: the tags of those that are null."""
        generator = step.generator
        assert generator
        if generator.text.lower().startswith("stack("):
            place, width = step.generated.index(id), len(step.generated)
            return self._of_nulls_among(step, generator.children[1 + place :: width])
        if id != step.generated[-1] or not generator.children:
            return None
        if generator in self._members:
            return F.col(_tag_of(self._members[generator])).cast("array<long>")
        elements = _elements(generator, generator.children[0])
        return self._of_nulls_among(step, elements) if elements else None

    def _of_generated(self, step: Step, generator: Expr) -> Column:
        whole, below = generator.children[0], step.inputs[0]
        origin = _Origin("nulled", step, f"{code(generator.text)} gave null.", below)
        if not _OF_A_COLLECTION.match(generator.text):
            tag = self._new(origin)
        else:
            cause, found = f"{code(whole.text)} held a null", definition_of(step, whole)
            held = replace(origin, cause=f"{cause}, which the explode gave a row.")
            if found and found.value is None:
                cause = f"{cause} in {source_name(found.step)}."
                held = _Origin("null_in_source", found.step, cause, below)
            empty = replace(origin, cause=f"{code(whole.text)} was empty, and its row was kept.")
            tag = F.when(F.size(whole.column) == 0, self._new(empty)).otherwise(self._new(held))
        return F.when(whole.column.isNull(), self._blamed(step, whole)).otherwise(tag)

    def _of_window(self, step: Step, value: Expr) -> Column:
        cause = f"{code(value.text)} had no row in its window to take a value from, or too few."
        own, name = self._new(_Origin("nulled", step, cause, step.inputs[0])), new_column()
        if not (value.children and (argument := value.children[0]).reads):
            return own
        tag = F.when(argument.column.isNull(), self._blamed(step, argument)).otherwise(_NO_NULL)
        self._before.append(lambda rows: rows.withColumn(name, tag))
        return F.coalesce(F.nullif(value.reapplied(name), F.lit(_NO_NULL)), own)

    def _of_subquery(self, step: Step, value: Expr) -> Column:
        """Null if it found a row, and that passed no null on."""
        if not (value.subquery and (lookup := lookup_of(value.subquery))):
            return F.lit(None)
        inner = self._tagged[lookup.step] if self._followed[lookup.step] else lookup.step.rows
        passed = (F.when(F.isnull(id), F.col(_tag_of(id))) for id in lookup.columns)
        least = F.min(F.coalesce(*passed, F.lit(_NO_NULL))).alias(name := new_column())
        keys = {id: new_column() for id in sorted(value.reads)}

        def add(rows: DataFrame) -> DataFrame:
            on = all_of([each.column for each in lookup.conditions])
            pairs = rows.select(*keys).distinct().join(inner, on) if keys else inner
            found = pairs.groupBy(*(F.col(id).alias(key) for id, key in keys.items())).agg(least)
            same = [F.col(id).eqNullSafe(F.col(key)) for id, key in keys.items()]
            return rows.join(found, all_of(same), "left")

        self._before.append(add)
        origin = _Origin("join_unmatched", step, "its subquery found no row.", step.inputs[0])
        return F.when(F.isnull(name), self._new(origin)).when(F.col(name) != _NO_NULL, F.col(name))

    def _blamed(self, step: Step, value: Expr) -> Column:
        """Where a value is null: the tag of the null that it passed on, or else a new one."""
        if value.form is Form.COLUMN:
            return F.col(_tag_of(min(value.reads)))
        if value.form is Form.WINDOW:
            return self._of_window(step, value)
        children = list(filter(_can_be_repeated, value.children))
        cause = f"{code(value.text)} gave null."
        if value.form in (Form.CONVERSION, Form.RECORD_PARSE):
            cause = f"{called(value)} turned a value into null. {REMEDY}"
        origin = _Origin("nulled", step, cause, step.inputs[0])
        whole = definition_of(step, value.children[0]) if value.form is Form.FIELD else None
        if whole and whole.value is None:
            source = whole.step
            cause = f"{code(value.text)} was null in {source_name(source)}."
            origin = _Origin("null_in_source", source, cause, step.inputs[0])
        elif value.text.startswith("__pivot_"):
            origin = replace(origin, cause="the pivot had no value for that column in a group.")
        tag = self._new(origin)
        if value in self._members:
            tag = F.coalesce(_tag_of(self._members[value]), tag)
        elif value.field and (member := value.children[0].member(value.field)):
            return self._blamed(step, member)
        elif subqueries := [each for each in value.walk() if each.subquery]:
            tag = F.coalesce(*(self._of_subquery(step, each) for each in subqueries), tag)
        if value.form is Form.CASE and len(children) == len(value.children):
            return self._of_branches(step, children, tag)
        if value.form is Form.COALESCE and value.children:
            return self._blamed(step, value.children[0])
        given = [(e.column, self._blamed(step, e)) for e in children if e.reads]
        if not value.children:
            given = [
                (F.col(id), F.col(_tag_of(id)))
                for id in sorted(value.reads & step.inputs[0].ids.keys())
            ]
        for column, passed_on in reversed(given):
            tag = F.when(column.isNull(), passed_on).otherwise(tag)
        return tag

    def _of_branches(self, step: Step, parts: list[Expr], own: Column) -> Column:
        def of(value: Expr) -> Column:
            return self._blamed(step, value) if value.reads else own

        branches = list(zip(parts[::2], parts[1::2], strict=False))
        tag = of(parts[-1]) if len(parts) % 2 else own
        if len(parts) % 2 == 0 or not parts[-1].reads:  # a null may have kept it from every branch
            for condition, _ in reversed(branches):
                tag = F.when(condition.column.isNull(), of(condition)).otherwise(tag)
        for condition, value in reversed(branches):
            tag = F.when(condition.column, of(value)).otherwise(tag)
        return tag

    def _joined(self, join: Step, inputs: list[DataFrame]) -> DataFrame:
        marks, tags = [new_column(), new_column()], {}
        left, right = (
            rows.withColumn(mark, F.lit(True)) for rows, mark in zip(inputs, marks, strict=True)
        )
        rows = left.join(
            right, condition_of(join), join.how.replace(" ", "_").replace("cross", "inner")
        )
        for side, each in enumerate(join.inputs):
            if join.makes_pairs and join.keeps_unmatched(1 - side) and self._followed[each]:
                by = joins.key_names(join, 1 - side) or code(join.detail)
                cause = (
                    f"rows on the {joins.SIDES[1 - side]} of the {join.name} had no partner by "
                    f"{by}. Ask spa.flow whether their keys are misspelt."
                )
                origin = self._new(_Origin("join_unmatched", join, cause, join.inputs[1 - side]))
                for tag in map(_tag_of, self._followed[each].intersection(each.ids)):
                    tags[tag] = F.when(F.col(marks[side]).isNull(), origin).otherwise(F.col(tag))
        rows = rows.withColumns(tags) if tags else rows
        made = {id: value.column for id, value in join.values.items()}
        for id in self._followed[join] & made.keys():  # the key of a full join
            one, other = (F.col(_tag_of(min(each.reads))) for each in join.values[id].children)
            made[_tag_of(id)] = F.when(F.col(marks[0]), one).otherwise(other)
        return rows.withColumns(made) if made else rows

    def _aligned(self, union: Step, side: int, rows: DataFrame) -> DataFrame:
        ids = behind(union, side)
        columns = [(F.col(ids[id]) if id in ids else F.lit(None)).alias(id) for id in union.ids]
        for id in sorted(self._followed[union]):
            cause = f"one side of the union has no column {code(union.ids[id].name)}."
            lacking = _Origin("nulled", union, cause, union.inputs[side])
            tag = F.col(_tag_of(ids[id])) if id in ids else self._new(lacking)
            columns.append(tag.alias(_tag_of(id)))
        return rows.select(*columns)

    def _grouped(self, step: Step, rows: DataFrame) -> DataFrame:
        ids = [id for id in step.ids if id not in step.rolled_up]
        columns = [
            step.values[id].column.alias(id) if id in step.values else F.col(id) for id in ids
        ]
        for id in self._followed[step]:
            if key := step.rolled_up.get(id):
                tag = F.when(step.is_subtotal(id), F.min(self._of_subtotal(step, id)))
                tag = tag.otherwise(F.min(self._blamed(step, key)))
            elif (value := step.values.get(id)) is None:
                tag = F.min(_tag_of(id))
            elif value.is_of_one_row:
                tag = F.min(self._blamed(step, value))
            else:
                cause = f"{code(value.text)} gave null for a group."
                tag = F.min(self._new(own := _Origin("nulled", step, cause, step.inputs[0])))
                tag = F.coalesce(tag, F.lit(self.origins.index(own) << _HASH_BITS))
                for each in reversed([e for e in row_values(value) if e.reads and e.is_of_one_row]):
                    first = F.min(F.when(each.column.isNull(), self._blamed(step, each)))
                    tag = F.when((F.count(each.column) == 0) & first.isNotNull(), first).otherwise(
                        tag
                    )
            columns.append(tag.alias(_tag_of(id)))
        if step.rolled_up:
            rows = rows.withColumns({id: key.column for id, key in step.rolled_up.items()})
            return (rows.cube if step.how == "cube" else rows.rollup)(*step.rolled_up).agg(*columns)
        return rows.groupBy(*(each.column.alias(new_column()) for each in step.keys)).agg(*columns)


def _is_out_of_sight(step: Step) -> bool:
    return step.role in (Role.SOURCE, Role.SET, Role.OTHER) and not step.rolled_up


def _can_be_repeated(value: Expr) -> bool:
    """Beside the step, on its input."""
    if value.is_of_one_row or value.form is Form.WINDOW:
        return value.is_repeatable
    is_plain = value.form is not Form.AGGREGATE and bool(value.children)
    return is_plain and all(map(_can_be_repeated, value.children))


def _elements(generator: Expr, whole: Expr) -> Sequence[Expr]:
    """If it explodes an array that is built of them."""
    is_array = whole.form is Form.CONTAINER and whole.text.lower().startswith("array(")
    return whole.children if is_array and "explode" in generator.text.lower()[:10] else ()


def _tag_of(id: str) -> str:
    return f"{id}_tag"
