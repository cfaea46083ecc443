"""Writes an expression of the Column API as SQL text."""

import math

from spa_jupyter.spark.connect.client import Message, part
from spa_jupyter.spark.connect.plan.nodes import Expression
from spa_jupyter.spark.sql.text import quoted

_NUMBERS = {"byte": "Y", "short": "S", "integer": "", "long": "L", "double": "D", "float": "F"}
SIGNS = {"==": "=", "and": "AND", "or": "OR"}
_UNKNOWN = "..."


def shown(value: Expression) -> str:
    """Spark can parse it, unless it holds a part that only the Column API can write."""
    parts, body = [shown(each) for each in value.children], getattr(value.message, value.kind)
    match value.kind:
        case "expression_string":
            return value.sql.text
        case "unresolved_attribute":
            name = str(body.unparsed_identifier)
            is_bare = "`" in name or all(each.isidentifier() for each in name.split("."))
            return name if is_bare else ".".join(map(quoted, name.split(".")))
        case "unresolved_named_lambda_variable":
            return ".".join(body.name_parts)
        case "lambda_function":
            names = ", ".join(each.name_parts[0] for each in body.arguments)
            return f"({names}) -> {parts[0]}" if "," in names else f"{names} -> {parts[0]}"
        case "literal":
            return literal_text(body) or _UNKNOWN
        case "alias" | "sort_order":
            return parts[0]
        case "unresolved_star":
            return str(body.unparsed_target or "*")
        case "cast":
            kind = body.type_str.upper() if "<" not in body.type_str else body.type_str
            kind = (
                kind or part("types", "proto_schema_to_pyspark_data_type")(body.type).simpleString()
            )
            cast = "TRY_CAST" if body.eval_mode == body.EVAL_MODE_TRY else "CAST"
            return f"{cast}({parts[0]} AS {kind if '<' in kind else kind.upper()})"
        case "unresolved_extract_value":
            return f"{_operand(value.children[0])}[{parts[1]}]"
        case "window":
            return f"{parts[0]} OVER ({_UNKNOWN})"
        case "unresolved_function":
            return _call(value, parts)
    return f"{getattr(body, 'function_name', value.kind)}({', '.join(parts)})"


def exact_text(value: Expression) -> str | None:
    """Only if it means the same, over rows whose columns have distinct names."""
    if value.sql:
        return value.sql.text
    has_no_text = {"common_inline_user_defined_function", "update_fields", "subquery_expression"}
    text = shown(value)
    return None if _UNKNOWN in text or has_no_text & {e.kind for e in value.walk()} else text


def _call(value: Expression, parts: list[str]) -> str:
    name, operands = value.function, [_operand(each) for each in value.children]
    if len(parts) == 2 and (name in SIGNS or not name.isidentifier()):
        return f"({operands[0]} {SIGNS.get(name, name)} {operands[1]})"
    if name == "when":
        cases = (f"WHEN {a} THEN {b}" for a, b in zip(parts[::2], parts[1::2], strict=False))
        return f"CASE {' '.join(cases)}{f' ELSE {parts[-1]}' * (len(parts) % 2)} END"
    if name == "in":
        return f"({operands[0]} IN ({', '.join(parts[1:])}))"
    if name in ("not", "!"):
        return f"(NOT {operands[0]})"
    distinct = "DISTINCT " * value.message.unresolved_function.is_distinct
    return f"{value.message.unresolved_function.function_name}({distinct}{', '.join(parts)})"


def _operand(value: Expression) -> str:
    return f"({value.sql.text})" if value.sql and not value.sql.is_plain else shown(value)


def literal_text(literal: Message) -> str | None:
    if (kind := literal.WhichOneof("literal_type")) is None:
        return None
    value = getattr(literal, kind)
    if kind in _NUMBERS and math.isfinite(value):
        return f"({value!r}{_NUMBERS[kind]})" if value < 0 else f"{value!r}{_NUMBERS[kind]}"
    match kind:
        case "string":
            return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"
        case "boolean":
            return str(value).upper()
        case "null":
            return "NULL"
        case "date":
            return f"date_from_unix_date({value})"
        case "timestamp":
            return f"timestamp_micros({value}L)"
    return None
