"""Guards a run of consecutive per-record steps, and knows which record is in them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from ..capture.blame import Blame, is_records_fault, reraise
from ..task import Task
from ..wire import WireSite
from .fusing import FLAT, fuse, restartable
from .pipeline import Shape, Step
from .row_counts import Size, rows_in
from .window import PickledInput, Window

MOST_HELD_BACK = 1_000_000
"""How much of one flatMap call's output waits until the call has ended, in case it is dropped."""

_BY_VALUE = (Shape.MAP_VALUES, Shape.FLAT_MAP_VALUES)


def _unread(into: list[object]) -> None:
    raise LookupError("to read on would run user code that the job never reached")


class Segment:
    def __init__(
        self,
        task: Task,
        steps: list[Step],
        sites: list[WireSite],
        source: Iterable[Any],
        pickled: PickledInput | None,
        follows_user_code: bool,
        size: Size,
    ) -> None:
        config = task.config
        self._task = task
        self._steps = steps
        self._sites = sites
        self._size = size
        self._follows_user_code = follows_user_code
        dropping = sites[0]["function"] in config.dropping
        self._drops = [
            dropping and (step.sees_users_records or config.drop_in_libraries) for step in steps
        ]
        self._quick_counts: dict[int, Callable[[BaseException, int], bool]] = {}
        self.window = Window(source, config.window // 2, pickled)
        self.waiting: list[Any] = []
        """Checkpoints of a job that goes on, which take their later records as those arrive."""

    def output(self, records: Iterator[Any]) -> Iterator[Any]:
        """`records` come from the window."""
        steps, start = self._steps, 0
        for end, step in enumerate(steps, 1):
            if step.shape in FLAT or end == len(steps):
                records = fuse(
                    records,
                    tuple(step.shape for step in steps[start:end]),
                    [step.function for step in steps[start:end]],
                    failed=partial(self._failed, start),
                    unpacked=partial(self._unpacked, start),
                    waiting=None if start else self.waiting,
                    feed=self._feed,
                )
                start = end
        return records

    def blame(self, position: int, value: Any) -> Blame:
        if self._steps[position].shape in _BY_VALUE and type(value) in (tuple, list):
            value = value[1] if len(value) > 1 else value
        window = self.window
        site = self._sites[position]
        later = _unread if self._follows_user_code else window.later()
        return Blame(site, window.count() - 1, (value,), window.earlier(), later)

    def _failed(self, start: int, error: BaseException, offset: int, value: object) -> None:
        position = start + offset
        quick_count = self._quick_counts.get(position)
        if quick_count and quick_count(error, self.window.count() - 1):
            return
        if self._drops[position] and is_records_fault(error) and not self._reads_its_source():
            self._task.has_user_code = True
            if (rows := self._rows_lost(position, value)) is None:
                self._quick_counts[position] = self._task.drops.quick_count(
                    self._sites[position], self.window.current
                )
            self._task.drops.add(
                error,
                self._sites[position],
                self.window.count() - 1,
                self.window.current,
                lambda: self.blame(position, value),
                self.waiting,
                range(rows or 0),
            )
            return
        self._remember(error, position, value)
        reraise(error)

    def _rows_lost(self, position: int, value: object) -> int | None:
        """If the value is a group, or all that has been made of one."""
        is_part = any(step.shape in FLAT for step in self._steps[:position])
        return rows_in(value) if is_part else self._size(self.window.current())

    def _reads_its_source(self) -> bool:
        """Then the error may be the source's, and a generator that has raised yields no more."""
        if not self._follows_user_code:
            return False
        from ..isolation.spool import holds_iterator

        return holds_iterator(self.window.current())

    def _remember(self, error: BaseException, position: int, value: object) -> None:
        with self._task.contained():
            self._task.blames.append((error, self.blame(position, value)))

    def _unpacked(self, start: int, items: Any, offset: int, value: Any) -> Iterable[object]:
        """What a flatMap function returned, if that is not a list and so may yet raise."""
        position = start + offset
        if type(items) in (tuple, str, range):
            return items  # type: ignore[no-any-return]
        iterator = iter(items)
        if not self._drops[position]:
            return self._watched(iterator, position, value)
        held = list(islice(iterator, MOST_HELD_BACK))
        if len(held) < MOST_HELD_BACK:
            return held
        return chain(held, self._watched(iterator, position, value))

    def _watched(self, iterator: Iterator[object], position: int, value: Any) -> Iterator[object]:
        def watch(ended: list[bool]) -> Iterator[Any]:
            try:
                for item in iterator:  # noqa: UP028 - `yield from` would close the user's iterator
                    yield item
            except GeneratorExit:
                raise
            except BaseException as error:
                self._remember(error, position, value)
                raise
            ended.append(True)

        # A generator is dead after an error in any case, and the usual thing to return.
        dies = hasattr(iterator, "gi_frame") or self._steps[position].shape in _BY_VALUE
        return watch([]) if dies else restartable(watch)

    def _feed(self, record: object) -> None:
        self.waiting[:] = [take for take in self.waiting if take(record)]
