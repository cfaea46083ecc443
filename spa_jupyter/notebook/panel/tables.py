"""Answers a grid's questions for pages of rows."""

import threading

from spa_jupyter.debugging.scans.column_types import name_types
from spa_jupyter.debugging.scans.group_rows import group_named, group_rows, open_record, window_rows
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.tables import PageRequest, RowQuery
from spa_jupyter.spark.held_rows import HeldRows
from spa_jupyter.views.content.tables import page_json
from spa_jupyter.views.widget import Arguments

_MOST_ROWS = 1000


def page_request(arguments: Arguments) -> PageRequest:
    by, start, count = arguments["sortedBy"], arguments["start"], arguments["count"]
    places = [start, count] if by in ("label", "place", "message", "record") else [start, count, by]
    if any(type(each) is not int or each < 0 for each in places):
        raise BadOption("There is no such page.")
    query = RowQuery(by, bool(arguments["descending"]), str(arguments["search"]))
    return PageRequest(query, start, min(count, _MOST_ROWS), bool(arguments["whole"]))


class RunTables:
    """A table is named "group ID", "window CHECKPOINT", "inputs CHECKPOINT SOURCE" or "flow NAME".

    The latest group's rows are kept.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: tuple[object, HeldRows] | None = None

    def page(self, session: Session, arguments: Arguments) -> Arguments:
        request, (kind, _, name) = page_request(arguments), arguments["table"].partition(" ")
        with self._lock:
            if kind == "flow" and session.flow_browser:
                page = session.flow_browser.page(arguments["table"], request)
                session.changed()  # the saved copy gets the first rows
                return page_json(page, request.whole)
            if kind == "window":
                rows = window_rows(session.checkpoint(name))
            elif kind == "inputs":
                checkpoint, source = name.split()
                rows = session.saved_replays.input_rows[checkpoint][int(source)]
            else:
                rows = self._of_group(session, name)
            return page_json(rows.page(request), request.whole)

    def open(self, session: Session, arguments: Arguments) -> Arguments:
        with self._lock:
            row = self._of_group(session, arguments["group"]).row(arguments["index"])
            return {"id": open_record(session, group_named(session, arguments["group"]), row)}

    def name_types(self, session: Session, arguments: Arguments) -> Arguments:
        with self._lock:
            named = None
            # Find all may put in a new group meanwhile. If it looks the same, no grid asks again.
            while (group := group_named(session, arguments["group"])) is not named:
                name_types(session, group)
                named = group
        return {}

    def _of_group(self, session: Session, name: str) -> HeldRows:
        data = next((each for each in session.snapshot().all_groups if each.id == name), None)
        if self._kept is None or self._kept[0] is not data:
            self._kept = data, group_rows(session, name)
        return self._kept[1]
