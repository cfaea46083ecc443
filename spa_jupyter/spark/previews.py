"""Describes values on the driver as workers describe theirs, and masks them."""

from collections.abc import Callable, Iterable

from spa_jupyter.executor.capture.previews import MOST_NODES, Sketch, Sketcher, TimeBudget
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, shape_of, shareable
from spa_jupyter.model.values import Preview, Raised

LONGEST_MESSAGE = 2000


class Previewer:
    """The masker learns the secrets in all that it is shown."""

    def __init__(
        self, masker: Masker, most_nodes: int = MOST_NODES, time_budget: TimeBudget | None = None
    ) -> None:
        self.masker, self._most_nodes = masker, most_nodes
        self._time_budget = time_budget or TimeBudget()

    def sketch(self, value: object) -> Sketch:
        return Sketcher(time_budget=self._time_budget).sketch(value, self._most_nodes)

    def preview(self, value: object, name: str = "") -> Preview:
        return self.previews([(name, value)])[0]

    def previews(self, named: Iterable[tuple[str, object]]) -> list[Preview]:
        """A secret in one of the values is hidden in the others too."""
        sketches = [(name, self.sketch(value)) for name, value in named]
        for name, sketch in sketches:
            self.masker.learn(sketch, name)
        return [self.masker.preview(sketch, name) for name, sketch in sketches]

    def raised(self, error: BaseException) -> Raised:
        message = self.masker.text(self._time_budget.text(error, str)[0][: 2 * LONGEST_MESSAGE])
        return Raised(type(error).__name__, message[:LONGEST_MESSAGE])


class ShownValue:
    """Writes an input record's value when it is printed, under the settings of that moment."""

    def __init__(self, masker: Masker, learn_secrets: Callable[[], None] = lambda: None) -> None:
        """`learn_secrets` is called before a line of text is shown, whose fields have no names."""
        self._masker, self._learn_secrets = masker, learn_secrets

    def __call__(self, value: object) -> str:
        previewer = Previewer(self._masker)
        is_named = hasattr(value, "__fields__") and not hasattr(value, "_c0")
        try:
            if SETTINGS.data and not is_named:
                self._learn_secrets()
        except SpaError:  # as when Spark has stopped
            return shape_of(previewer.preview(value)).text
        self._masker.learn_lines([previewer.sketch(value)])
        return shareable(previewer.preview(value)).text

    def __reduce__(self) -> tuple[object, ...]:
        """A record may be pickled, and what the masker knows must not go with it."""
        return type(None), ()
