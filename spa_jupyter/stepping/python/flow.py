"""Feeds records through the steps of a stage, in the order that an executor does."""

from collections.abc import Iterable, Iterator
from typing import Any

from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.stepping.python.threads import Abandoned


def is_flat(step: Step) -> bool:
    return step.shape in (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)


def arguments_of(step: Step, value: Any) -> tuple[object, ...]:
    if step.shape is Shape.UDF:
        return tuple(value.values())
    return (value[1] if step.shape in (Shape.MAP_VALUES, Shape.FLAT_MAP_VALUES) else value,)


def invoke(step: Step, value: Any, keywords: frozenset[str]) -> object:
    if step.shape is not Shape.UDF:
        return step.function(*arguments_of(step, value))
    by_position = [item for name, item in value.items() if name not in keywords]
    return step.function(*by_position, **{name: value[name] for name in keywords})


def _outputs(shape: Shape, value: Any, result: Any) -> Iterable[object]:
    match shape:
        case Shape.FILTER:
            return [value] if result else []
        case Shape.FLAT_MAP:
            return (item for item in result)
        case Shape.FLAT_MAP_VALUES:
            return ((value[0], item) for item in result)
        case Shape.MAP_VALUES:
            return [(value[0], result)]
        case Shape.KEY_BY:
            return [(result, value)]
        case Shape.FOREACH:
            return []
    return [result]


class Call:
    """One value being handled by one step."""

    def __init__(self, serial: int, index: int, step: int, value: object) -> None:
        self.serial, self.index, self.step, self.value = serial, index, step, value


class Flow:
    """Runs steps lazily and leaves out the values that fail. Subclasses watch it happen."""

    def __init__(self, steps: list[Step], partition: int, keywords: frozenset[str]) -> None:
        self.steps = steps
        self.call = Call(0, 0, 0, None)
        """The call whose code is running."""
        self.failures: list[BaseException] = []
        self._partition, self._keywords = partition, keywords
        self._calls = self._index = 0

    def run(self, records: Iterable[object], first_index: int) -> Iterator[object]:
        self._index = first_index
        values = self._numbered(records, first_index)
        for number in range(len(self.steps)):
            values = self.through(number, values)
        return values

    def through(self, number: int, values: Iterable[object]) -> Iterator[object]:
        if self.steps[number].per_record:
            return self._each(number, values)
        return self._whole(number, values)

    def calling(self) -> None:
        """A per-record function is about to be called."""

    def returned(self, result: object) -> None:
        """That function has returned."""

    def finished(self) -> None:
        """All that the call gave has been read."""

    def failed(self, error: BaseException) -> None:
        self.failures.append(error)

    def _numbered(self, records: Iterable[object], first_index: int) -> Iterator[object]:
        for self._index, record in enumerate(records, first_index):
            yield record

    def _begin(self, number: int, value: object) -> Call:
        self._calls += 1
        self.call = Call(self._calls, self._index, number, value)
        return self.call

    def _each(self, number: int, values: Iterable[object]) -> Iterator[object]:
        step = self.steps[number]
        for value in values:
            call = self._begin(number, value)
            self.calling()
            try:
                result = invoke(step, value, self._keywords)
                self.returned(result)
                for output in _outputs(step.shape, value, result):
                    yield output
                    self.call = call
            except (Abandoned, GeneratorExit):
                raise
            except BaseException as error:
                self.failed(error)
            else:
                self.finished()

    def _whole(self, number: int, values: Iterable[object]) -> Iterator[object]:
        call = self._begin(number, None)

        def pulled() -> Iterator[object]:
            nonlocal call
            for value in values:
                call = self._begin(number, value)
                yield value
            self.call = call

        try:
            for output in self.steps[number].function(self._partition, pulled()):
                yield output
                self.call = call
        except (Abandoned, GeneratorExit):
            raise
        except BaseException as error:
            self.failed(error)
