"""A report as the JSON that the extension draws, with no kernel. `saved/format.ts` reads it."""

from spa_jupyter.views.content.parts import Json
from spa_jupyter.views.saved import as_text

MIME_TYPE = "application/vnd.spa.report+json"
VERSION = 1


def report_bundle(report: Json, html: str, text: str, marker: str = "") -> dict[str, object]:
    """With a `marker`, it is the copy after a live report, which hides it."""
    view = as_text({"format": "spa-report", "version": VERSION, "report": report})
    drawn = {"copy": bool(marker), "marker": marker, "view": view}
    return {"text/html": html, "text/plain": text, MIME_TYPE: drawn}
