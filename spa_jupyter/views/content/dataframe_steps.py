"""What is said of a row at one step of a DataFrame."""

from collections import Counter
from functools import cached_property

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.stepping import Company, ExpressionPart, RowAtStep
from spa_jupyter.views.content.parts import Line, PlaceView, ValueView, View, listing
from spa_jupyter.views.phrases import one_line

_COMPANIES = {
    Company.PARTNERS: "Partners",
    Company.GROUP: "Its group",
    Company.FRAME: "Its window",
}
_DEEPEST = 20


class PartView(View):
    def __init__(self, part: ExpressionPart, below: ExpressionPart | None) -> None:
        """`below` is the first of its own parts that fails."""
        self.expression, self.depth = one_line(part.expression, 500), min(part.depth, _DEEPEST)
        self.value = one_line(part.value.text, 500) if part.value else None
        self.type = one_line(part.value.type, 80) if part.value else None
        self.raises = one_line(part.error.error_type, 80) if part.error else None
        self.is_cause = part.error is not None and below is None
        self.skipped = part.skipped

    @property
    def outcome(self) -> str:
        if self.raises:
            return f"raises {self.raises}" if self.is_cause else "fails"
        return "not evaluated" if self.skipped else self.value or ""


class RowAtStepView(View):
    def __init__(self, step: RowAtStep, index: int) -> None:
        self._step = step
        self.place = PlaceView(step.place) if step.place else None
        self.parts = [
            PartView(part, _failing_below(step, at)) for at, part in enumerate(step.parts)
        ]
        self.omitted_parts = step.omitted_parts
        seen: Counter[str] = Counter()
        self.columns: list[ValueView] = []
        for name, value in step.row.children:  # after a join, two may have one name
            seen[name] += 1
            self.columns.append(
                ValueView(f"{name} ({seen[name]})" if seen[name] > 1 else name, value)
            )
        self.changed = [each.name for at, each in enumerate(self.columns) if at in step.changed]
        self.omitted_columns = max(0, (step.row.size or 0) - len(self.columns))
        several = f" {index + 1:,} of {_amount(step.count, step.cut)}" if step.count > 1 else ""
        self.title = f"Row{several}"
        self.company = _COMPANIES[step.company] if step.company else None
        self.others = [ValueView(str(at), each) for at, each in enumerate(step.others, 1)]
        self.others_count = f"{'over ' * step.others_cut}{counted(step.other_count, 'row')}"
        self.has_udf, self.has_several = step.has_udf, step.count > 1
        self.has_earlier, self.has_later = step.has_earlier, step.has_later

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        return listing(self._step.place) if self._step.place else ()


def _amount(count: int, cut: bool) -> str:
    return f"{'over ' * cut}{count:,}"


def _failing_below(step: RowAtStep, at: int) -> ExpressionPart | None:
    for part in step.parts[at + 1 :] if step.parts[at].error else ():
        if part.depth <= step.parts[at].depth:
            break
        if part.error:
            return part
    return None
