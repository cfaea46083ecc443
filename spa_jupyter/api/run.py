"""What a debug block or cell leaves behind."""

from spa_jupyter.api.checkpoint import Checkpoint, FailureGroup, checkpoints_of
from spa_jupyter.api.ignored import Ignored
from spa_jupyter.debugging import inquiries
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.options import Mode
from spa_jupyter.views import static, text


class Run:
    """All that the actions of one block or cell found. It stays usable after they end."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def failures(self) -> list[FailureGroup]:
        """Largest first. In ignore-and-debug mode, the ignored records are among them."""
        session = self._session
        with session.lock:
            groups = session.failures.ranked()
            if session.options.mode is Mode.IGNORE_AND_DEBUG:
                failed = session.failures.by_signature
                ignored = session.ledger.groups.ranked()
                groups += [each for each in ignored if each.outline.wire["signature"] not in failed]
            groups.sort(key=lambda group: -group.count)
        return [FailureGroup(session, group) for group in groups]

    @property
    def ignored(self) -> Ignored:
        return Ignored(self._session)

    @property
    def hits(self) -> list[Checkpoint]:
        """The checkpoints that breakpoints and watchpoints have left so far."""
        session = self._session
        with session.lock:
            groups = session.hits.groups.by_signature.values()
            return [hit for group in groups for hit in checkpoints_of(session, group)]

    @property
    def findings(self) -> list[Finding]:
        """Trouble that failed no action, such as an error that a retry cured."""
        with self._session.lock:
            return [*self._session.findings, *self._session.hits.findings]

    def find_all(self, side_effects: bool = False) -> list[FailureGroup]:
        """Scan the whole input of the latest failed action, and return exact `failures`.

        Nothing is written. A `foreach` function runs again only if `side_effects` is true.
        """
        inquiries.find_all(self._session, side_effects)
        return self.failures

    def __repr__(self) -> str:
        return text.run_text(self._session.snapshot())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.static_bundle(self._session.snapshot())


def run_of(session: Session) -> Run:
    """The same object each time."""
    run: Run = session.handle or Run(session)
    session.handle = run
    return run
