"""Explains a union, or another set operation, whose sides differ."""

import re

from spa_jupyter.spark.analysis_errors.columns import listed
from spa_jupyter.spark.analysis_errors.pipeline import Pipeline, variable_of
from spa_jupyter.spark.call_sites import Step
from spa_jupyter.spark.sql.text import quoted

_ORDINALS = {"first": 1, "second": 2, "third": 3}
_POSITION = re.compile(r"The (?:(first|second|third)|(\d+)th) column of")
_OPERATION = re.compile(r"^([ :+-]*)'(?:Union|Except|Intersect)\b")
_SELECTION = re.compile(
    r"(?:Project|Aggregate|Relation|LogicalRDD|View)\b.*?\[((?:(?!\], \[).)*)\]\)?[ ,\w]*$"
)
_OUTPUT = re.compile(r"(?:^|, | AS )((?:(?!, | AS ).)+?)#\d+L?(?=, |$)")


def differing_sides(pipeline: Pipeline, refused: Step, text: str) -> str | None:
    """`text` is the error's, which ends in the plan."""
    sides, types = list(refused.parents), None
    labels = ["the first side", "the second side"]
    if refused.name != "sql" and len(sides) == 2:
        left, right = map(pipeline.columns, sides)
        types = [pipeline.types(side) for side in sides]
        if len({*(variables := [variable_of(side) for side in sides]), None}) == 3:
            labels = list(map(str, variables))
    elif len(in_plan := _sides_in_plan(text)) >= 2:
        left = in_plan[0]
        right = next((side for side in in_plan[1:] if side != left), in_plan[1])
    else:
        return None
    by_name, said = refused.name == "unionByName", []
    for label, own, other in zip(labels, (left, right), (right, left), strict=True):
        if extra := [name for name in own if name.lower() not in map(str.lower, other)]:
            said.append(f"Only {label} has {listed(extra)}.")
    if position := _POSITION.search(text):
        at = (_ORDINALS[position[1]] if position[1] else int(position[2])) - 1
        lowered = [name.lower() for name in right]
        other_at = (
            lowered.index(left[at].lower()) if by_name and left[at].lower() in lowered else at
        )
        one, another = quoted(left[at]), quoted(right[other_at])
        if types:
            one, another = f"{one} ({types[0][at]})", f"{another} ({types[1][other_at]})"
        is_crossed = not said and left[at].lower() != lowered[other_at]
        said.insert(0, f"{one} of {labels[0]} meets {another} of {labels[1]}.")
        if not is_crossed:
            return " ".join([*said, "Give them one type."])
        remedy = (
            "Use unionByName" if refused.name.startswith("union") else "Select them in one order"
        )
        return f"{said[0]} Columns are paired by position, and their order differs. {remedy}."
    remedy = "Select the same columns on both sides"
    if refused.name.startswith("union"):
        remedy += ", or use unionByName with allowMissingColumns=True, which fills in nulls"
    return " ".join([*said, f"{remedy}."])


def _sides_in_plan(text: str) -> list[list[str]]:
    """The names of each side's columns. Empty if the plan's text leaves some out."""
    lines = text.splitlines()
    found = [(at, match) for at, line in enumerate(lines) if (match := _OPERATION.match(line))]
    if not found:
        return []
    start, operation = found[-1]
    depth, sides, is_wanted = len(operation[1]), list[list[str]](), False
    for line in lines[start + 1 :]:
        indent = len(line) - len(line.lstrip(" :+-"))
        if indent <= depth:
            break
        is_wanted = is_wanted or indent == depth + 3
        if is_wanted and (selection := _SELECTION.search(line)):
            if "more field" in selection[1]:
                return []
            outputs = selection[1].rpartition("], [")[2]
            while (flat := re.sub(r"\([^()]*\)", _without_commas, outputs)) != outputs:
                outputs = flat
            names = _OUTPUT.findall(outputs)
            sides.append([name.translate(_BACK) for name in names])
            is_wanted = False
    return sides


_HIDDEN, _BACK = str.maketrans("(), ", "\1\2\3\4"), str.maketrans("\1\2\3\4", "(), ")


def _without_commas(brackets: re.Match[str]) -> str:
    return brackets[0].translate(_HIDDEN)
