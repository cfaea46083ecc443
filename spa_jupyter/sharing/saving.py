"""Writes a run as a `.spa` file, with its real values and code if asked, or as a page."""

import base64
from dataclasses import replace

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, Refused, SpaError
from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.files import replacing, writable_path
from spa_jupyter.model.options import checked_flag
from spa_jupyter.model.policy import Rules
from spa_jupyter.model.privacy import SETTINGS, shareable
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.spa_file import (
    LiveCheckpoint,
    LiveData,
    LiveReplay,
    PackedLive,
    SavedRun,
    Slot,
    TooLarge,
    file_text,
    packed,
)
from spa_jupyter.model.values import Placeholder, Value
from spa_jupyter.sharing.batch_forms import batch_form
from spa_jupyter.sharing.portable_pickles import Exporter
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views.saved import saved_page, saved_view

_FEWER_MEMBERS = (10, 1)
_NOT_FETCHED = "Its records were too large to travel. Call its fetch() before saving."


def check_saving(path: object, live: object) -> None:
    """Refuse before any work is done."""
    writable_path(path)
    checked_flag("live", live)
    if live and _is_page(path):
        raise BadOption("A page cannot hold live values. Save a .spa file, or leave out live.")
    SETTINGS.require_policy()
    if live and SETTINGS.policy != Rules():
        raise Refused(
            "Live values cannot be masked, so the policy in SPA_POLICY keeps them from files. "
            "Leave out live.",
            slug="data-is-off",
        )
    if live and not SETTINGS.data:
        raise Refused(
            "Live values are data, and Spa is set to save none. "
            "Leave out live, or call spa.configure(data=True).",
            slug="data-is-off",
        )


def write(saved: SavedRun, path: object) -> list[str]:
    """Returns what the user must be warned of."""
    saved = replace(saved, run=shareable(saved.run))
    text, cautions = (saved_page(saved_view(saved.run)), []) if _is_page(path) else _fitted(saved)
    with replacing(path, private=saved.live is not None) as file:
        file.write(text)
    if saved.live:
        cautions.append(
            f"{path} holds live values and source code, and those are not masked: secrets in "
            "them can be read. Share it only with people who may see the data."
        )
    return cautions


def _is_page(path: object) -> bool:
    return writable_path(path).suffix.lower() in (".html", ".htm")


def _fitted(saved: SavedRun) -> tuple[str, list[str]]:
    for most in (None, *_FEWER_MEMBERS):
        run = _with_members(saved.run, most)
        try:
            text = file_text(replace(saved, run=run), saved_view(run))
        except TooLarge as error:
            excess = error
            continue
        caution = f"To fit in a file, each group keeps no more than {most} of its checkpoints."
        return text, [caution] if most else []
    advice = "Save it without live values." if saved.live else "Run it with a smaller window."
    raise TooLarge(f"{excess} {advice}")


def _with_members(run: RunData, most: int | None) -> RunData:
    def cut(groups: tuple[GroupData, ...]) -> tuple[GroupData, ...]:
        return tuple(replace(group, members=group.members[:most]) for group in groups)

    ignored = replace(run.ignored, groups=cut(run.ignored.groups))
    return replace(run, groups=cut(run.groups), hits=cut(run.hits), ignored=ignored)


def live_values(session: Session) -> PackedLive:
    """The real values and code. It runs a job for a group whose first checkpoint lacks records."""
    with session.lock:
        kinds = session.failures, session.ignored.groups, session.hits.groups
        groups = [list(group.members) for kind in kinds for group in kind.ranked()]
        kept = session.ignored.kept
    gathering = _Gathering(session)
    checkpoints = {
        member.id: gathering.checkpoint(member, may_fetch=member is members[0])
        for members in reversed(groups)  # a failure outranks the same record, ignored
        for member in members
    }
    ignored = tuple(gathering.slot(each.live()) for each in kept)
    pickles = tuple(base64.b64encode(pickled).decode() for pickled in gathering.pickles)
    return packed(LiveData(pickles, gathering.exporter.sources, checkpoints, ignored))


class _Gathering:
    def __init__(self, session: Session) -> None:
        self.exporter = Exporter()
        self.pickles: dict[bytes, int] = {}
        self._session = session
        self._values: dict[tuple[bytes | None, str | None], Slot] = {}
        self._stages: dict[object, tuple[int, int | None]] = {}

    def checkpoint(self, captured: Captured, may_fetch: bool) -> LiveCheckpoint:
        def slot(value: Value) -> Slot:
            if (key := (value.pickled, value.missing)) not in self._values:
                self._values[key] = self.slot(captured.live(value))
            return self._values[key]

        fetches = captured.lacks_records and not may_fetch
        replay = _NOT_FETCHED if fetches else self._replay(captured)
        return LiveCheckpoint(
            window=tuple(map(slot, captured.window)),
            arguments=tuple(map(slot, captured.arguments)),
            frames=tuple(
                {name: slot(value) for name, value in frame.locals.items()}
                for frame in captured.frames
            ),
            replay=replay,
            row=slot(captured.row) if captured.row else None,
        )

    def slot(self, value: object) -> Slot:
        if isinstance(value, Placeholder):
            return value.reason
        try:
            return self._keep(value)
        except Exception:
            return "cannot be pickled"

    def _keep(self, value: object) -> int:
        return self.pickles.setdefault(self.exporter.dumps(value), len(self.pickles))

    def _replay(self, captured: Captured) -> LiveReplay | str:
        try:
            source = replays.replayable(self._session, captured)
            site = captured.wire["site"]
            stage = (
                captured.job_context.job,
                site and (site["function"], site["first_step"], site.get("form")),
            )
            if stage not in self._stages:
                self._stages[stage] = self._stage(source, captured)
            arguments = source.load_arguments
            return LiveReplay(
                stage=self._stages[stage][0],
                form=self._stages[stage][1],
                records=self._keep(source.load_records()),
                window_start=source.window_start,
                index=source.index,
                failing_step=source.failing_step,
                partition=source.partition,
                action=source.action,
                expected=source.expected,
                keywords=source.keywords,
                arguments=self._keep(arguments()) if arguments else None,
            )
        except Exception as error:  # the user's `__reduce__` may raise anything
            said = str(error).partition("\n")[0][:300]
            return said if isinstance(error, SpaError) else f"{type(error).__name__}: {said}"

    def _stage(self, source: Replayable, captured: Captured) -> tuple[int, int | None]:
        """The code as the job ran it, in built-in types: a file must not name Spa's classes."""
        with source.running(False):
            steps = source.load_steps(False)
            batch = batch_form(captured, steps[0])
            steps = [batch.step] if batch else steps
            stage = self._keep([{**vars(step), "shape": step.shape.name} for step in steps])
        return stage, self._keep((batch.form, batch.keywords)) if batch else None
