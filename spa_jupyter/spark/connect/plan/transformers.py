"""The rows that an MLlib transformer refuses. A client knows it only by its parameters."""

from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.sql.text import quoted


def skipping(step: Relation) -> Relation | None:
    """The same transformer, set to leave out those rows. None if it has no such setting."""
    given = step.message.ml_relation.transform.params.params
    if not step.message.ml_relation.HasField("transform") or _text(step, "handleInvalid") not in (
        [],
        ["error"],
    ):
        return None
    copy = step.copy()
    copy.body.transform.params.params["handleInvalid"].string = "skip"
    return copy if given and copy.schema is not None else None


def refused_by(step: Relation) -> Relation | None:
    if (lenient := skipping(step)) is None or (schema := step.inputs[0].schema) is None:
        return None
    rows = step.inputs[0].frame
    return Relation.of(rows.exceptAll(lenient.frame.select(*map(quoted, schema.names))))


def columns_of(step: Relation) -> list[str]:
    """Those that it reads."""
    return [*_text(step, "inputCol"), *_text(step, "inputCols")]


def name_of(step: Relation) -> str:
    name = step.body.transform.transformer.name.rpartition(".")[2] or "transform"
    return f"{name}({', '.join(columns_of(step))})"


def _text(step: Relation, parameter: str) -> list[str]:
    value = step.message.ml_relation.transform.params.params.get(parameter)
    if value is None:
        return []
    listed = [*(e.string for e in value.array.elements), *value.specialized_array.strings.values]
    return listed or [value.string]
