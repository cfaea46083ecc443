"""Counts and findings as model data: masked, with one step for each call that the user wrote."""

import linecache
import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from spa_jupyter.executor.by_value.records import separator_of
from spa_jupyter.flow.counting import KEEPING_ROWS, counted_nulls
from spa_jupyter.flow.losses import lost_rows
from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Answer, Found, Table, Value
from spa_jupyter.model.flow import FindingData, FlowData, InputData, NullCount, StepData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.columns import Header
from spa_jupyter.model.tables import ColumnTypes
from spa_jupyter.model.values import Preview
from spa_jupyter.spark.plan.steps import Counts, Role, Sample, Step, read_by
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.spark.row_values import row_of

_SHOWN_OF_A_FINDING = 10
_LONGEST_VALUE = 80
_MOST_NODES = 150
_DROPPING = (Role.FILTER, Role.LIMIT, Role.DISTINCT)
_UDFS_AGAIN = "This ran the query again, and its UDFs with it."
_AGAIN = "This ran the query again, and wrote nothing."


class Described(NamedTuple):
    data: FlowData
    found: list[Found]
    """Its findings, without repeats."""
    tables: dict[str, Table]


def describe(
    pipeline: Pipeline, answer: Answer, counts: Mapping[Step, Counts], masker: Masker
) -> Described:
    """With no `counts`, it has no steps."""
    describer = _Describer(pipeline, masker)
    found = (
        list({(e.kind, e.step.identity, e.prose): e for e in answer.found}.values())
        if counts
        else answer.found
    )
    # First, so that a secret that only one of them names is hidden in them all.
    for each in found:
        describer.learn_finding(each)
    for own in counts.values():
        for sample in (own.sample, *own.lost.values()):
            describer.learn(
                Value(value, frozenset([id])) for row in sample for id, value in row.items()
            )
    steps = describer.steps(counts) if counts else ()
    notes = [*answer.notes, _UDFS_AGAIN if pipeline.calls_udfs else _AGAIN]
    findings = tuple(map(describer.finding, found))
    data = FlowData(steps, findings, tuple(map(masker.text, dict.fromkeys(notes))))
    return Described(data, found, describer.tables)


class _Describer:
    def __init__(self, pipeline: Pipeline, masker: Masker) -> None:
        self._pipeline, self._masker = pipeline, masker
        self._previewer = Previewer(masker, _MOST_NODES)
        self._numbers: dict[Step, int] = {}
        self.tables: dict[str, Table] = {}

    def _named(self, table: Table | None) -> str:
        """No other flow has a table of this name."""
        if table is None:
            return ""
        self.tables[name := f"flow {uuid.uuid4().hex[:12]}"] = table
        return name

    def learn(self, values: Iterable[Value]) -> None:
        """A secret stays one under another name, and in a text that is computed from it."""
        for value, columns in values:
            if value is not None:
                sketch = self._previewer.sketch(value)
                for name in {name for id in columns for name in self._pipeline.names_of(id)}:
                    self._masker.learn_column(sketch, name)

    def learn_finding(self, found: Found) -> None:
        self.learn(each for each in found.example if isinstance(each, Value))
        records, ids = found.records.rows[:_SHOWN_OF_A_FINDING], found.records.columns
        if found.kind == "malformed" and (reader := found.step.reader):
            header = Header(tuple(reader.schema.names), separator_of(reader.options))
            self._masker.learn_header(header)
            self._masker.learn_lines(map(self._previewer.sketch, records))
        for row in (each for each in records if isinstance(each, tuple)):
            self.learn(Value(v, frozenset([id])) for v, id in zip(row, ids, strict=True))

    def finding(self, found: Found) -> FindingData:
        previews = self._previews(found.records.rows[:_SHOWN_OF_A_FINDING])
        example = "".join(e if isinstance(e, str) else self._value(e) for e in found.example)
        prose, number = self._masker.text(found.prose), self._numbers.get(found.step)
        where, source = self._site(found.step)
        table = found.records.table
        types = _types(table.step, found.records.columns) if table else ()
        facts = found.count, prose, example, previews, number, types, self._named(table)
        return FindingData(found.kind, where, source, *facts)

    def _value(self, value: Value) -> str:
        names = [name for id in value.of for name in self._pipeline.names_of(id)] or [""]
        texts = [self._previewer.preview(value.value, name).text for name in ("", *names)]
        text = next((each for each in texts if each != texts[0]), texts[0])
        return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"

    def _previews(self, records: Iterable[object]) -> tuple[Preview, ...]:
        return tuple(self._previewer.previews(("", each) for each in records))

    def _sample(self, step: Step, sample: Sample) -> tuple[Preview, ...]:
        ids = self._pipeline.shown(step)
        names = [step.ids[id].name for id in ids]
        return self._previews(row_of(names, [row.get(id) for id in ids]) for row in sample)

    def _site(self, step: Step) -> tuple[str, str]:
        if step.site is None:
            return "", ""
        line = linecache.getline(step.site.file, step.site.line).strip()
        return step.site.where, self._masker.source(line)

    def steps(self, counts: Mapping[Step, Counts]) -> tuple[StepData, ...]:
        pipeline, calls = self._pipeline, dict[Step, list[Step]]()
        for step in pipeline.steps:
            calls[step] = [*calls.pop(step.inputs[0], []), step] if step.continues else [step]
        described: dict[Hashable, StepData] = {}
        for call in calls.values():
            data = self._step(call, counts)
            key = (
                tuple(each.identity for each in call),
                data.rows,
                tuple(e.step for e in data.inputs),
            )
            if key in described:  # as both sides of a self-join, which may read other columns
                data = _with_nulls(described[key], data.nulls)
            described[key] = data
            self._numbers |= dict.fromkeys(call, list(described).index(key))
        return tuple(described.values())

    def _step(self, call: Sequence[Step], counts: Mapping[Step, Counts]) -> StepData:
        first, last = call[0], call[-1]
        telling = [each for each in call if each.name not in ("select", "expand")]
        main = telling[0] if telling else next((each for each in call if each.computed), first)
        inputs = [self._input(main, first, side, counts) for side in range(len(first.inputs))]
        subqueries = (each.last for step in call for each in step.subqueries)
        inputs += [InputData(self._numbers[each], is_subquery=True) for each in subqueries]
        nulls: dict[str, int] = {}
        for step in call:
            known, nulls = counts[step].nulls, nulls if step.role in KEEPING_ROWS else {}
            renamed = {id: nulls[old] for id in step.ids if (old := step.renamed(id)) in nulls}
            nulls |= renamed | {
                id: known[id] for id in counted_nulls(self._pipeline, step) if id in known
            }
        matches, note = counts[main].matches, next(filter(None, (counts[e].note for e in call)), "")
        return StepData(
            main.name,
            self._masker.source(
                ", ".join(e.name for e in last.fields)
                if main.name == "createDataFrame"
                else main.detail
            ),
            *self._site(main),
            rows := counts[last].rows,
            tuple(inputs),
            tuple(NullCount(e.name, nulls[id]) for id, e in last.ids.items() if id in nulls),
            matches.matched if matches else None,
            note,
            self._sample(last, counts[last].sample),
            _types(last, self._pipeline.shown(last)),
            self._named(Table(last, lambda _: last.rows, rows) if rows else None),
        )

    def _input(
        self, main: Step, first: Step, side: int, counts: Mapping[Step, Counts]
    ) -> InputData:
        own, number = counts[main], self._numbers[first.inputs[side]]
        if side >= len(main.inputs):
            return InputData(number)
        below = main.inputs[side]
        given, previews = counts[below].rows, self._sample(below, own.lost.get(side, []))
        if own.matches:
            lost, is_kept = own.matches[side], main.keeps_unmatched(side)
        elif main.role in _DROPPING and given and own.rows is not None:
            lost, is_kept = given - own.rows, False
        else:
            return InputData(number)
        deciding = read_by([*main.conditions, *main.keys])
        query = partial(lost_rows, self._pipeline, main, side)
        table = self._named(Table(below, query, lost, at_fault=deciding) if lost else None)
        types = _types(below, self._pipeline.shown(below))
        return InputData(number, False, lost, own.undecided or 0, is_kept, previews, types, table)


def _types(step: Step, ids: Sequence[str]) -> ColumnTypes:
    return tuple((step.ids[id].name, step.ids[id].type) for id in ids)


def _with_nulls(step: StepData, more: Sequence[NullCount]) -> StepData:
    return replace(step, nulls=tuple(dict.fromkeys((*step.nulls, *more))))
