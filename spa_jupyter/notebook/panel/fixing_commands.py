"""Answers a panel's commands that fix a failed action, resume it, and put the fix in its cell."""

import ast
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from spa_jupyter.debugging.actions.fix import MendedExpression
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.resume import expressions, fixes, resuming
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.errors import BadOption, Refused, SpaError, contained
from spa_jupyter.model.failures import Place
from spa_jupyter.model.fixing import Outcome
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import Activity, FixWork, PanelEdit
from spa_jupyter.model.source import label_of
from spa_jupyter.notebook.panel.expression_writing import Written, code_for, written_at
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
        self,
        session: Session,
        changed: Callable[[], None],
        moved_on: Callable[[], None],
        take_prints: Callable[[], None] = lambda: None,
    ) -> None:
        self._take_prints = take_prints
        self._session, self._changed, self._moved_on = session, changed, moved_on
        self.work = FixWork()
        self._turn = threading.Lock()
        """Held by the command that is running."""
        self._stopped = False
        self._opened: list[tuple[Place, str]] = []
        """An editor outlives the group that it was opened from, so it names its place by number."""
        self._opened_groups: dict[int, Group] = {}
        """By negative numbers, the groups whose expressions were opened."""
        self._histories: list[EditHistory | ExpressionHistory] = []
        """For each of `work.edits`."""
        self._mended: dict[str, MendedExpression] = {}
        self._complaint: Activity | None = None
        self._most_applied = 0
        """A discard forgets the changes of the resumes that failed again."""
        self._failed = session.actions.failed
        """The failure that `work` speaks of."""

    def keep_up(self) -> bool:
        """Drop what was said of a failure that is past. Code can resume or discard it too."""
        failed = self._session.actions.failed
        if failed is self._failed or self._turn.locked():
            return False
        was_failed, self._failed = self._failed is not None, failed
        self.work = replace(self.work, activity=None, edits=self._edits())
        return was_failed

    def unkept_edits(
        self, cells_run: Sequence[str], rerun: int | None
    ) -> Iterator[tuple[str, str]]:
        """What becomes of each, and its masked code, now that cell `rerun` is run again."""
        ran = ["".join(source.split()) for source in cells_run]
        for history in self._histories:
            code, place = history.versions[-1], history.place
            if any("".join(code.split()) in source for source in ran):
                continue
            is_own = _cell_count(place) == rerun
            if history.shown.written and is_own:
                continue
            edit, home = f"Spa: your edit of {place.function}", place.label.partition(" (")[0]
            if history.shown.written:
                said = f"{edit} is in {home}, which has not run since. Run that cell too."
            elif self._is_in_kernel(history) and not is_own:
                said = f"{edit} lives in this kernel only. To keep it, paste this into {home}:"
            else:
                said = f"{edit} was never written to {home}, and is gone. To keep it, paste this:"
            yield said, self._session.decoder.masker.source(code)

    def _is_in_kernel(self, history: "EditHistory | ExpressionHistory") -> bool:
        """Whether a resume has put it in the place of a function that has a name."""
        if not isinstance(history, EditHistory) or history.place.function == "<lambda>":
            return False
        return self._applied > history.applied_before

    @property
    def _applied(self) -> int:
        actions = self._session.actions
        so_far = len(actions.failed.fix.applied) if actions.failed else 0
        self._most_applied = max(
            self._most_applied, so_far + sum(len(each.changes) for each in actions.outcomes)
        )
        return self._most_applied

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
            if question == "use_replacement":
                group = self._group(arguments["group"])
                tried = group.offenders.replacement if group.offenders else None
                self._edit_expression(group, tried or "")
                return {}
            if opened_group := self._opened_groups.get(arguments["place"]):
                self._edit_expression(opened_group, arguments["source"])
                return {}
            place, opened = self._opened[arguments["place"]]
            self._edit(place, opened, arguments["source"])
            return {}
        finally:
            self._turn.release()

    def look_again(self) -> None:
        """For changes of code: a cell may have run, or a module may have been saved."""
        failed = self._session.actions.failed
        if not self._turn.acquire(blocking=False):
            return
        try:
            if self._note_expressions():
                self._show(edits=self._edits())
            if not (failed and failed.job.is_live):
                return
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
            if group.id == group_id and group.expression:
                return self._open_expression(self._group(group_id))
            if group.id == group_id:
                place = group.stack[depth].place
                source = fixes.source_for_edit(self._session, place)
                self._opened.append((place, source))
                return {"place": len(self._opened) - 1, "source": source}
        raise _no_longer_kept()

    def _group(self, id: str) -> Group:
        session = self._session
        with session.lock:
            for group in (*session.failures.ranked(), *session.ignored.groups.ranked()):
                if group.summary().id == id:
                    return group
        raise _no_longer_kept()

    def _open_expression(self, group: Group) -> dict[str, object]:
        source = expressions.source_for_edit(self._session, group)
        self._opened_groups[number := -1 - len(self._opened_groups)] = group
        return {"place": number, "source": source}

    def _edit_expression(self, group: Group, sql: str) -> None:
        fixes.edit_expression(self._session, group, sql)
        self._note_expressions()
        self._show(activity=None, edits=self._edits())

    def _note_expressions(self) -> bool:
        """Takes in the edits of the panel and of `run.edit`, and says whether any was new."""
        known, self._mended = self._mended, self._session.overrides.mended
        new = {group: each for group, each in self._mended.items() if each is not known.get(group)}
        for group, mended in new.items():
            earlier = (old for old in self._histories if isinstance(old, ExpressionHistory))
            if old := next((each for each in earlier if each.group == group), None):
                self._histories.remove(old)
            if mended.sql:  # a Column is in the user's code already
                self._histories.append(ExpressionHistory.of(group, mended, mended.sql, old))
        return bool(new)

    def _edit(self, place: Place, opened: str, source: str) -> None:
        fixes.edit(self._session, place, source)
        functions = (old for old in self._histories if isinstance(old, EditHistory))
        same = (old for old in functions if _is_edit_of(old, place, opened))
        earlier = next(same, EditHistory(place, (opened,)))
        versions = (*earlier.versions, source)
        latest = replace(earlier, versions=versions, applied_before=self._applied)
        self._histories = [*(old for old in self._histories if old is not earlier), latest]
        self._show(activity=None, edits=self._edits())

    def _write_back(self, edit: int, cells: list[dict[str, Any]]) -> dict[str, object]:
        history = self._histories[edit]
        if isinstance(history, ExpressionHistory):
            cell, self._histories[edit] = history.written_back([Cell(**cell) for cell in cells])
        else:
            cell = written_back(history, [Cell(**cell) for cell in cells])
            self._histories[edit] = replace(history, written=len(history.versions) - 1)
        self._show(edits=self._edits())
        return {"id": cell.id, "source": cell.source}

    def _edits(self) -> tuple[PanelEdit, ...]:
        is_over = self._session.actions.failed is None
        return tuple(
            replace(old.shown, in_kernel=not is_over or self._is_in_kernel(old))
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
            self._failed = self._session.actions.failed
            self.work = replace(self.work, activity=activity, resuming=False, edits=self._edits())
            self._turn.release()
            with contained("show the run"):
                self._changed()

    def _perform(self, command: str, arguments: Arguments) -> Activity | None:
        session = self._session
        if command == "discard":
            resuming.discard(session)
            self._moved_on()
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
        self._take_prints()  # `show` prints its result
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


def _no_longer_kept() -> Refused:
    return Refused(
        "That failure is no longer among those kept. Choose another.", slug="record-no-longer-kept"
    )


def _is_edit_of(history: "EditHistory", other: Place, opened: str) -> bool:
    """Whether the function that was opened as this text is the one with that history."""
    one = history.place
    # Once a resume has run an edit, its frames are in "cell 4 (edited)".
    is_edit_of = other.label.startswith(f"{one.label} (")
    if one.function == "<lambda>":
        # It has no name, and its frames differ from one record, or one edit, to the next.
        is_there = is_edit_of or (one.file, one.line) == (other.file, other.line)
        latest, now = (read_replacement(e, "").function for e in (history.versions[-1], opened))
        return one == other or (is_there and ast.dump(latest) == ast.dump(now))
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
    applied_before: int = 0
    """How many changes the run's resumes had applied when the latest edit was made."""

    @property
    def cell_count(self) -> int | None:
        return _cell_count(self.place)

    @property
    def shown(self) -> PanelEdit:
        is_written = self.written == len(self.versions) - 1
        return PanelEdit(self.place, self.cell_count is not None, is_written)


@dataclass(frozen=True)
class ExpressionHistory:
    group: str
    place: Place
    versions: tuple[str]
    """The code of the latest edit."""
    in_cell: Written | None
    """The text that stands for the expression now, if that is certain."""

    @classmethod
    def of(
        cls, group: str, mended: MendedExpression, sql: str, earlier: "ExpressionHistory | None"
    ) -> "ExpressionHistory":
        site, name = mended.site, mended.change.name
        written = written_at(site, sql, mended.is_old) if site and mended.is_old else None
        is_named = written and written.after.lstrip().startswith(".alias(")
        code = code_for(site, sql, None if is_named else mended.column)
        place = Place(name, "", "your code", 0)
        if site:
            place = Place(name, site.file, label_of(site.file), site.line)
        return cls(group, place, (code,), (written and earlier and earlier.in_cell) or written)

    @property
    def shown(self) -> PanelEdit:
        written = self.in_cell if _cell_count(self.place) is not None else None
        return PanelEdit(self.place, bool(written), bool(written and written.text in self.versions))

    def written_back(self, cells: Sequence[Cell]) -> tuple[Cell, "ExpressionHistory"]:
        (code,), old = self.versions, self.in_cell
        found = [(c, new) for c in cells if old and (new := old.replaced_in(c.source, code))]
        found = [each for each in found if each[0].count == _cell_count(self.place)]
        if old is None or len(found) != 1:
            raise _not_found(self.place.function)
        cell, source = found[0]
        return replace(cell, source=source), replace(self, in_cell=replace(old, text=code))


def _cell_count(place: Place) -> int | None:
    """None if the code is in a file."""
    label = re.match(r"cell (\d+)(?: \(|$)", place.label)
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
