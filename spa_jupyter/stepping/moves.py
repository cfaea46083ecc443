"""Where a replay can pause, and which of those points each command goes to."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from spa_jupyter.model.stepping import StopKind


@dataclass(slots=True)
class Event:
    """A point at which a replay can pause."""

    tick: int
    """How many such points there have been."""
    kind: StopKind
    depth: int
    index: int
    step: int
    call: int
    error: int = 0
    """Numbers the exception, which is met again in each frame that it unwinds."""
    from_user: bool = True


Goal = Callable[[Event], bool]


class Move(Enum):
    INTO = auto()
    INTO_LIBRARIES = auto()
    OVER = auto()
    OUT = auto()
    NEXT_RECORD = auto()
    NEXT_TRANSFORMATION = auto()


def is_entry(event: Event) -> bool:
    return event.kind in (StopKind.LINE, StopKind.CALL)


def goal_of(move: Move, origin: Event, shown_error: int) -> Goal:
    def is_news(event: Event) -> bool:
        if event.kind is StopKind.EXCEPTION:
            return event.error != shown_error
        return event.from_user or move is Move.INTO_LIBRARIES

    def is_over(event: Event) -> bool:
        left_the_call = origin.depth <= 1 and event.call != origin.call
        return is_news(event) and (event.depth <= origin.depth or left_the_call)

    def is_out(event: Event) -> bool:
        # The outermost frame has no caller to stop in, so it stops on its result.
        result = event.kind is StopKind.RETURN and event.depth <= 1 and origin.depth <= 1
        left_the_call = event.call != origin.call and event.depth <= 1
        return is_news(event) and (event.depth < origin.depth or result or left_the_call)

    def is_next_record(event: Event) -> bool:
        return is_entry(event) and event.step == origin.step and event.call > origin.call

    def is_next_transformation(event: Event) -> bool:
        return is_entry(event) and event.step > origin.step

    return {
        Move.OVER: is_over,
        Move.OUT: is_out,
        Move.NEXT_RECORD: is_next_record,
        Move.NEXT_TRANSFORMATION: is_next_transformation,
    }.get(move, is_news)
