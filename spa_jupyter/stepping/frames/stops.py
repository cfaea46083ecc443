"""Describes a row at one step of a DataFrame, masked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pyspark.sql import Row

from spa_jupyter.model.failures import Place
from spa_jupyter.model.masking import MASK, Masker, is_secret_name
from spa_jupyter.model.stepping import ExpressionPart, RowAtStep, StopData, StopKind
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.spark import errors
from spa_jupyter.spark.plan.expressions import Output, Part, names_in
from spa_jupyter.spark.previews import LONGEST_MESSAGE
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.stepping.frames.route import Visit
from spa_jupyter.stepping.frames.values import Values
from spa_jupyter.stepping.python.previews import replay_previewer

_MOST_COLUMNS = 60
_MOST_LINES = 150
_MOST_OTHERS = 10
_LONGEST_SQL = 500
_LONGEST_CELL = 60
MAY_QUOTE_SECRET = f"{MASK} (the message may quote a masked column)"


def masked_parts(column: Preview, names: set[str]) -> list[str]:
    """What is shown of its secrets. Of a struct or a map, only the named fields count, if any."""
    if not column.children:
        return [column.text] if MASK in column.text else []
    named = [each for label, each in column.children if label.strip("'").lower() in names]
    fields = named or [each for _, each in column.children]
    return [text for each in fields for text in masked_parts(each, names)]


class Describer:
    """What is computed from a secret column is hidden with it."""

    def __init__(self, masker: Masker, visit: Visit, derived: frozenset[str]) -> None:
        """`derived` are the columns, in lower case, that earlier steps made from secret ones."""
        self._masker, self._previewer = masker, replay_previewer(masker)
        self._visit, self._derived = visit, derived
        self._rows = [*visit.own.rows[:1], *(visit.others.rows[:1] if visit.others else ())]
        self._hidden(set(filter(is_secret_name, visit.own.rows[0].__fields__)))

    @property
    def derived_after(self) -> frozenset[str]:
        operator, derived = self._visit.operator, set(self._derived)
        for output in operator.evaluator.outputs if operator and self._visit.reads_rows else ():
            name = (output.name or "").lower()
            derived.discard(name)
            if name and MASK in self._hidden(_columns_in(output.value)):
                derived.add(name)
        return frozenset(derived)

    def stop(
        self, values: Values, index: int, before: Visit | None, place: Place | None
    ) -> StopData:
        visit, row = self._visit, values.row
        self._rows[0] = row
        lines = list(self._lines(values))
        changed = _changed(row, before.own.rows) if before else set()
        read = {part.column for part in values.parts}
        fields = row.__fields__
        ranked = sorted(range(len(row)), key=lambda at: (fields[at] not in read, at not in changed))
        shown = sorted(ranked[:_MOST_COLUMNS])
        others = visit.others.rows if visit.others else []
        step = RowAtStep(
            row=self._row(row, shown),
            changed=tuple(number for number, at in enumerate(shown) if at in changed),
            place=place,
            parts=tuple(lines[:_MOST_LINES]),
            omitted_parts=max(0, len(lines) - _MOST_LINES),
            count=len(visit.own.rows),
            cut=visit.own.cut,
            company=visit.company,
            others=tuple(
                self._row(e, range(len(e))[:_MOST_COLUMNS]) for e in others[:_MOST_OTHERS]
            ),
            other_count=len(others),
            others_cut=bool(visit.others and visit.others.cut),
        )
        kind = StopKind.END if visit.operator is None else StopKind.CALL
        error = values.failing and values.error and self.raised(values.error, values.failing.value)
        note = visit.note and self._masker.text(visit.note)
        kind = StopKind.EXCEPTION if error else kind
        return StopData(kind, index, 0, (), error=error or None, note=note, dataframe=step)

    def value(self, value: object, sql: str, columns: Iterable[str]) -> Preview:
        """Of an expression that reads these columns."""
        if _tells_nothing(value) or not (hidden := self._hidden(set(columns))):
            return self._previewer.preview(value, sql if "(" not in sql else "")
        if isinstance(value, str) and MASK in hidden:
            self._masker.learn_secret(value)  # a message may quote it
        return Preview(type(value).__name__, MASK, masker=self._masker)

    def raised(self, error: BaseException, part: Part | Iterable[str] = ()) -> Raised:
        if not errors.is_from_jvm(error):
            return self._previewer.raised(error)
        fault = errors.describe(error)
        kind, message = fault.error_class, fault.message
        if errors.is_task_failure(error):
            kind, message = errors.python_cause(errors.full_text(error))
        columns = _columns_in(part) if isinstance(part, Part) else set(part)
        if self._hidden(columns) and not errors.is_misuse(error):
            message = MAY_QUOTE_SECRET
        return Raised(kind, self._masker.text(message[: 2 * LONGEST_MESSAGE])[:LONGEST_MESSAGE])

    def _hidden(self, columns: set[str]) -> list[str]:
        """What is shown of those of them that are secrets, or text that holds one."""
        wanted = {name.lower() for name in columns}
        cells = (each for row in self._rows for each in zip(row.__fields__, row, strict=True))
        shown = [self._column(*cell)[1] for cell in cells if cell[0].lower() in wanted]
        return [text for each in shown for text in masked_parts(each, wanted)]

    def _column(self, name: str, value: object) -> tuple[str, Preview]:
        label, shown = self._previewer.preview(row_of([name], [value])).children[0]
        if name.lower() in self._derived and not _tells_nothing(value):
            shown = Preview(shown.type, MASK)
        return label, replace(shown, masker=self._masker)

    def _row(self, row: Row, places: Sequence[int]) -> Preview:
        """A preview alone would hold only the first columns of a wide row."""
        children = tuple(self._column(row.__fields__[at], row[at]) for at in places)
        cells = ", ".join(f"{name}={child.text[:_LONGEST_CELL]}" for name, child in children)
        return Preview("Row", f"Row({cells})", children, len(row), masker=self._masker)

    def _lines(self, values: Values) -> Iterator[ExpressionPart]:
        def rank(output: Output) -> tuple[bool, bool]:
            return output is not failing, values.error_of(output.value) is None

        failing = values.failing
        raised: dict[int, Raised] = {}
        for output in sorted(values.outputs, key=rank):
            waiting = [(output.value, 0)]
            while waiting:
                part, depth = waiting.pop()
                sql = part.text[:_LONGEST_SQL]
                named = f"{sql} AS {output.name}" if not depth and _is_named(output) else sql
                line = ExpressionPart(self._masker.source(named), depth)
                if part in values.skipped:
                    yield replace(line, skipped=True)
                    continue
                if error := values.error_of(part):
                    if id(error) not in raised:
                        raised[id(error)] = self.raised(error, part)
                    line = replace(line, error=raised[id(error)])
                elif part in values.known:
                    line = replace(line, value=self._part(part, values.known[part], output, depth))
                yield line
                waiting += [(e, depth + 1) for e in reversed(part.parts) if not e.is_constant]

    def _part(self, part: Part, value: object, output: Output, depth: int) -> Preview:
        if output.name and not depth and (own := self._column(output.name, value)[1]).text == MASK:
            return own
        if part.column and (_is_nested(value) or not self._hidden(_columns_in(part))):
            return self._column(part.column, value)[1]
        return self.value(value, part.text, _columns_in(part))


def _is_named(output: Output) -> bool:
    """Not where Spark has named the column after its expression."""
    name = output.name or ""
    is_text = "lambdafunction(" in name or names_in(name) <= names_in(output.value.sql)
    return bool(name) and not (name.endswith(")") and is_text)


def _is_nested(value: object) -> bool:
    return isinstance(value, tuple | list | dict)


def _tells_nothing(value: object) -> bool:
    return value is None or isinstance(value, bool)


def _columns_in(part: Part) -> set[str]:
    """Any that it may read. Those in a lambda are only in its text."""
    return {(part.column or "").lower(), *names_in(f"{part.sql} {part.each_of}")}


def _changed(row: Row, earlier: Sequence[Row]) -> set[int]:
    """The places of the columns that are new, or hold what none of the earlier rows held."""
    before = dict(zip(_keys(earlier[0]), zip(*earlier, strict=True), strict=True))
    return {
        at
        for at, key in enumerate(_keys(row))
        if not any(repr(old) == repr(row[at]) for old in before.get(key, ()))
    }


def _keys(row: Row) -> Iterator[tuple[str, int]]:
    seen: Counter[str] = Counter()
    for name in row.__fields__:
        seen[name] += 1
        yield name, seen[name]
