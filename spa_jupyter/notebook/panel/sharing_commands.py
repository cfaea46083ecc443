"""Answers a panel's Share and "Turn it into a test". Either may run a job, so neither blocks."""

import threading
from concurrent.futures import Future
from pathlib import Path

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.views import phrases
from spa_jupyter.views.widget.panel import Arguments


def reply(session: Session, question: str, arguments: Arguments) -> Future[Arguments] | None:
    """None if it is not one of these questions."""
    if question not in _ANSWERS:
        return None
    future: Future[Arguments] = Future()

    def answer() -> None:
        try:
            future.set_result(_ANSWERS[question](session, arguments))
        except Exception as error:
            refusal = phrases.failure_of_command(error, session.decoder.masker)
            future.set_result({"refusal": phrases.clip(refusal, 2000)})

    threading.Thread(target=answer, name="spa-sharing", daemon=True).start()
    return future


def _share(session: Session, arguments: Arguments) -> Arguments:
    from spa_jupyter.api.run import run_of, saved_of
    from spa_jupyter.sharing import saving

    if not (name := arguments["name"].strip()):
        raise BadOption("Give the file a name.")
    suffix, live = ".html" if arguments["page"] else ".spa", arguments["live"]
    path = Path(name.removesuffix(suffix) + suffix).expanduser().absolute()
    if path.exists():
        raise Refused(f"{path} exists already. Choose another name.", slug="file-exists")
    saving.check_saving(path, live)
    # `Run.save` would give the cautions as warnings, in whichever cell ran last.
    cautions = saving.write(saved_of(run_of(session), live), path)
    return {"path": str(path), "cautions": cautions}


def _test(session: Session, arguments: Arguments) -> Arguments:
    from spa_jupyter.sharing.generated_tests import regression_test

    return {"source": regression_test(session, arguments["checkpoint"])}


_ANSWERS = {"share": _share, "regression_test": _test}
