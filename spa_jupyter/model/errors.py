"""Spa's errors and warnings, and the one guard that keeps its faults away from the user's job."""

import traceback
import warnings
from contextlib import suppress

from spa_jupyter.model.masking import Masker

# The test suite appends a listener here, so that no contained fault passes unseen.
fault_listeners: list[list[str]] = []


class _Masked(Exception):
    """No message of Spa's holds a secret that can be told by its name or shape."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(Masker().text(a) if isinstance(a, str) else a for a in args))


class SpaError(_Masked):
    """Base of every error that Spa raises."""

    slug: str
    """The anchor of its entry in docs/errors.md. A class that has none is given one each time."""

    def __init__(self, message: str, *, slug: str | None = None) -> None:
        super().__init__(message)
        if slug:
            self.slug = slug

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through Spa's frames, which helps nobody.
        return f"\x1b[31m{type(self).__name__}\x1b[0m: {self}".splitlines()


class BadOption(SpaError, ValueError):
    """An option or argument has a value that Spa cannot use."""

    slug = "bad-option"


class NoSpark(SpaError):
    """There is no running Spark session to work with."""

    slug = "no-spark"


class Refused(SpaError):
    """The request would repeat side effects or lose data, or does not apply here."""


class NotLive(SpaError):
    """A saved run was asked for what needs Spark, or for live values that it does not hold."""

    slug = "not-live"


class IgnoreLimitExceeded(SpaError):
    """More records failed than the threshold allows. The action's output was not committed."""

    slug = "ignore-limit-exceeded"


class SpaWarning(_Masked, UserWarning):
    """Something that the user should know, and that stops nothing."""


class InternalFault(SpaWarning):
    """Spa itself went wrong. The job's result or error is unaffected."""


def no_record(message: str) -> Refused:
    return Refused(message, slug="no-record")


def effects_would_repeat(message: str) -> Refused:
    return Refused(message, slug="side-effects-would-repeat")


def not_on_a_stream(function: str) -> Refused:
    message = f"spa.{function} does not work on a stream. Call it inside foreachBatch."
    return Refused(message, slug="stream-not-supported")


class contained:
    """Turn an error in the block into a warning; `doing` completes "Spa could not ..."."""

    # A generator costs four times as much, and an action enters a dozen.
    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool | None:
        if not isinstance(error, Exception):
            return None
        reason = "".join(traceback.format_exception_only(error)).strip().splitlines()[0]
        report_fault(self._doing, reason[:300], "".join(traceback.format_exception(error)))
        return True


def report_fault(doing: str, reason: str, detail: str = "") -> None:
    message = f"Spa could not {doing} ({reason}). Your job's result or error is unaffected."
    for listener in fault_listeners:
        listener.append(f"{message}\n{detail}")
    # Under `-W error` the warning would be raised, in place of the user's error.
    with suppress(InternalFault):
        warnings.warn(message, InternalFault, stacklevel=3)
