"""Runs a generated test before it is offered, in a confined fork, so that no effect repeats."""

import io
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from textwrap import fill
from typing import NamedTuple

from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.isolation.confinement import can_confine
from spa_jupyter.executor.isolation.forks import answer_of_fork
from spa_jupyter.sharing.generated_tests import regression_test

_MOST_SECONDS = 10


class TriedTest(NamedTuple):
    source: str
    verdict: str


def tried_test(session: Session, checkpoint_id: str) -> TriedTest:
    """If it does not fail as the job did, a comment in the source says so too."""
    source, captured = regression_test(session, checkpoint_id), session.checkpoint(checkpoint_id)
    raised: list[str] | None = None
    # A fork would share Spark Connect's gRPC channel, which does not stand that.
    if captured.job_context.job.jvm and can_confine() and not captured.is_hit:
        with suppress(ReachedOutside, OSError), warnings.catch_warnings(action="ignore"):
            raised = answer_of_fork(partial(_errors_of, source), _MOST_SECONDS, None, False)
    if raised is None:
        return TriedTest(source, "Spa has not run this test.")
    expected = captured.wire["error_type"]
    if not raised:
        verdict = "it passed: the code is mended, or this input alone does not make it fail."
    elif expected in raised or ("pyarrow.array(" in source and raised[0].startswith("Arrow")):
        return TriedTest(source, f"Spa ran this test, and it fails with {raised[-1]}.")
    else:
        verdict = f"it fails with {raised[-1]}, where the job had {expected}."
    verdict = f"Spa ran this test, and {verdict}"
    comment = fill(verdict, 88, initial_indent="# ", subsequent_indent="# ")
    return TriedTest(f"{source.rstrip()}\n\n\n{comment}\n", verdict)


def _errors_of(source: str) -> list[str]:
    """The names of its error and that one's causes. A message could quote a secret."""
    own = vars(sys.modules["__main__"])
    space, names = {k: v for k, v in own.items() if not k.startswith("test_")}, list[str]()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            exec(compile(source, "<test>", "exec"), space)
            for name in [name for name in space if name.startswith("test_")][-1:]:
                space[name]()
    except (Exception, SystemExit) as error:
        cause: BaseException | None = error
        while cause and len(names) < 20:
            names.append(type(cause).__name__)
            cause = cause.__cause__ or cause.__context__
    return names
