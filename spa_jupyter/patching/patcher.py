"""Finds what the user changed since a job failed, and applies it to that job's functions."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from types import FrameType, FunctionType, ModuleType
from typing import Any

from spa_jupyter.executor.live_code.journal import MISSING, Journal
from spa_jupyter.executor.live_code.reloading import applied_source
from spa_jupyter.model.failures import Place
from spa_jupyter.model.fixing import Change
from spa_jupyter.model.masking import Masker
from spa_jupyter.patching import applying, modules
from spa_jupyter.patching.applying import Findings, Refresher
from spa_jupyter.patching.codes import FunctionState, fingerprint
from spa_jupyter.patching.definitions import (
    PIPELINE,
    Definition,
    cannot_edit,
    definitions_from,
    read_replacement,
    source_of,
    spliced,
    written_as,
    written_at,
)
from spa_jupyter.patching.diffs import change_of, text_of
from spa_jupyter.patching.edits import Edit, compile_edit, edited, real_code
from spa_jupyter.patching.modules import ModuleChange, ModuleChanges
from spa_jupyter.patching.revision import Revision, scopes_of, users_frames
from spa_jupyter.patching.signatures import identity_of, retyped, signatures_in
from spa_jupyter.patching.values import copy_of, inventory_of
from spa_jupyter.patching.variables import (
    assigned_beside_code,
    is_left_behind,
    names_read_at,
    variables_among,
)
from spa_jupyter.spark.classic.dataset_history import Site
from spa_jupyter.spark.compat.modules import by_reference


@dataclass
class _Changes:
    revision: Revision
    findings: Findings
    commands: dict[str, object]
    """Those that differ, with the current code."""
    journals: list[Journal]
    modules: dict[str, set[str]] = field(default_factory=dict)
    """Those that each command uses."""


@dataclass(frozen=True)
class Reach:
    """How far the changes go in a job."""

    functions: frozenset[str]
    """The ids of those that have changed, or use something that has."""
    modules: frozenset[str]
    classes: frozenset[str]
    variables: tuple[str, ...]
    """Those that hold data, and have a new value."""
    set_beside_code: frozenset[str]
    """Of those, the ones that a cell assigned while it also changed a function of the job."""
    redefined_around: tuple[str, ...]
    """Changed functions that made the job's own. What else they would now do cannot be applied."""
    changed_in_place: tuple[str, ...]
    """Large values that differ from the job's copies, and are not applied."""


class Patcher:
    """Make it on the failed action's own stack: it takes the baseline from the user's frames."""

    def __init__(
        self,
        load_commands: Callable[[], Mapping[str, object]],
        masker: Masker,
        spaces: Iterable[dict[str, Any]] = (),
        earlier: "Patcher | None" = None,
        frames: Iterable[FrameType] = (),
    ) -> None:
        """`spaces` are more namespaces to watch. `earlier` is that of the attempt before.

        `frames` are the user's, if the failure is on another thread than the action's call.
        """
        self._load_commands, self._masker = load_commands, masker
        frames = [*frames, *(earlier._frames if earlier else ())]
        self._frames: list[FrameType] = list(dict.fromkeys([*users_frames(), *frames]))
        self._lock = threading.RLock()
        self._active: list[applying.Switch] = []
        self._committed: list[Edit] = []
        self._take_baseline(list(spaces))

    def changes(self) -> list[Change]:
        """What a resume would apply. No module is run."""
        with self._paused():
            findings = self._findings()
            changed = self._modules.among(findings.modules)
        masker = self._masker
        listed = [change_of(c.name, c.before or "", c.after, masker) for c in changed]
        for name, (old, new) in findings.changes.items():
            before, after = text_of(name, old, masker), text_of(name, new, masker)
            listed.append(change_of(name, before, after, masker))
        return listed

    def notes(self) -> list[str]:
        with self._paused():
            findings = self._findings()
            rebound = self.rebound_datasets()
        redefined = [f"{', '.join(rebound)}: defined again since the failure. {PIPELINE}"]
        notes = [*(redefined if rebound else ()), *findings.notes, *findings.refusals]
        return [self._masker.text(note) for note in dict.fromkeys(notes)]

    def rebound_datasets(self) -> dict[str, tuple[object, object]]:
        """The variables that held a dataset and now hold something else, with both values."""
        return {
            name: (old, scope.now[name])
            for scope in self._scopes
            for name, old in scope.was.items()
            if is_dataset(old) and scope.now.get(name, old) is not old
        }

    def reach(self) -> Reach:
        """No module is run."""
        with self._paused(), self._surveyed([]) as survey:
            findings, changes = survey.findings, self._modules
            functions, used = set(survey.commands), set[str]()
            named = [*findings.modules, *changes.reloaded()]
            changed = {each.name for each in changes.among(named)}
            for id, names in survey.modules.items() if changed else ():
                if reached := changes.reached_from(names):
                    functions.add(id)
                    used.update(each.name for each in reached)
            if changed - used:  # records or a broadcast may bring it to any function
                functions.update(survey.modules)
            edited = {name for edit in self._edits for name in edit.bindings}
            given_data = variables_among(findings.changes, self._scopes)
            variables = tuple(name for name in given_data if name not in edited)
        return Reach(
            frozenset(functions),
            frozenset(changed),
            frozenset(findings.classes),
            variables,
            frozenset(assigned_beside_code(findings.changes, variables)),
            tuple(findings.redefined_around),
            tuple(findings.changed_in_place),
        )

    def affects(self, value: object) -> bool:
        """Whether a function that is not among the job's commands has changed, or what it uses."""
        with self._paused(), self._revised([]) as (revision, _):
            refresher = Refresher(revision, Findings(), detach=True)
            copy = refresher.refresh(copy_of(value))
            if refresher.differs or self._modules.reached_from(refresher.modules):
                return True
            # A live function reads today's globals, so its copy differs in none.
            functions = inventory_of(copy, into_classes=True).functions
            return any(any(revision.changed_globals(each)) for each in functions)

    def changed_argument(self, sites: Iterable[Site], finished: Iterable[Site]) -> str | None:
        """A changed variable whose old value these calls have built into the job.

        The functions given to the `finished` calls will not run again.
        """
        for scope, name, _ in names_read_at(finished, self._scopes):
            function = getattr(scope.was[name], "func", scope.was[name])
            if type(function) is FunctionType and self.affects(function):
                return name
        read = list(names_read_at([*sites, *finished], self._scopes))
        with self._paused(), self._surveyed([]) as survey:
            left = (e[1] for e in read if is_left_behind(survey.revision, survey.findings, *e))
            return next(left, None)

    def accumulators(self) -> dict[str, set[int]]:
        """The ids of those that each command holds."""
        return {
            id: {each.aid for each in inventory_of(command, into_classes=True).accumulators}
            for id, command in self._load_commands().items()
        }

    def source_for_edit(self, place: Place) -> str:
        with self._paused():
            return self._locate(place)[0].text

    def edit(self, place: Place, source: str) -> None:
        """Replace the function of that frame. If this raises, nothing has changed."""
        with self._paused():
            written, module = self._locate(place)
            given = read_replacement(source, written.code.co_name)
            if module:
                text = spliced(written, given)
                self._module_journal({**self.modules(), module: text})
                self._modules.edit(module, text)
                return
            with self._revised([]) as (revision, _):
                home = revision.home_of(real_code(written))
                if home is None:
                    raise cannot_edit(
                        f"The namespace of {place.function} is gone. Run its cell again."
                    )
                edit = compile_edit(written, given, home.space)
            known = self._findings().refusals
            self._edits.append(edit)
            self._bound_over.append({name: home.space.get(name, MISSING) for name in edit.bindings})
            try:
                if refusals := [each for each in self._findings().refusals if each not in known]:
                    raise cannot_edit(refusals[0])
            except BaseException:
                del self._edits[-1], self._bound_over[-1]
                raise

    def modules(self) -> dict[str, str]:
        """The current source of the changed modules that the job uses."""
        with self._paused():
            return {change.name: change.after for change in self._changed_modules()}

    def patched(self) -> dict[str, object]:
        """The commands that differ, ready to be pickled."""
        with self._paused(), self._surveyed(self._changed_modules()) as survey:
            survey.findings.check()
            self._sent = survey.findings
            return {
                id: copy_of(command, clone_classes=True) for id, command in survey.commands.items()
            }

    def current(self, value: object) -> Any:
        """A freshly unpickled value with the current code. Run it inside `running(True)`."""
        with self._paused(), self._revised(self._changed_modules()) as (revision, _):
            findings = Findings()
            refreshed = Refresher(revision, findings, detach=True).refresh(value)
            findings.check()
            return refreshed

    def running(self, current: bool) -> AbstractContextManager[object]:
        """Inside it, the driver's modules and classes have the current code, or the baseline's."""
        with self._paused():
            journal = Journal()
            if not current:
                for scope in self._scopes:
                    scope.restore(journal)
                journal.flip()
                return applying.Switch([journal], self._active, self._lock)
            with self._surveyed(self._changed_modules()) as survey:
                applying.hot_swap(survey.revision, survey.findings, journal)
                journal.flip()
            return applying.Switch([*survey.journals, journal], self._active, self._lock)

    def commit(self, goes_on: bool = True) -> None:
        """Bring the driver's own objects up to date, and make this the new baseline.

        Only if the code that failed `goes_on` is an edited `def` or lambda changed within the
        code that defines it. Otherwise, running that code again defines what its source says.
        """
        with self._paused():
            changed = self._changed_modules()
            with self._surveyed(changed) as survey:
                survey.findings.check()
            for journal in survey.journals:
                journal.flip()
                journal.forget()  # an open stepper shares the modules' journal
            # The commands may be the patched ones by now, which no longer hold the old code.
            for findings in (self._sent, survey.findings):
                applying.hot_swap(survey.revision, findings, Journal())
            if goes_on:
                for frame in self._frames:
                    applying.rewrite_running(frame.f_code, survey.revision)
            else:
                applying.spare_definers(survey.revision, self._sent.codes | survey.findings.codes)
            for change in changed:
                modules.mark_current(change.name, modules.read(modules.file_of(change.name)))
            self._committed += self._edits
            self._take_baseline([scope.space for scope in self._scopes])

    def _take_baseline(self, spaces: list[dict[str, object]]) -> None:
        self._scopes = scopes_of(self._frames, spaces)
        self._modules = ModuleChanges()
        self._sent = Findings()
        self._edits: list[Edit] = []
        self._bound_over: list[dict[str, object]] = []
        self._ran: tuple[dict[str, str], Journal] = {}, Journal()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Replays load their steps inside `running`, whose writes must not be taken for changes."""
        with self._lock, ExitStack() as stack:
            for switch in self._active[::-1]:
                switch.__exit__()
                stack.callback(switch.__enter__)
            yield

    def _module_journal(self, sources: dict[str, str]) -> Journal:
        """Undone. It is kept, so that a module's statements run once for each version."""
        pending = {name: text for name, text in sources.items() if applied_source(name) != text}
        if pending != self._ran[0]:
            journal = modules.run(pending) if pending else Journal()
            journal.flip()
            self._ran = pending, journal
        return self._ran[1]

    @contextmanager
    def _revised(self, changed: list[ModuleChange]) -> Iterator[tuple[Revision, list[Journal]]]:
        """With these modules and the edits in effect on the driver."""
        sources = {change.name: change.after for change in changed}
        journals = [self._module_journal(sources) if sources else Journal(), Journal()]
        journals[0].flip()
        try:
            for edit, name, value in self._bindings():
                journals[1].set(edit.space, name, value)
            revision = Revision(self._scopes, self._edits)
            for change in changed:
                for old, new in self._modules.code_pairs(change):
                    revision.add_code(old, new)
            applying.edit_methods(revision, journals[1])
            yield revision, journals
        finally:
            for journal in reversed(journals):
                journal.flip()

    def _bindings(self) -> list[tuple[Edit, str, object]]:
        """The edits' globals, but for those that a cell has set since."""
        return [
            (edit, name, value)
            for edit, before in zip(self._edits, self._bound_over, strict=True)
            for name, value in edit.bindings.items()
            if edit.space.get(name, MISSING) is before[name]
        ]

    @contextmanager
    def _surveyed(self, changed: list[ModuleChange]) -> Iterator[_Changes]:
        try:
            commands = self._load_commands()
        except (AttributeError, ImportError) as error:
            raise cannot_edit(
                f"The job uses something that is gone: {error}. {PIPELINE}"
            ) from error
        named = inventory_of(commands).references if changed else []
        with self._revised(changed) as (revision, journals):
            survey = _Changes(revision, Findings(), {}, journals)
            survey.findings.refusals += [
                f"The job uses {each.__qualname__}, which its module no longer has. {PIPELINE}"
                for each in named
                if _is_gone(each)
            ]
            survey.findings.refusals += map(retyped, self._retyped(commands))
            for id, command in commands.items():
                refresher = Refresher(revision, survey.findings, detach=False)
                refreshed = refresher.refresh(command)
                survey.modules[id] = refresher.modules
                if refresher.differs:
                    survey.commands[id] = refreshed
            yield survey

    def _retyped(self, commands: Mapping[str, object]) -> list[str]:
        """The job's UDFs that now have another return type, or are of another kind."""
        used = {
            identity_of(each[0] if isinstance(each, tuple) else each) for each in commands.values()
        }
        names = []
        for scope in self._scopes:
            if known := {name: old for name, old in scope.udfs.items() if old.function in used}:
                now = signatures_in(scope.now)
                names += [name for name, old in known.items() if now.get(name, old)[1:] != old[1:]]
        return names

    def _findings(self) -> Findings:
        with self._surveyed([]) as survey:
            return survey.findings

    def _changed_modules(self) -> list[ModuleChange]:
        return self._modules.among(self._findings().modules)

    def _locate(self, place: Place) -> tuple[Definition, str | None]:
        """The latest version of a frame's function, and its module if workers import that."""
        if place.library:
            raise cannot_edit(f"{place.function} is a library's. Edit the function that calls it.")
        module, source = self._modules.at_baseline(place.file) or (None, source_of(place.file))
        written = written_at(place, source)
        if module and by_reference(sys.modules[module]):
            return _counterpart(written, self._modules.source(module) or source), module
        state = FunctionState(real_code(written), None, None)
        with self._revised([]) as (revision, _):
            state = revision.redefined(edited(state, _as_code(self._committed)))
        code = edited(state, _as_code(self._edits)).code
        if code.co_filename == place.file and fingerprint(code) == fingerprint(real_code(written)):
            return written, None
        return written_as(code) or written, None


def _as_code(edits: list[Edit]) -> list[Edit]:
    return [replace(edit, rebinds=False) for edit in edits]


def _counterpart(written: Definition, source: str) -> Definition:
    """The same function in another version of its module."""
    code = written.code
    versions = (definitions_from(code.co_filename, text) for text in (written.source, source))
    before, after = (
        [d for d in each if d.code.co_qualname == code.co_qualname] for each in versions
    )
    if len(before) != len(after):
        raise cannot_edit(f"{code.co_qualname} is no longer where it was. Edit its file instead.")
    lines = [(each.node.lineno, each.node.col_offset) for each in before]
    return after[lines.index((written.node.lineno, written.node.col_offset))]


def is_dataset(value: object) -> bool:
    kinds = type(value).__mro__
    return any(k.__name__ in ("RDD", "DataFrame") and k.__module__[:8] == "pyspark." for k in kinds)


def _is_gone(reference: Any) -> bool:
    if isinstance(reference, ModuleType) or reference.__module__ not in sys.modules:
        return False
    is_reloaded = applied_source(reference.__module__) is not None
    name = reference.__qualname__.partition(".")[0]
    return is_reloaded and name not in vars(sys.modules[reference.__module__])
