"""`spa.load` and `spa.configure`."""

import os
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from spa_jupyter.api.loaded import Loaded, LoadedRun
from spa_jupyter.api.run import Run
from spa_jupyter.model import spa_file
from spa_jupyter.model.errors import BadOption, SpaWarning
from spa_jupyter.model.masking import also_mask
from spa_jupyter.model.privacy import SETTINGS, mark_as_saved
from spa_jupyter.sharing.loaded_code import Revived
from spa_jupyter.views import text


def load(path: str | os.PathLike[str], trust: bool = False) -> Run:
    """A saved run. The file is read as JSON, and nothing in it runs.

    With `trust`, the live values and code that were saved are restored too, for `replay`, `edit`
    and `try_fix`. That runs code from the file, so trust it only as you would a script.
    """
    if not isinstance(trust, bool):
        raise BadOption(f"trust is True or False, not {trust!r}.")
    saved = spa_file.read(path)
    mark_as_saved(saved.run)
    with spa_file.refusing_damage(path):
        text.run_text(saved.run)
    return LoadedRun(_restored(saved, path, trust, sys._getframe(1).f_globals))


def configure(mask: Iterable[str | re.Pattern[str]] = (), data: bool = True) -> None:
    """Set what Spa keeps to itself. Each call replaces both settings.

    `mask` holds names, such as "ssn" or "*_email", whose values are hidden, and regular
    expressions, whose matches are. With `data=False`, only shapes and types are saved.
    """
    if not isinstance(data, bool):
        raise BadOption(f"data is True or False, not {data!r}.")
    is_one = isinstance(mask, str | bytes) or not isinstance(mask, Iterable)
    try:
        also_mask([mask] if is_one else mask)
    except ValueError as error:
        raise BadOption(str(error)) from None
    SETTINGS.data = data


def _restored(
    saved: spa_file.SavedRun, path: object, trust: bool, readers: dict[str, Any]
) -> Loaded:
    if saved.live is None:
        return Loaded(saved, None, "The file has none: ask for one from save(path, live=True).")
    if not trust:
        return Loaded(saved, None, "If you trust the file, use spa.load(path, trust=True).")
    if saved.live.python != spa_file.THIS_PYTHON:
        theirs = ascii(saved.live.python[:20]).strip("'")
        why = (
            f"They were saved by Python {theirs}, whose compiled code does not run on this "
            f"Python {spa_file.THIS_PYTHON}. To step through it, load it with Python {theirs}."
        )
        warnings.warn(f"{path} is shown without its live values. {why}", SpaWarning, stacklevel=3)
        return Loaded(saved, None, why)
    with spa_file.refusing_damage(path):
        live = spa_file.unpacked(saved.live)
    revived = Revived(live, readers)
    for trouble in revived.troubles:
        message = f"Some of the code in {path} does not load here ({trouble})."
        warnings.warn(message, SpaWarning, stacklevel=3)
    return Loaded(saved, revived)
