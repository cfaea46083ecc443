"""`spa run`. The script's output and exit code are its own; the report goes to standard error."""

import argparse
import builtins
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from traceback import extract_tb, format_list
from types import ModuleType
from typing import Any

from spa_jupyter.api.run import run_of, saved_of
from spa_jupyter.api.sharing import configure
from spa_jupyter.cli.flags import Flags, add_flags, read_flags
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.scans.rejects import RejectFile
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.paths import is_spa, is_users_file
from spa_jupyter.model.errors import BadOption, SpaError, contained
from spa_jupyter.model.files import checked_path
from spa_jupyter.model.options import FailureMode
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.spa_file import PackedLive
from spa_jupyter.sharing import saving
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.session import before_spark_stops
from spa_jupyter.views.terminal import print_report

_INTERRUPTED = 130
_SHELL = "pyspark-shell"


def add_to(commands: Any) -> None:
    run = commands.add_parser(
        "run",
        help="run a script with its Spark actions armed",
        usage="spa run [OPTIONS] job.py [ARG...]",
        allow_abbrev=False,
    )
    add_flags(run, words_in_condition=1)
    run.add_argument("--master", metavar="URL", help="for a script that names none")
    run.add_argument("--save", metavar="FILE", help="write a .spa file, or an .html page")
    run.add_argument("--rejects", metavar="PATH", help="write every ignored record, as JSON Lines")
    run.add_argument("--live", action="store_true", help="save real values and code, unmasked")
    run.add_argument(
        "--mask", action="append", default=[], metavar="RULE", help="a name or pattern to mask"
    )
    run.add_argument("--no-data", action="store_true", help="keep shapes and types only")
    run.add_argument("script", nargs=argparse.REMAINDER, metavar="job.py [ARG...]")
    run.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    flags = read_flags(options)
    argv = options.script[options.script[:1] == ["--"] :]
    if not argv or not os.path.isfile(argv[0]):
        raise BadOption(f"There is no script {argv[0]}." if argv else "Name a script to run.")
    configure(options.mask, data=not options.no_data)
    if options.save is not None:
        saving.check_saving(options.save, options.live)
    elif options.live:
        raise BadOption("--live says what --save writes. Add --save FILE.spa.")
    # The script may change directory.
    target = options.save and os.path.abspath(os.path.expanduser(options.save))
    _set_up_spark(options.master)
    file = os.path.abspath(argv[0])
    source, main = Path(file).read_bytes(), ModuleType("__main__")
    vars(main).update(__file__=file, __builtins__=builtins, __cached__=None)
    run_options = flags.run_options(vars(main), Flags(), FailureMode())
    if options.rejects is not None:
        _check_apart(options.rejects, file, target)
        DEBUGGER.reject_sink = rejects = RejectFile(options.rejects)
    session = DEBUGGER.new_session(replace(run_options, is_reported=True))
    aftermath = _Aftermath(session, flags.find_all, options.live)
    opened = OpenRun(session, DisplayOptions(), file)
    with before_spark_stops(aftermath.use_spark), unlogged():
        error = _execute(argv, file, source, main)
    if isinstance(error, Exception):
        with contained("capture the failure"):
            DEBUGGER.capture_before_close(error)
    # The report has the error, unless the script has a hook of its own for it.
    is_left_to_report = (
        bool(error and session.explained(error)) and sys.excepthook is sys.__excepthook__
    )
    code = _exit_code(error, is_left_to_report)
    opened.close(error if code else None)
    aftermath.use_spark()
    if not aftermath.report(target) and is_left_to_report:
        _exit_code(error, False)
    if options.rejects is not None:
        print(f"\nWrote {counted(rejects.written, 'reject')} to {rejects.path}", file=sys.stderr)
    return code


def _check_apart(rejects: str, *others: str | None) -> None:
    if any(each and checked_path(rejects).resolve() == Path(each).resolve() for each in others):
        raise BadOption("--rejects needs a file of its own, other than the script and --save's.")


def _set_up_spark(master: str | None) -> None:
    if master:
        given = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", _SHELL))
        words = [*(word for word in given if word != _SHELL), "--master", master, _SHELL]
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(words)
    if "PYSPARK_PYTHON" not in os.environ:
        # Local workers start `python3`, which must be this one even if its environment is inactive.
        folders = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
        os.environ["PATH"] = os.pathsep.join(folders)


def _execute(argv: list[str], file: str, source: bytes, main: ModuleType) -> BaseException | None:
    """As `python job.py` would. Unlike with runpy, the script stays `__main__` for good."""
    sys.argv, sys.modules["__main__"] = argv, main
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(Path(file).resolve().parent)]
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        return error
    return None


def _exit_code(error: BaseException | None, is_left_to_report: bool) -> int:
    """It also prints what Python would."""
    if error is None:
        return 0
    if is_left_to_report:
        own = [f for f in extract_tb(error.__traceback__) if is_users_file(f.filename)]
        lines = ["Traceback (most recent call last):\n", *format_list(own)]
        print(*lines, f"{type(error).__name__}: see the report below.", sep="", file=sys.stderr)
        return 1
    if not isinstance(error, SystemExit):
        frames = error.__traceback__
        while frames and is_spa(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    if error.code is None or isinstance(error.code, int):
        return int(error.code or 0)
    print(error.code, file=sys.stderr)
    return 1


class _Aftermath:
    """What follows the script. Nothing that goes wrong in it changes the exit code."""

    def __init__(self, session: Session, find_all: bool, live: bool) -> None:
        self._session, self._find_all, self._wants_live = session, find_all, live
        self._live: PackedLive | None = None
        self._actions_seen = 0

    def use_spark(self) -> None:
        """Most scripts stop Spark themselves, so this runs just before, or else at the end."""
        session = self._session
        session.actions.wait_for_searches()
        if session.actions.count == self._actions_seen or session.actions.running:
            return
        if self._find_all:
            with _told("find all failures"):
                run_of(session).find_all()
        if self._wants_live:
            with _told("take the live values"):
                self._live = saving.live_values(session)
        self._actions_seen = session.actions.count

    def report(self, target: str | None) -> bool:
        """Whether the report was printed."""
        run, is_printed = run_of(self._session), False
        with _told("report on the run"):
            sys.stdout.flush()
            print(file=sys.stderr)
            print_report(self._session.snapshot(), sys.stderr)
            is_printed = True
        if target:
            with _told("save the run"):
                saving.check_saving(target, bool(self._live))  # the script may have configured Spa
                cautions = saving.write(replace(saved_of(run, False), live=self._live), target)
                print(f"\nSaved {target}", *cautions, sep="\n", file=sys.stderr)
        return is_printed


@contextmanager
def _told(doing: str) -> Iterator[None]:
    with contained(doing):
        try:
            yield
        except SpaError as error:
            print(f"spa: could not {doing}. {error}", file=sys.stderr)
