"""Makes a checkpoint: the record first, then the frames, then the nearest neighbours."""

import hashlib
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from ..paths import is_library
from ..wire import Packed, TaskConfig, WireCheckpoint, WireFrame, WireSite
from .blame import Blame, is_records_fault
from .chunks import ChunkFile
from .cutting import NO_PIVOT
from .exception_chains import Call, calls_of, causes, whole_stack
from .hidden_builtins import hidden_builtin
from .packing import Packer
from .previews import TimeBudget, within

_SECONDS_FOR_LATER_RECORDS = 0.5
_MOST_LOCALS = 100
_INNER_FRAMES_WITH_LOCALS = 30
_OUTER_FRAMES_WITH_LOCALS = 10
_MOST_FRAMES = 1200
_FRAMES_WITHOUT_LOCALS = (
    f"Only the outermost {_OUTER_FRAMES_WITH_LOCALS} and innermost {_INNER_FRAMES_WITH_LOCALS} "
    "frames keep their locals."
)


class CapturingTask(Protocol):
    """The part of a `Task` that its dropped records and its hits need."""

    config: TaskConfig
    partition: int
    source: str
    functions: list[str]

    @property
    def chunk_file(self) -> ChunkFile | None: ...
    def contained(self) -> AbstractContextManager[None]: ...


def capture_failure(
    error: BaseException, blame: Blame | None, config: TaskConfig, partition: int | None
) -> WireCheckpoint:
    """The checkpoint of the error that ends a task."""
    site = blame.site if blame else None
    if not is_records_fault(causes(error)[-1]) or not is_records_fault(error):
        blame = None
    capture = Capture(config, partition, blame)
    checkpoint = capture.of_error(error, site)
    later: list[object] = []
    whole = False
    if blame:
        # Reading on may fail or block, and the failure must still be reported.
        with suppress(BaseException):
            within(_SECONDS_FOR_LATER_RECORDS, lambda: blame.later(later))
            whole = True
    capture.add_neighbours(checkpoint, list(later))
    checkpoint["window_is_whole"] = whole
    return checkpoint


def signature_of(error_types: list[str], stack: list[Call], site: WireSite | None) -> str:
    """Equal for errors of the same type at the same place in the same stack."""
    places = [(call.frame.f_code.co_filename, call.positions) for call in stack]
    # With no frame of the user's, as in `map(int)`, only the transformation tells places apart.
    call = None
    if site and all(is_library(file) for file, _ in places):
        call = (site["transformation"], site["function_name"], site["defined_at"] or site["step"])
    return hashlib.sha256(repr((error_types, places, call)).encode()).hexdigest()[:16]


def error_signature(error: BaseException, site: WireSite | None) -> str:
    chain = causes(error)
    return signature_of([type(chain[-1]).__qualname__], whole_stack(chain), site)


class Capture:
    """Builds one checkpoint within one budget."""

    def __init__(
        self,
        config: TaskConfig,
        partition: int | None,
        blame: Blame | None,
        time_budget: TimeBudget | None = None,
    ) -> None:
        self._action, self._half = config.action, config.window // 2
        self._partition = partition
        self._blame = blame
        self._cuts: dict[str, None] = {}
        self._earlier = blame.earlier() if blame else []
        pivot = blame.arguments[0] if blame and blame.arguments else NO_PIVOT
        self.packer = Packer(config.window, pivot=pivot, time_budget=time_budget)

    def of_error(self, error: BaseException, site: WireSite | None) -> WireCheckpoint:
        chain = causes(error)
        root = chain[-1]
        checkpoint = self.of_stack(whole_stack(chain), site)
        checkpoint["signature"] = error_signature(error, site)
        checkpoint["error_type"] = type(root).__name__
        checkpoint["message"] = self.packer.text(root)
        if hint := hidden_builtin(
            root, checkpoint["message"], on_worker=self._partition is not None
        ):
            checkpoint["hint"] = hint
        linked = [("raised from it", link) for link in chain[-2::-1]]
        while root.__context__ is not None and not root.__suppress_context__ and len(linked) < 12:
            root = root.__context__
            linked.append(("was being handled", root))
        checkpoint["chain"] = [
            (relation, type(link).__name__, self.packer.text(link), self._frames(calls))
            for relation, link in linked
            if (calls := calls_of(link)) and not type(link).__module__.startswith("pyspark")
        ]
        if all(chain[-1].__cause__ is not each for each in (None, *chain)):
            self._cuts[f"It has further causes: only the outermost {len(chain)} are kept."] = None
        checkpoint["cuts"] = tuple(self._cuts)
        return checkpoint

    def of_stack(self, stack: list[Call], site: WireSite | None) -> WireCheckpoint:
        blame = self._blame
        window = [self.packer.record(self._earlier[-1])] if blame else []
        arguments = blame.arguments if blame else ()
        return WireCheckpoint(
            action=self._action,
            signature="",
            error_type="",
            message="",
            partition=self._partition,
            site=site,
            index=blame.index if blame else None,
            window_start=blame.index if blame else 0,
            window=window,
            window_is_whole=True,
            arguments=[self._argument(value, window[0]) for value in arguments],
            frames=self._frames(stack),
            chain=[],
            cuts=tuple(self._cuts),
        )

    def add_neighbours(self, checkpoint: WireCheckpoint, later: list[object]) -> None:
        earlier = self._earlier[-2::-1]
        for distance in range(max(len(earlier), len(later))):
            if distance < len(earlier):
                checkpoint["window"].insert(0, self.packer.record(earlier[distance]))
                checkpoint["window_start"] -= 1
            if distance < len(later):
                checkpoint["window"].append(self.packer.record(later[distance]))

    def complete_window(self, checkpoint: WireCheckpoint, waiting: list[object] | None) -> None:
        """Give a checkpoint its neighbours while the task goes on, so without reading ahead."""
        later: list[object] = []
        if self._blame and waiting is None:  # a UDF's later rows are at hand, or not to be had
            self._blame.later(later)
        self.add_neighbours(checkpoint, later)
        size = len(checkpoint["window"]) + self._half

        def take(record: object) -> bool:
            checkpoint["window"].append(self.packer.record(record))
            return len(checkpoint["window"]) < size

        if self._blame and waiting is not None and self._half:
            waiting.append(take)

    def _argument(self, value: object, record: Packed) -> Packed:
        # The same tuple is pickled once, so a record that is also the argument is paid for once.
        same = type(value) is str and type(self._earlier[-1]) is str and value == self._earlier[-1]
        return record if same else self.packer.record(value)

    def _frames(self, stack: list[Call]) -> list[tuple[object, ...]]:
        if len(stack) > _MOST_FRAMES:
            self._cuts[f"The middle {len(stack) - _MOST_FRAMES:,} frames are left out."] = None
            stack = stack[: _MOST_FRAMES // 2] + stack[-_MOST_FRAMES // 2 :]
        frames = [_outline(call) for call in stack]
        depths = range(len(stack))
        chosen = {*depths[:_OUTER_FRAMES_WITH_LOCALS], *depths[-_INNER_FRAMES_WITH_LOCALS:]}
        if len(chosen) < len(stack):
            self._cuts[_FRAMES_WITHOUT_LOCALS] = None
        packed: dict[int, Packed] = {}
        for depth in sorted(chosen, key=lambda depth: (frames[depth].library, -depth)):
            frame = stack[depth].frame
            if frame.f_locals is frame.f_globals:  # a module's top level
                continue
            if len(frame.f_locals) > _MOST_LOCALS:
                name = frame.f_code.co_name
                self._cuts[f"Only the first {_MOST_LOCALS} locals of {name} are kept."] = None
            for name, value in list(frame.f_locals.items())[:_MOST_LOCALS]:
                if name.isidentifier():
                    if id(value) not in packed:
                        packed[id(value)] = self.packer.local(value)
                    frames[depth].locals[name] = packed[id(value)]
        return [tuple(frame) for frame in frames]


def _outline(call: Call) -> WireFrame:
    code = call.frame.f_code
    file = code.co_filename
    return WireFrame(code.co_name, file, code.co_firstlineno, call.positions, is_library(file), {})
