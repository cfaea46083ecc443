"""Expressions that catch another's error, whatever it is. They are text if that one is."""

from spa_jupyter.spark.connect.plan.expression_text import exact_text
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, call, from_text
from spa_jupyter.spark.connect.plan.parts import Part, changes_in, replace_parts, rewritten
from spa_jupyter.spark.plan.probes import UNFOLDABLE_NULL

_FOR_PROBES = UNFOLDABLE_NULL.replace("_spa_a", "_spa_probe")
_BUILDS_MAP = (
    "transform_keys",
    "map",
    "map_from_arrays",
    "map_from_entries",
    "map_concat",
    "str_to_map",
)


def applied(function: str, *arguments: Expression | str) -> Expression:
    values = [from_text(each) if isinstance(each, str) else each for each in arguments]
    if any(each.kind != "expression_string" for each in values):
        return call(function, *values)
    # The line's end closes any comment.
    texts = (each.message.expression_string.expression for each in values)
    return from_text(f"{function}({', '.join(e + chr(10) * ('--' in e) for e in texts)})")


def any_of(conditions: list[Expression]) -> Expression:
    """Nested by halves, since a request may be only so deep."""
    if len(conditions) < 2:
        return conditions[0] if conditions else from_text("false")
    half = len(conditions) // 2
    return call("or", any_of(conditions[:half]), any_of(conditions[half:]))


class Tries:
    def __init__(self, allows_equal_keys: bool = False, is_local: bool = False) -> None:
        """Spark evaluates local rows before it folds constants, so any null will do for those."""
        self._allows_equal_keys = allows_equal_keys
        self._null = "NULL" if is_local else UNFOLDABLE_NULL

    @classmethod
    def of(cls, relation: Relation) -> "Tries":
        policy = relation.session.conf.get("spark.sql.mapKeyDedupPolicy")
        return cls(str(policy).upper() == "LAST_WIN")

    def for_local_rows(self) -> "Tries":
        return Tries(self._allows_equal_keys, is_local=True)

    def fails(self, value: Expression) -> Expression:
        if value.functions.intersection(_BUILDS_MAP):
            value = rewritten(value, self._with_keys_checked)
        # try_to_binary catches whatever its argument raises, which no other try_ function promises.
        size = applied("string", applied("size", applied("array", value)))
        attempt = applied("try_to_binary", size, "'utf-8'")
        return applied("isnull", applied("coalesce", self._null, attempt))

    def caught(self, value: Expression, for_probes: bool = False) -> Expression:
        """Null where it fails. The optimizer cannot take it apart."""
        safe = applied("if", self.fails(value), "NULL", value)
        return applied("coalesce", _FOR_PROBES if for_probes else self._null, safe)

    def _with_keys_checked(self, part: Part) -> Expression | None:
        """After an error, Spark's builder of maps keeps that row's keys and fails on the next."""
        if part.function not in _BUILDS_MAP or all(each.is_constant for each in part.arguments):
            return None  # such as a parser's options, which must stay as they are
        given = [rewritten(each.value, self._with_keys_checked) for each in part.arguments]
        if (keys := _keys_of(part.function, given)) is None:
            return None
        kept = applied("array_compact", keys)
        kept = kept if self._allows_equal_keys else applied("array_distinct", kept)
        lost = applied("try_subtract", applied("size", keys), applied("size", kept))
        refusal, built = "raise_error('a bad key')", applied(part.function, *given)
        return applied("if", applied("boolean", lost), refusal, built)


def _keys_of(function: str, given: list[Expression]) -> Expression | None:
    match function:
        case "map":
            return applied("array", *given[::2])
        case "map_from_arrays":
            return given[0]
        case "map_concat":
            return applied("concat", *(applied("map_keys", each) for each in given))
        case "map_from_entries":  # its fields may have any names
            text = "to_json(_spa_e, map('ignoreNullFields', 'false'))"
            key = f"_spa_e -> from_json({text}, 'map<string, string>')"
            entries = applied("transform", applied("array_compact", given[0]), key)
            return applied("transform", entries, "_spa_e -> map_values(_spa_e)[0]")
        case "transform_keys":
            return applied("map_values", applied("transform_values", *given))
    pairs, within = [*given[1:], *[from_text("','"), from_text("':'")][len(given) - 1 :]]
    if (separator := exact_text(within)) is None:
        return None
    key_of_pair = f"_spa_e -> split(_spa_e, {separator}, 2)[0]"
    return applied("transform", applied("split", given[0], pairs), key_of_pair)


def caught(value: Expression) -> Expression:
    return Tries().caught(value)


def uncaught(value: Expression) -> Expression:
    """As the user wrote it."""
    return rewritten(value, lambda part: _inside(part, (UNFOLDABLE_NULL, _FOR_PROBES)))


def remove_probes_tries(root: Relation) -> None:
    for relation in root.walk():
        for each in relation.expressions if relation.kind != "sql" else ():
            _remove(each)


def _remove(value: Expression) -> None:
    if b"_spa_probe" in value.message.SerializeToString():
        replace_parts(list(changes_in(Part(value), lambda part: _inside(part, (_FOR_PROBES,)))))


def _inside(part: Part, nulls: tuple[str, ...]) -> Expression | None:
    if part.function != "coalesce" or part.arguments[0].sql.text not in nulls:
        return None
    value = part.arguments[1].arguments[-1].value
    return rewritten(value, lambda each: _inside(each, nulls))
