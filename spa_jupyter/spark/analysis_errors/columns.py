"""Explains a column that is missing or ambiguous, by the steps that lost it or brought it."""

import re
from difflib import get_close_matches

from spa_jupyter.model.quantities import first_few
from spa_jupyter.spark.analysis_errors.pipeline import Pipeline, described, variable_of
from spa_jupyter.spark.call_sites import Step, calls_within, steps_to
from spa_jupyter.spark.expression_sites import sql_texts
from spa_jupyter.spark.sql.text import quoted

_MOST_LISTED = 12
_RENAMING = ("withColumnRenamed", "withColumnsRenamed", "toDF")
_AGGREGATING = ("agg", "count", "sum", "avg", "mean", "min", "max")
_NAMING_A_COLUMN = ("col", "column", "__getattr__", "__getitem__", "cast", "astype")
_JOINING = ("join", "crossJoin", "lateralJoin")


def listed(names: list[str]) -> str:
    return first_few([quoted(each) for each in names], _MOST_LISTED)


def ambiguous(pipeline: Pipeline, refused: Step, name: str, choices: list[str]) -> str | None:
    """`choices` are Spark's own, such as "a.id", where it has names for the two."""
    step = refused
    while twice := next((p for p in step.parents if pipeline.count(p, name) > 1), None):
        step = twice
    sides = [parent for parent in step.parents if pipeline.count(parent, name)]
    by_choice = f"Write {' or '.join(choices)}" if len(set(choices)) > 1 else None
    if step.name in _JOINING and len(sides) == 2:
        sources = [_first_with(pipeline, side, name) for side in sides]
        said = f"{quoted(name)} is on both sides of the join at {step.site.where}"
        variables = [variable_of(side) for side in sides]
        if sources[0] is sources[1]:
            alias = f'Give each side an alias("a") or alias("b"), and write "a.{name}"'
            return f"{said}, and both have it from {described(sources[0])}. {by_choice or alias}."
        said += f": one from {described(sources[0])}, and one from {described(sources[1])}."
        if all(variables) and variables[0] != variables[1] and "." not in name:
            by_choice = by_choice or "Write " + " or ".join(f'{v}["{name}"]' for v in variables)
        rename = "ename or drop one before the join."
        return f"{said} {by_choice}, or r{rename}" if by_choice else f"{said} R{rename}"
    if step.name == "sql" and by_choice:
        tables = [described(_first_with(pipeline, side, name)) for side in sides]
        brought = f" It comes from {' and from '.join(tables)}." if len(tables) > 1 else ""
        return f"More than one table of this query has {quoted(name)}.{brought} {by_choice}."
    if step is refused and step.plan is None and step.name != "sql" and not sides:
        return None
    maker = described(step)
    return f"{maker} gives two columns the name {quoted(name)}. Rename or drop one of them there."


def _first_with(pipeline: Pipeline, step: Step, name: str) -> Step:
    """The step that brought the column."""
    while not _defines(step, name):
        earlier = next((each for each in step.parents if pipeline.count(each, name)), None)
        if earlier is None:
            break
        step = earlier
    return step


def _defines(step: Step, name: str) -> bool:
    if step.name == "withColumn":
        return step.texts[:1] == (name,)
    return any(call[0] == "alias" and name in call[3] for call in step.columns)


def missing(pipeline: Pipeline, refused: Step, inputs: list[Step], parts: list[str]) -> str | None:
    """`parts` are those of the name as Spark read it, such as a table's and a column's."""
    columns = [name for step in inputs for name in pipeline.columns(step)]
    for start in range(len(parts)):
        whole = ".".join(parts[start:])
        if "." in whole and (own := _among(columns, whole)) and len(parts) - start > 1:
            return dotted(own)
    name = parts[-1]
    if _among(columns, name):
        return _out_of_reach(refused, parts)
    if refused.name == "sql" and (renamed := renamed_in_text(refused, name)):
        return f"This query renames {quoted(name)} to {quoted(renamed)}. Use that name after it."
    for step in reversed(steps_to(*inputs)):
        holder = next((each for each in step.parents if pipeline.count(each, name)), None)
        if holder and not pipeline.count(step, name):
            return _lost(pipeline, step, holder, name)
    if not columns:
        return None
    by_letters = {each.strip().lower(): each for each in columns}
    said = f"No step has a column {quoted('.'.join(parts))}."
    if near := get_close_matches(name.strip().lower(), by_letters, n=1, cutoff=0.7):
        return f"{said} The nearest is {quoted(by_letters[near[0]])}."
    return f"{said} The columns here are {listed(list(dict.fromkeys(columns)))}."


def dotted(column: str) -> str:
    return (
        f"Spark reads the dot in {column} as a field of a struct. Put the name in backticks, as in "
        f'"{quoted(column)}", or rename the column.'
    )


def _among(columns: list[str], name: str) -> str | None:
    return next((each for each in columns if each.lower() == name.lower()), None)


def _out_of_reach(refused: Step, parts: list[str]) -> str:
    """The input has a column of this name, and yet Spark could not use it."""
    name = quoted(parts[-1])
    if refused.name == "sql":
        if renamed := renamed_in_text(refused, parts[-1]):
            return f"This query renames {name} to {quoted(renamed)}. Use that name after it."
        if len(parts) == 1:
            return (
                f"A table has {name}, but the subquery or CTE that this part reads leaves it out."
            )
    if len(parts) > 1:
        return f"There is a column {name}, but not under {quoted(parts[-2])}."
    return (
        f"There is a column {name} here, but it is not the one that you gave, which belongs to "
        "another DataFrame or has other capitals. Give it by its name, as text."
    )


def _lost(pipeline: Pipeline, step: Step, holder: Step, name: str) -> str:
    before, after = pipeline.columns(holder), pipeline.columns(step)
    renamed = renamed_in_text(step, name) or _aliased(step, name)
    if step.name in _RENAMING and len(before) == len(after):
        renamed = after[[each.lower() for each in before].index(name.lower())]
    by = f"{step.name} at {step.site.where}"
    if renamed and renamed in after:
        return f"{quoted(name)} was renamed to {quoted(renamed)} by {by}. Use that name."
    said = f"{quoted(name)} was dropped by {by}."
    if step.name in _JOINING:
        return f"{said} A semi or anti join keeps only the columns of its left side."
    if step.name not in _AGGREGATING:
        return f"{said} Keep it there, or use it before that step."
    if made := [each for each in after if f"({name.lower()})" in each.lower()]:
        return f"{said} Its aggregate is called {listed(made)}."
    return f"{said} Add it to groupBy, or aggregate it."


def _aliased(step: Step, name: str) -> str | None:
    """The name that `alias` gave to the column, or to its cast."""
    for call in step.columns:
        inner = list(calls_within(*call[4]))
        is_plain = all(each[0] in ("cast", "astype") or each[3] == (name,) for each in inner)
        is_plain = is_plain and all(each[0] in _NAMING_A_COLUMN for each in inner)
        if call[0] in ("alias", "name") and call[3] and inner and is_plain:
            return call[3][0]
    return None


def renamed_in_text(step: Step, name: str) -> str | None:
    pattern = rf"(?i)(?:^|select|distinct|[,.])\s*`?{re.escape(name)}`?\s+as\s+(?:`([^`]+)`|(\w+))"
    found = (re.search(pattern, text) for text, _ in sql_texts(step))
    return next((each[1] or each[2] for each in found if each), None)
