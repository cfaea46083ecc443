"""What is said of a replay: its stops, its console, its result and its grid."""

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.stepping import (
    ActionResult,
    ConsoleEntry,
    GridCell,
    GridData,
    GridRow,
    RowAtStep,
    StepperData,
    StopData,
    StopKind,
    Transformation,
)
from spa_jupyter.model.values import Raised
from spa_jupyter.views.content.dataframe_steps import RowAtStepView
from spa_jupyter.views.content.parts import ErrorView, FrameView, ValueView, View
from spa_jupyter.views.phrases import clip, error_line, one_line, printable

_LONGEST_CELL = 200


class StepperView:
    def __init__(self, data: StepperData) -> None:
        self._data = data
        self.steps, first = len(data.recording), data.recording[data.start]
        code = ", with changed code" if data.current_code else ""
        call = _call(data.transformations[first.step])
        subject = "A row" if first.dataframe else f"Record {first.index}"
        self.title = f"{subject} in {call}{code}, {counted(self.steps, 'step')}"
        self.divergence = data.divergence and clip(data.divergence, 1000)

    @property
    def stop(self) -> "StopView":
        return StopView(self._data, self._data.stop)

    def first_stops(self, most: int) -> list["StopView"]:
        return [StopView(self._data, stop) for stop in self._data.recording[:most]]


class StopView(View):
    """Its frames are most of a stop and seldom change, so they are sent apart from it."""

    unsent = ("returning", "printed")

    def __init__(self, data: StepperData, stop: StopData) -> None:
        self._stop = stop
        self.kind, self.index, self.step = stop.kind, stop.index, stop.step
        self.sentence = _pause(data, stop)
        self.omitted_frames = stop.omitted_frames
        self.error = _error(stop.error)
        returned = None if stop.error else stop.returned
        self.returned = ValueView(f"{returned.function}()", returned.value) if returned else None
        self.returning = one_line(returned.function, 60) if returned else ""
        """The function that gave `returned`."""
        self.printed = stop.printed
        """As it was printed, so a drawing must clip it."""
        self.note = stop.note and clip(stop.note, 1000)
        self.dataframe = RowAtStepView(stop.dataframe, stop.index) if stop.dataframe else None

    @property
    def frames(self) -> list[FrameView]:
        return [FrameView(each.place, each.locals, each.changed) for each in self._stop.frames]

    @property
    def given(self) -> ValueView | None:
        """A built-in has no frame; the console calls what it was given `value`."""
        return ValueView("value", self._stop.given) if self._stop.given else None

    def changed(self, most: int) -> list[ValueView]:
        """The first of the innermost frame's locals that the step changed."""
        return [
            ValueView(name, frame.locals[name])
            for frame in self._stop.frames[-1:]
            for name in sorted(frame.changed)[:most]
            if name in frame.locals
        ]


class ResultView(View):
    def __init__(self, result: ActionResult) -> None:
        name = f"{one_line(result.action, 60)}()" if result.action else "stage output"
        self.value = ValueView(name, result.value)
        left_out = f", leaving out {counted(result.left_out, 'value')} that failed"
        self.scope = "of this window alone" + (left_out if result.left_out else "")
        self.printed = printable(result.printed)


class EntryView(View):
    def __init__(self, entry: ConsoleEntry) -> None:
        self.source, self.printed = clip(entry.source, 2000), printable(entry.printed)
        self.result = ValueView("", entry.result) if entry.result else None
        self.error = _error(entry.error)


class GridView(View):
    def __init__(self, grid: GridData) -> None:
        self.columns, self.rows = list(map(_call, grid.columns)), list(map(GridRowView, grid.rows))


class GridRowView(View):
    def __init__(self, row: GridRow) -> None:
        self.index, self.record = row.index, one_line(row.record.text, _LONGEST_CELL)
        self.cells = list(map(GridCellView, row.cells))


class GridCellView(View):
    def __init__(self, cell: GridCell) -> None:
        self.fate = cell.fate
        text = ", ".join(value.text[: _LONGEST_CELL + 1] for value in cell.values)
        if cell.count > 1:
            text = f"{'over ' if cell.cut else ''}{cell.count:,} values: {text}"
        self.text = one_line(text, _LONGEST_CELL)
        if cell.error:
            self.text = error_line(cell.error.error_type, cell.error.message, _LONGEST_CELL)


def _error(raised: Raised | None) -> ErrorView | None:
    return ErrorView(raised.error_type, raised.message) if raised else None


def _call(transformation: Transformation) -> str:
    """Such as "map(parse)"."""
    name, function = one_line(transformation.name, 60), one_line(transformation.function, 60)
    return f"{name}({function})" if function else name


def _pause(data: StepperData, stop: StopData) -> str:
    """Such as "Record 17 in map(parse): before line 7"."""
    if stop.dataframe:
        return _at_step(data, stop, stop.dataframe)
    if stop.kind is StopKind.END:
        return "At the end of the window"
    line = f" line {stop.frames[-1].place.line}" if stop.frames else ""
    moment = {
        StopKind.LINE: f"before{line}",
        StopKind.EXPRESSION: f"before the marked part of{line}",
        StopKind.CALL: "before the call",
        StopKind.RETURN: "returning",
        StopKind.EXCEPTION: f"raised at{line}" if line else "raised",
        StopKind.BUSY: "still running",
    }[stop.kind]
    return f"Record {stop.index} in {_call(data.transformations[stop.step])}: {moment}"


def _at_step(data: StepperData, stop: StopData, step: RowAtStep) -> str:
    """Such as "Step 3, withColumn, cell 2 line 5: fails"."""
    if stop.kind is StopKind.END:
        return "In the result"
    # Until the row has been traced back, the steps before this one are not counted.
    number = "" if step.has_earlier and not stop.step else f" {stop.step + 1}"
    where = f", {one_line(step.place.where, 120)}" if step.place else ""
    fate = ": fails" if stop.error else ""
    return f"Step{number}, {_call(data.transformations[stop.step])}{where}{fate}"
