"""The commands of a debugging session on one row of a DataFrame.

Each step is computed once, and most of them as the session opens, so a move only reads.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Row
from pyspark.sql import functions as F

from spa_jupyter.model.errors import BadOption, Refused, contained
from spa_jupyter.model.stepping import (
    ConsoleEntry,
    GridData,
    StepperData,
    StopData,
    StopKind,
    Transformation,
)
from spa_jupyter.spark.plan.expressions import Part
from spa_jupyter.spark.row_values import rows_of
from spa_jupyter.spark.sql.text import Sql
from spa_jupyter.stepping.frames import udfs
from spa_jupyter.stepping.frames.route import FrameReplayable, Route, Visit
from spa_jupyter.stepping.frames.stops import Describer
from spa_jupyter.stepping.frames.values import Values, values_of
from spa_jupyter.stepping.python.recording import LiveFrame
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import MOST_CONSOLE_ENTRIES, Stepper, closed

_SECONDS_AHEAD = 5.0
"""How long opening goes on computing steps that the user has not come to yet."""


@dataclass
class _Stop:
    describer: Describer
    values: Values
    data: StopData
    entered: int = 0
    """How many times the user has stepped into its UDFs."""
    udf: StepperData | None = None
    """The latest replay of one of them."""


class FrameStepper:
    """Has the commands of `Stepper`, and hands them to one while it stands in a UDF."""

    def __init__(self, replayable: FrameReplayable, left: StepperData | None = None) -> None:
        """`left` is the replay of a UDF of the first step, if the user has come out of that."""
        self._given, self._lock = replayable, threading.RLock()
        self._visits, self._at = self._written(replayable.route)
        self._trace_back = replayable.trace_back
        self._stops: dict[int, _Stop] = {}
        self._describers: list[Describer] = []
        self._console: deque[ConsoleEntry] = deque(maxlen=MOST_CONSOLE_ENTRIES)
        self._inside: Stepper | None = None
        self._closed = False
        self._recording: StepperData | None = None
        self._places: dict[int, int] = {}
        self._start = self._at
        self._load_earlier(briefly=True)
        self._go(self._at)
        self._compute_ahead()
        if replayable.inside:
            self._enter(replayable.inside)
        if left:
            self._keep(left)

    @property
    def data(self) -> StepperData:
        with self._open() as stop:
            if self._inside:
                stop.udf, self._recording = self._inside.data, None
            data = self._recording = self._recording or self._recorded()
            position, console = self._places[self._at], tuple(self._console)
            if self._inside and stop.udf:
                position, console = position + 1 + stop.udf.position, console + stop.udf.console
                data = replace(data, result=stop.udf.result, current_code=stop.udf.current_code)
            return replace(data, position=position, console=console)

    @property
    def frames(self) -> list[LiveFrame]:
        with self._open():
            return self._inside.frames if self._inside else []

    @property
    def index(self) -> int:
        with self._open() as stop:
            return self._inside.index if self._inside else stop.data.index

    @property
    def transformation(self) -> str:
        with self._open():
            return self._inside.transformation if self._inside else self._name(self._at)

    @property
    def error(self) -> BaseException | None:
        with self._open() as stop:
            return self._inside.error if self._inside else stop.values.error

    @property
    def rows(self) -> list[Row] | None:
        with self._open():
            return None if self._inside else self._visits[self._at].entering

    @property
    def values(self) -> dict[str, object] | None:
        with self._open() as stop:
            known = stop.values.known
            parts: Iterator[Part] = (each for each in reversed(stop.values.parts) if each in known)
            texts = {each.text: known[each] for each in parts if not each.is_constant}
            return None if self._inside else texts

    def step_into(self, libraries: bool = False) -> None:
        """Into each of a step's UDFs in turn. With none, on to the next step."""
        with self._open() as stop:
            if self._inside:
                self._inside.step_into(libraries)
                self._leave_if_ended()
            elif calls := udfs.enterable(stop.values):
                call, stop.entered = calls[stop.entered % len(calls)], stop.entered + 1
                self._enter(udfs.replayable(call, stop.values, self._given.masker))
            else:
                self.next_transformation()

    def step_over(self) -> None:
        self._move("step_over")

    def step_out(self) -> None:
        self._move("step_out")

    def next_transformation(self) -> None:
        with self._open():
            self._go(min(self._at + 1, len(self._visits) - 1))

    def step_back(self) -> None:
        with self._open():
            if self._inside and self._inside.data.position:
                self._inside.step_back()
            elif self._inside:
                self._leave()
            else:
                if self._at == 0:
                    self._load_earlier(briefly=False)
                self._go(max(self._at - 1, 0))

    def next_record(self) -> None:
        with self._open() as stop:
            if self._inside:
                self._move("next_record")
            else:
                self.replay_record((stop.data.index + 1) % len(self._visits[self._at].own.rows))

    def replay_record(self, index: int, step: int | None = None) -> None:
        """Turn to another of the rows that are followed through this step."""
        with self._open():
            if not 0 <= index < (count := len(self._visits[self._at].own.rows)):
                raise BadOption(f"There is no row {index} at this step: choose 0 to {count - 1}.")
            self._leave()
            self._compute(self._at, index)

    def restart(self) -> None:
        with self._open():
            if self._inside:
                self._inside.restart()
            else:
                self._go(self._start)

    def evaluate(self, source: str, frame: int = -1) -> object:
        """The value of a SQL expression for the row, or its error. Both go into the history."""
        with self._open() as stop:
            if self._inside:
                return self._inside.evaluate(source, frame)
            columns, result, raised = Sql.of(source).columns, None, None
            if Sql.of(source).takes_star:
                columns |= {name.lower() for name in stop.values.row.__fields__}
            try:
                with self._given.context():
                    value = self._computed(source, stop.values)
                result = stop.describer.value(value, source, columns)
                return value
            except Exception as error:
                raised = stop.describer.raised(error, columns)
                raise
            finally:
                self._console.append(
                    ConsoleEntry(self._given.masker.source(source), result, raised)
                )

    def to_action_result(self) -> object:
        """Goes to the last step, and gives the rows of the result if the row gets that far."""
        with self._open():
            if self._inside:
                return self._inside.to_action_result()
            self._go(len(self._visits) - 1)
            last = self._visits[-1]
            return [] if last.operator else last.entering

    def grid(self) -> GridData:
        with self._open():
            if self._inside is None:
                raise Refused("Only a Python function has a grid of records.", slug="no-replay")
            return self._inside.grid()

    def close(self) -> None:
        with self._lock:
            self._leave()
            self._closed, self._recording = True, None
            self._stops, self._visits, self._describers = {}, [], []

    @contextmanager
    def _open(self) -> Iterator[_Stop]:
        with self._lock:
            if self._closed:
                raise closed()
            yield self._stops[self._at]

    def _move(self, move: str) -> None:
        with self._open():
            if self._inside:
                getattr(self._inside, move)()
                self._leave_if_ended()
            else:
                self.next_transformation()

    def _enter(self, udf: Replayable) -> None:
        self._inside = Stepper(udf)

    def _leave_if_ended(self) -> None:
        if self._inside and self._inside.data.stop.kind is StopKind.END:
            self._leave()

    def _leave(self) -> None:
        if inside := self._inside:
            self._inside = None
            self._keep(inside.data)
            inside.close()

    def _keep(self, udf: StepperData) -> None:
        stops = tuple(each for each in udf.recording if each.kind is not StopKind.END)
        self._stops[self._at].udf, self._recording = replace(udf, recording=stops), None
        self._console.extend(udf.console)

    def _go(self, number: int) -> None:
        self._leave()
        if number not in self._stops:
            self._compute(number)
        self._at = number

    def _compute(self, number: int, index: int = 0) -> None:
        given, visit = self._given, self._visits[number]
        with given.context():
            describer = self._describer(number)
            values = values_of(visit, index, given.expression)
            place = given.place_of(visit.operator) if visit.operator else None
        before = self._visits[number - 1] if number else None
        data = describer.stop(values, index, before, place)
        assert data.dataframe
        step = replace(
            data.dataframe,
            has_udf=bool(udfs.enterable(values)),
            has_earlier=number > 0 or self._trace_back is not None,
            has_later=number < len(self._visits) - 1,
        )
        self._stops[number] = _Stop(describer, values, replace(data, dataframe=step))
        self._recording = None

    def _describer(self, number: int) -> Describer:
        """Each learns from the one before which columns were made from secrets."""
        made = self._describers
        for visit in self._visits[len(made) : number + 1]:
            derived = made[-1].derived_after if made else frozenset()
            made.append(Describer(self._given.masker, visit, derived))
        return made[number]

    def _compute_ahead(self) -> None:
        deadline = time.monotonic() + _SECONDS_AHEAD
        for number in sorted(range(len(self._visits)), key=lambda each: abs(each - self._at)):
            visit = self._visits[number]
            if time.monotonic() < deadline and number not in self._stops and _is_local(visit):
                with contained("compute a step ahead"):
                    self._compute(number)

    def _load_earlier(self, briefly: bool) -> None:
        if self._trace_back is None:
            return
        if not (visits := list(self._trace_back(briefly))):
            return
        self._trace_back = None
        self._visits, self._at = self._written(Route(visits, len(visits) - 1))
        self._start = self._at
        self._stops, self._describers = {}, []
        self._compute(self._at)

    def _written(self, route: Route) -> tuple[list[Visit], int]:
        """Without the projections by which Spark tidies up after a join, a window or an explode."""
        with self._given.context():
            operators = [visit.operator for visit in route.visits]
            places = [self._given.place_of(each) if each else None for each in operators]
            kept = [
                at
                for at, each in enumerate(operators)
                if not (each and each.name == "select" and at not in (0, route.start))
                or places[at] is None
                or places[at] != places[at - 1]
                or each.evaluator.outputs
            ]
        return [route.visits[at] for at in kept], kept.index(route.start)

    def _name(self, number: int) -> str:
        operator, stop = self._visits[number].operator, self._stops.get(number)
        place = stop and stop.data.dataframe and stop.data.dataframe.place
        if operator is None:
            return "result"
        is_call = (
            place and place.function not in ("sql", "join") and self._visits[number].reads_rows
        )
        return place.function if place and is_call else operator.name

    def _recorded(self) -> StepperData:
        """The steps in the order of the plan, each followed by the replay of its UDF."""
        names = [Transformation(self._name(each), "") for each in range(len(self._visits))]
        stops: list[StopData] = []
        for number, stop in sorted(self._stops.items()):
            self._places[number] = len(stops)
            stops.append(replace(stop.data, step=number))
            if stop.udf:
                stops += [replace(each, step=len(names) + each.step) for each in stop.udf.recording]
                names += stop.udf.transformations
        return StepperData(tuple(names), tuple(stops), 0, start=self._places[self._start])

    def _computed(self, sql: str, values: Values) -> Any:
        given, group = values.given, values.group
        try:
            frame = given.select("*", F.expr(sql))
            first = len(given.columns) if frame.columns else 0
        except AnalysisException as error:
            if "MISSING_GROUP_BY" not in str(error):
                raise
            frame, first = (given if group is None else group).select(F.expr(sql)), 0
        names = frame.columns[first:]
        rows = [
            row[first] if len(names) == 1 else Row(*names)(*row[first:]) for row in rows_of(frame)
        ]
        return rows[0] if len(rows) == 1 else rows


def _is_local(visit: Visit) -> bool:
    """Not where a group is too large to hold, so that its values take a pass over the input."""
    return visit.group is None or not (visit.others or visit.own).cut
