"""The one guard that keeps Spa's own faults away from the user's job."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from spa_jupyter.model.errors import InternalFault

# The test suite appends a listener here, so that no contained fault passes unseen.
fault_listeners: list[list[str]] = []


@contextmanager
def contained(doing: str) -> Iterator[None]:
    """Turn an error in the block into a warning; `doing` completes "Spa could not ..."."""
    try:
        yield
    except Exception as error:
        reason = "".join(traceback.format_exception_only(error)).strip().splitlines()[0]
        report_fault(doing, reason[:300], traceback.format_exc())


def report_fault(doing: str, reason: str, detail: str = "") -> None:
    message = f"Spa could not {doing} ({reason}). Your job's result or error is unaffected."
    for listener in fault_listeners:
        listener.append(f"{message}\n{detail}")
    # Under `-W error` the warning would be raised, in place of the user's error.
    with suppress(InternalFault):
        warnings.warn(message, InternalFault, stacklevel=3)
