"""Groups and members that are sent before the user asks for them.

A kernel answers no click while a cell runs, and that is when hits arrive.
"""

import json
from itertools import zip_longest

from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.views.view_model import Json, group_view, member_view

_MOST_GROUPS = 20
_MOST_BYTES = 500_000


class Reserve:
    def __init__(self) -> None:
        self._groups: tuple[GroupData, ...] = ()
        self._members: dict[str, Json] = {}
        self._bytes = 0

    def changes(self, run: RunData) -> Json:
        groups = (*run.groups, *run.hits, *run.ignored.groups)[:_MOST_GROUPS]
        groups = groups if run.status is Status.RUNNING else ()
        if groups == self._groups:
            return {}
        self._groups = groups
        if not groups:
            self._members, self._bytes = {}, 0
        # Every group's first member, then every group's second, so that each can be opened.
        for rank, members in enumerate(zip_longest(*(group.members for group in groups))):
            for group, member in zip(groups, members, strict=True):
                room = rank == 0 or self._bytes < _MOST_BYTES
                if member and room and member.id not in self._members:
                    view = self._members[member.id] = member_view(group, member)
                    self._bytes += len(json.dumps(view))
        return {
            "spare_groups": [group_view(group) for group in groups],
            "spare_members": list(self._members.values()),
        }
