"""Answers a panel's commands that fix a failed action, resume it, and put the fix in its cell."""

import ast
import re
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from spa_jupyter.debugging.resume import fixes, resuming
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.errors import BadOption, Refused, SpaError, contained
from spa_jupyter.model.failures import Place
from spa_jupyter.model.fixing import Outcome
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import Activity, FixWork, PanelEdit
from spa_jupyter.patching.definitions import Definition, definitions_from, read_replacement, spliced
from spa_jupyter.spark.session import require_running
from spa_jupyter.views import phrases
from spa_jupyter.views.widget import Arguments

_WHILE_BUSY = {
    "try_fix": "Running the old and the new code on the captured records…",
    "resume": "Resuming…",
    "skip": "Marking the record…",
    "substitute": "Marking the record…",
    "discard": "Discarding…",
}
_RESULT = "spa_result"
_MAGIC = re.compile(r"(\s*)(?:[\w, ]+=\s*)?[%!?]|(\s*).*\?\s*$")
_HIDDEN = "pass #<spa>"


class FixingCommands:
    """For one run. `changed` draws `work` again; `moved_on` follows a resume that ran."""

    def __init__(
        self, session: Session, changed: Callable[[], None], moved_on: Callable[[], None]
    ) -> None:
        self._session, self._changed, self._moved_on = session, changed, moved_on
        self.work = FixWork()
        self._turn = threading.Lock()
        """Held by the command that is running."""
        self._stopped = False
        self._opened: list[tuple[Place, str]] = []
        """An editor outlives the group that it was opened from, so it names its place by number."""
        self._histories: list[EditHistory] = []
        """For each of `work.edits`."""
        self._complaint: Activity | None = None

    def handle(self, command: str, arguments: Arguments) -> bool:
        """Carry out or start the command. False if it is not one of these."""
        if command == "look_again":
            self.look_again()
        elif command == "restore":
            fixes.restore(self._session, arguments["checkpoint"])
        elif command == "stop_resuming":
            self.stop()
        elif command not in _WHILE_BUSY:
            return False
        elif self._turn.acquire(blocking=False):
            self._stopped = False
            busy = Activity(_WHILE_BUSY[command], busy=True)
            self._show(activity=busy, resuming=command == "resume")
            job = partial(self._work, command, arguments)
            threading.Thread(target=job, name="spa-fixing", daemon=True).start()
        return True

    def reply(self, question: str, arguments: Arguments) -> dict[str, object]:
        """The answers hold source that is not masked, so they must stay out of a widget's state."""
        if question == "edited_source":
            return {"source": self._histories[arguments["edit"]].versions[-1]}
        if question == "write_back":
            return self._write_back(arguments["edit"], arguments["cells"])
        if not self._turn.acquire(blocking=False):
            raise Refused("A trial or a resume is running. Wait for it to end.", slug="busy")
        try:
            _require_spark(self._session)
            if question == "open_editor":
                return self._open(arguments["group"], arguments["depth"])
            place, opened = self._opened[arguments["place"]]
            self._edit(place, opened, arguments["source"])
            return {}
        finally:
            self._turn.release()

    def look_again(self) -> None:
        """For changes of code: a cell may have run, or a module may have been saved."""
        failed = self._session.actions.failed
        if not (failed and failed.job.is_live and self._turn.acquire(blocking=False)):
            return
        try:
            fixes.changes(self._session)
            if self._complaint and self.work.activity is self._complaint:
                self._show(activity=None)
        except SpaError as error:
            self._complaint = Activity(self._explain(error), failed=True)
            self._show(activity=self._complaint)
        finally:
            self._turn.release()

    def stop(self) -> None:
        if self.work.resuming:
            self._stopped = True
            self._session.actions.cancel()
            threading.Thread(target=self._keep_stopping, name="spa-stop", daemon=True).start()

    def _keep_stopping(self) -> None:
        """A resume that is still preparing has no job to cancel yet."""
        while self._stopped and self.work.resuming:
            if self._turn.acquire(timeout=0.2):
                self._turn.release()
            elif self._stopped:
                with contained("stop the resume"):
                    self._session.actions.cancel()

    def _open(self, group_id: str, depth: int) -> dict[str, object]:
        for group in self._session.snapshot().all_groups:
            if group.id == group_id:
                place = group.stack[depth].place
                source = fixes.source_for_edit(self._session, place)
                self._opened.append((place, source))
                return {"place": len(self._opened) - 1, "source": source}
        raise Refused(
            "That failure is no longer among those kept. Choose another.",
            slug="record-no-longer-kept",
        )

    def _edit(self, place: Place, opened: str, source: str) -> None:
        fixes.edit(self._session, place, source)
        same = (old for old in self._histories if _is_same_function(old.place, place))
        earlier = next(same, EditHistory(place, (opened,)))
        latest = replace(earlier, versions=(*earlier.versions, source))
        self._histories = [*(old for old in self._histories if old is not earlier), latest]
        self._show(activity=None, edits=self._edits())

    def _write_back(self, edit: int, cells: list[dict[str, Any]]) -> dict[str, object]:
        history = self._histories[edit]
        cell = written_back(history, [Cell(**cell) for cell in cells])
        self._histories[edit] = replace(history, written=len(history.versions) - 1)
        self._show(edits=self._edits())
        return {"id": cell.id, "source": cell.source}

    def _edits(self) -> tuple[PanelEdit, ...]:
        return tuple(
            PanelEdit(old.place, old.cell_count is not None, old.written == len(old.versions) - 1)
            for old in self._histories
        )

    def _work(self, command: str, arguments: Arguments) -> None:
        activity: Activity | None = Activity("Stopped.")
        try:
            activity = self._perform(command, arguments)
        except Exception as error:
            activity = Activity(self._explain(error), failed=True)
        finally:
            # Released first: a click may follow the drawing at once.
            self.work = replace(self.work, activity=activity, resuming=False)
            self._turn.release()
            with contained("show the run"):
                self._changed()

    def _perform(self, command: str, arguments: Arguments) -> Activity | None:
        session = self._session
        if command == "discard":
            resuming.discard(session)
            return Activity("Discarded. Run the cell again to start over.")
        _require_spark(session)
        if command == "resume":
            return self._resume(arguments["scope"], arguments["ignore"])
        if command == "try_fix":
            fixes.try_fix(session)
        else:
            replacement = [_literal(arguments["literal"])] if command == "substitute" else []
            fixes.override(session, session.checkpoint(arguments["checkpoint"]), *replacement)
        return None

    def _resume(self, scope: object, ignore: object) -> Activity | None:
        session = self._session
        before, paused = session.actions.failed, session.actions.pause is not None
        fixes.mark_seen(session)  # the panel shows them above its button
        try:
            value, outcome = resuming.resume(session, scope, ignore)
        except Exception as error:
            if self._stopped:
                return Activity(
                    "Stopped." + (" Resume to go on." if session.actions.failed else "")
                )
            if session.actions.failed in (before, None):
                raise
            self._moved_on()
            if isinstance(error, SpaError):
                raise
            return Activity("The action failed again, as shown above.", failed=True)
        self._moved_on()
        if not paused and value is not None:
            self._bind(value, outcome)
        return None

    def _bind(self, value: object, outcome: Outcome) -> None:
        """Under a name that is free, so that nothing of the user's is lost."""
        session, namespace = self._session, vars(sys.modules["__main__"])
        names = (f"{_RESULT}_{number}" if number > 1 else _RESULT for number in count(1))
        name = next(name for name in names if name not in namespace)
        namespace[name] = value
        session.actions.add_note(outcome, f"Its value is in the variable {name}.")
        sketch = Sketcher().sketch(value)
        session.decoder.masker.learn(sketch)
        preview = shareable(session.decoder.masker.preview(sketch))
        self.work = replace(self.work, result=(name, preview))

    def _explain(self, error: Exception) -> str:
        return phrases.failure_of_command(error, self._session.decoder.masker)

    def _show(self, **changes: Any) -> None:
        self.work = replace(self.work, **changes)
        self._changed()


def _require_spark(session: Session) -> None:
    require_running(session.actions.require_failed().job.context)


def _is_same_function(one: Place, other: Place) -> bool:
    if one.function == "<lambda>":
        return one == other
    # Once a resume has run an edit, its frames are in "cell 4 (edited)".
    is_edit_of = other.label.startswith(f"{one.label} (")
    return one.function == other.function and (one.file == other.file or is_edit_of)


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise BadOption(
            "The replacement must be a Python literal, such as 'text' in quotes, 42 or ('a', 1). "
            "For any other value, call run.substitute(checkpoint, record)."
        ) from None


@dataclass(frozen=True)
class Cell:
    id: str
    source: str
    count: int | None
    """Its execution count."""


@dataclass(frozen=True)
class EditHistory:
    place: Place
    versions: tuple[str, ...]
    """The function as it first was, and then the text of each edit."""
    written: int = 0
    """The version that was last written to the cell."""

    @property
    def cell_count(self) -> int | None:
        """None if the function is in a file."""
        label = re.match(r"cell (\d+)(?: \(|$)", self.place.label)
        return int(label[1]) if label else None


def written_back(history: EditHistory, cells: Sequence[Cell]) -> Cell:
    """The one cell that holds the function, with every edit made to it.

    The cell may have changed since it ran, so the function is looked for in its present text.
    """
    name = history.place.function.rpartition(".")[2]
    # The user may have undone an earlier writing.
    for version in range(history.written, -1, -1):
        holding = [(c, found) for c in cells if (found := _find(_hidden(c), history, version))]
        holding = [each for each in holding if each[0].count == history.cell_count] or holding
        if len(holding) > 1:
            raise Refused(
                f"Several cells hold the same {name}. Copy the code into the right one.",
                slug="cell-not-found",
            )
        if not holding:
            continue
        cell, written = holding[0]
        source = written.source
        for later in range(version + 1, len(history.versions)):
            if (found := _find(source, history, later - 1)) is None:
                raise _not_found(name)
            source = spliced(found, read_replacement(history.versions[later], name))
        source = source.replace(_HIDDEN, "")
        ending = "\n" if cell.source.endswith("\n") else ""
        return Cell(cell.id, source.removesuffix("\n") + ending, cell.count)
    raise _not_found(name)


def _not_found(name: str) -> Refused:
    return Refused(
        f"No cell holds {name} as it ran: the cell was changed or removed. "
        "Copy the code, and paste it in yourself.",
        slug="cell-not-found",
    )


def _find(source: str, history: EditHistory, version: int) -> Definition | None:
    """Of functions that are alike, the one nearest to the frame."""
    place = history.place
    name = place.function.rpartition(".")[2]
    wanted = ast.dump(read_replacement(history.versions[version], name).function)
    alike = [each for each in definitions_from("<cell>", source) if ast.dump(each.node) == wanted]
    column = place.span.column if place.span else 0

    def distance(node: ast.stmt | ast.Lambda) -> tuple[int, bool, int]:
        lines = max(node.lineno - place.line, place.line - (node.end_lineno or 0), 0)
        return lines, node.col_offset > column, abs(column - node.col_offset)

    return min(alike, key=lambda each: distance(each.node), default=None)


def _hidden(cell: Cell) -> str:
    """The cell as Python. Only the parser can tell a magic from a line of a string."""
    lines = cell.source.split("\n")
    while True:
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if _HIDDEN not in lines[at] and (magic := _MAGIC.match(lines[at])):
                margin = magic[1] or magic[2] or ""
                lines[at] = margin + _HIDDEN + lines[at].removeprefix(margin)
                continue
        except ValueError:
            pass
        return "\n".join(lines)
