"""A reader in FAILFAST mode: what it parses, the records that it refuses, and a lenient twin."""

from pyspark.errors import PySparkException
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, call, from_text
from spa_jupyter.spark.connect.plan.optimizer import Step
from spa_jupyter.spark.connect.plan.pruning import marks_in, shown_in_plan
from spa_jupyter.spark.errors import MALFORMED, describe
from spa_jupyter.spark.plan.operators import PREFIX
from spa_jupyter.spark.plan.probes import NO_SCHEMA, UNFOLDABLE_NULL
from spa_jupyter.spark.plan.protocol import StrictRead
from spa_jupyter.spark.rejected_rows import LINE_COLUMN
from spa_jupyter.spark.sql.text import quoted

_COMPARISONS = frozenset("= == != <> < <= > >= <=> and or not ! in isnull isnotnull".split())  # noqa: SIM905
_TEXT = f"{PREFIX}malformed"
_FOR_PROBES = "PROBE"


def is_strict(relation: Relation) -> bool:
    return relation.options.get("mode", "").upper() == "FAILFAST"


def strict_read(step: Step) -> StrictRead:
    read = step.relation
    filters = [each.detached().column for each in step.filters if _is_comparison(each)]
    try:
        schema: StructType = read.frame.schema
    except PySparkException as error:
        if describe(error).error_class != MALFORMED:
            raise
        schema, filters = NO_SCHEMA, []
    used = [name for name in schema.names if step.uses(name.lower())]
    return StrictRead(read.format, read.paths, read.options, schema, used, filters)


def _is_comparison(condition: Expression) -> bool:
    """Of columns and constants, which is what a reader can apply."""
    return all(
        part.kind in ("literal", "unresolved_attribute")
        or part.function in _COMPARISONS
        or (part.sql and part.sql.operators <= _COMPARISONS)
        for part in condition.walk()
    )


class StrictReader:
    def __init__(self, step: Step) -> None:
        self._step, self._read = step, step.relation.copy()
        # JSON's schema cannot be inferred strictly from such records.
        self._schema = self._read.schema or self._with(mode="DROPMALFORMED").frame.schema
        self._used = self._parsed()

    def _parsed(self) -> list[str]:
        """Whether a line of CSV is malformed depends on the columns that are parsed."""
        top, names = self._step.top, self._schema.names
        guessed = [name for name in names if self._step.uses(name.lower())]
        if top is None or not (guessed and self._step.later):
            return guessed
        read, marked = self._step.relation, self.lenient("DROPMALFORMED")
        try:
            columns = (
                shown_in_plan(attribute(quoted(e)), n).alias(e) for n, e in enumerate(guessed)
            )
            marked = marked.then("with_columns", aliases=[each.message.alias for each in columns])
            read.become(marked.with_id(read.id))
            kept = marks_in(top, len(guessed))
        finally:
            read.become(self._read)
        return [name for number, name in enumerate(guessed) if number in kept]

    def lenient(self, mode: str) -> Relation:
        return self._with(self._schema, mode=mode)

    def for_probes(self, mode: str) -> Relation:
        """Probes select whole rows, for which the reader would find more lines malformed."""
        rows = self.lenient(mode)
        nulls = [
            Expression.new(
                "cast", expr=from_text("NULL"), type_str=each.dataType.simpleString()
            ).alias(each.name)
            for each in self._schema
            if each.name not in self._used
        ]
        aliases = [each.message.alias for each in nulls]
        return rows.new("with_columns", _FOR_PROBES, input=rows, aliases=aliases) if nulls else rows

    def malformed(self) -> Relation:
        """The text of each record that the strict reader would refuse."""
        schema = StructType([*self._schema, StructField(_TEXT, StringType())])
        rows = self._with(schema, mode="PERMISSIVE", columnnameofcorruptrecord=_TEXT)
        for each in filter(_is_comparison, self._step.filters):
            # A field that cannot be parsed is null here, and the strict reader fails on it.
            holds = call("coalesce", each.detached(), from_text("true"))
            rows = rows.new("filter", input=rows, condition=holds)
        columns = [attribute(quoted(each)) for each in self._used or self._schema.names[:1]]
        # The columns are read so that they are parsed.
        both = call("array", attribute(_TEXT), call("string", call("struct", *columns)))
        text = call("element_at", both, from_text(f"coalesce({UNFOLDABLE_NULL}, 1)"))
        rows = rows.new("project", input=rows, expressions=[text.alias(LINE_COLUMN)])
        is_malformed = f"{LINE_COLUMN} IS NOT NULL" if self._used else "false"
        return rows.new("filter", input=rows, condition=from_text(is_malformed))

    def _with(self, schema: StructType | None = None, **options: str) -> Relation:
        copy = self._read.copy()
        source = copy.body.data_source
        for name in [each for each in source.options if each.lower() in options]:
            del source.options[name]
        source.options.update(options)
        if schema is not None:
            source.schema = schema.json()
        return copy


def remove_probes_nulls(root: Relation) -> None:
    for each in [each for each in root.walk() if each.clause == _FOR_PROBES]:
        each.become(each.input.copy())
