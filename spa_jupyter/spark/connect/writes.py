"""Where a write goes on Spark Connect, whose client can ask only through queries."""

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from spa_jupyter.spark.connect.client import Message
from spa_jupyter.spark.connect.plan.requests import Request
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.writes import FILE_FORMATS, Destination, Mode, Write, format_of, why_unsafe


class ConnectDestination(Destination):
    def __init__(self, session: SparkSession, request: Request) -> None:
        super().__init__()
        self._session, self._command = session, request.plan.command
        self._write = Write(sql=request.sql) if request.sql else _write_of(self._command)

    @property
    def write(self) -> Write | None:
        return self._write

    def jdbc_columns(self, session: SparkSession) -> list[StructField]:
        options = self._command.write_operation.options
        return session.read.format("jdbc").options(**options).load().schema.fields

    def _why_unsafe(self) -> str | None:
        write = self._write
        if write is None:
            return "this command is not known to commit all or nothing"
        # In these modes no task runs if the folder exists, so it was the failed write that made it.
        is_new = write.mode in (Mode.CREATE, Mode.IGNORE) and not write.table
        if is_new and write.path and format_of(write, self) in FILE_FORMATS:
            self._created = write.path
            return None
        return why_unsafe(write, self)

    def _foreign_file(self, folder: str) -> str | None:
        reader = self._session.read.format("binaryFile").option("recursiveFileLookup", True)
        try:
            with unlogged():
                return next(iter(reader.load(folder).inputFiles()), None)
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise

    def _clear(self, folder: str) -> None:
        """A client cannot delete the empty folder, so the resumed write adds to it."""
        operation = self._command.write_operation
        operation.mode = operation.SAVE_MODE_APPEND

    def setting(self, name: str) -> str | None:
        # Unlike `conf.get`, this looks in the server's Hadoop settings too.
        value: str = self._session.sql(f"SET `{name}`").collect()[0][1]
        return None if value == "<undefined>" else value

    def describe(self, table: str) -> list[tuple[str, str]] | None:
        if not self._session.catalog.tableExists(table):
            return None
        rows = self._session.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
        return [(row[0], row[1]) for row in rows]


def _write_of(command: Message) -> Write | None:
    kind = command.WhichOneof("command_type")
    if kind not in ("write_operation", "write_operation_v2"):
        return None
    given = getattr(command, kind)
    options = {name.lower(): value for name, value in given.options.items()}
    if kind == "write_operation_v2":
        creating = given.MODE_CREATE, given.MODE_REPLACE, given.MODE_CREATE_OR_REPLACE
        mode = Mode.CREATE if given.mode in creating else Mode.APPEND
        return Write(mode, given.provider, given.table_name, options.get("path"), options)
    mode, table = Mode.named(given.SaveMode.Name(given.mode)), given.table
    inserts = table.save_method == table.TABLE_SAVE_METHOD_INSERT_INTO
    if inserts and mode is not Mode.OVERWRITE:
        mode = Mode.APPEND
    path = given.path or options.get("path")
    return Write(mode, given.source, table.table_name or None, path, options, by_position=inserts)
