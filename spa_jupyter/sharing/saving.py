"""Writes a run as a `.spa` file or a page."""

from dataclasses import replace

from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.files import replacing, writable_path
from spa_jupyter.model.privacy import SETTINGS, shareable
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.spa_file import SavedRun, TooLarge, file_text
from spa_jupyter.views.saved.packing import saved_page, saved_view

_FEWER_MEMBERS = (10, 1)


def check_saving(path: object, live: object) -> None:
    """Refuse before any work is done."""
    writable_path(path)
    if not isinstance(live, bool):
        raise BadOption(f"live is True or False, not {live!r}.")
    if live and _is_page(path):
        raise BadOption("A page cannot hold live values. Save a .spa file, or leave out live.")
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
