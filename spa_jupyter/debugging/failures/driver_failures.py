"""Failures on the driver that no task saw, such as a closure that cannot be pickled."""

from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.exception_chains import calls_of
from spa_jupyter.executor.paths import is_library
from spa_jupyter.executor.wire import TaskConfig, WireCheckpoint
from spa_jupyter.spark.classic.rdds.driver_merge_errors import is_merging
from spa_jupyter.spark.pickling_errors import unpicklable_path
from spa_jupyter.spark.schema_errors import misfit_in


def driver_failure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    """In an action, some of which runs here, such as the last calls of a reducer."""
    if wire := _unpicklable_closure(error, config):
        return wire
    merging = is_merging(error)
    if not merging and all(is_library(each.frame.f_code.co_filename) for each in calls_of(error)):
        return None
    wire = Capture(config, None, None).of_error(error, None)
    if merging:
        wire["suspects"] = ()
    return wire


def failure_in_definition(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    """PySpark pickles a shuffle's or a UDF's function, and checks local rows, before any action."""
    return _unpicklable_closure(error, config) or _row_against_schema(error, config)


def _row_against_schema(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := misfit_in(error)) is None:
        return None
    (rows, index), half = found, config.window // 2
    capture = Capture(config, None, None)
    wire = capture.of_error(error, None)
    wire["index"], wire["window_start"], wire["frames"] = index, max(0, index - half), []
    wire["window"] = list(map(capture.packer.record, rows[wire["window_start"] : index + half + 1]))
    return wire


def _unpicklable_closure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := unpicklable_path(error)) is None:
        return None
    wire = Capture(config, None, None).of_error(error, None)
    wire["error_type"] = "PicklingError"
    wire["message"] = f"{found.path} is a {found.type_name}, which cannot be sent to executors."
    wire["hint"] = found.hint
    return wire
