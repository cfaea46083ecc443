"""Does to a function's result what Spark is about to, so that its refusal is tied to a record.

PySpark's own functions do the work wherever they can be reached, so the errors are Spark's.
"""

from collections.abc import Iterator, Sized
from functools import cached_property
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from ..capture.exception_chains import causes
from .eval_types import EvalType, Reading, Style


def require_length(values: int, rows: int) -> None:
    """Spa's own check. Once nulls fill the gaps, Spark's would pass values in the wrong rows."""
    if values != rows:
        raise PySparkRuntimeError(
            f"[RESULT_ROWS_MISMATCH] The function must give one value for each row, and gave "
            f"{values:,} for {rows:,}."
        )


class Conversion:
    def __init__(self, kind: EvalType, return_type: Any, reading: Reading) -> None:
        self._kind, self._type, self._reading = kind, return_type, reading

    def check(self, result: Any, rows: int | None = None) -> None:
        """Raise if Spark would. `rows` is the length that the result must have.

        For an iterator, `result` is one item. For a row UDF or a UDTF, it is a list.
        """
        if not self._reading.feeds_spark:
            return
        try:
            self._convert(result, rows)
        except Exception as error:
            if self._works:
                # Frames deep in pyarrow would pass for the place of the fault.
                for link in causes(error):
                    link.__traceback__ = None
                raise
        if rows is not None and isinstance(result, Sized):
            require_length(len(result), rows)

    def nulls(self, rows: int) -> Any:
        """A column of them or, for a struct, a table."""
        if self._kind.arrow:
            import pyarrow

            return pyarrow.nulls(rows, self._arrow_type)
        import pandas

        column = pandas.Series([None] * rows, dtype=object)
        if isinstance(self._type, StructType):
            return pandas.DataFrame(dict.fromkeys(self._type.names, column))
        return column

    def no_rows(self) -> Any:
        if not self._kind.arrow:
            return self.nulls(0)
        import pyarrow

        schema = pyarrow.schema(list(self._arrow_type))
        make = pyarrow.RecordBatch if self._kind.streams else pyarrow.Table
        return make.from_pylist([], schema=schema)

    @cached_property
    def _works(self) -> bool:
        """Not in a PySpark whose insides differ. Every record would seem to be at fault there."""
        try:
            match self._kind.style:
                case Style.COLUMNS:
                    self._convert(self.nulls(0), 0)
                case Style.TABLE | Style.GROUP | Style.COGROUP:
                    self._convert(self.no_rows(), None)
                case Style.AGGREGATE | Style.WINDOW:
                    self._convert(None, None)
                case _:
                    self._convert([], None)
        except Exception:
            return False
        return True

    @cached_property
    def _conf(self) -> Any:
        return self._reading.get("runner_conf")

    @cached_property
    def _arrow_type(self) -> Any:
        from pyspark.sql.pandas.types import to_arrow_type

        if isinstance(self._conf, dict):
            return to_arrow_type(self._type)
        large = self._conf.use_large_var_types
        return to_arrow_type(self._type, timezone="UTC", prefers_large_types=large)

    def _convert(self, result: Any, rows: int | None) -> None:
        style = self._kind.style
        if rows is not None:
            self._check_length(result, rows)
        if style is Style.ROW:
            self._from_values(result)
        elif style in (Style.ROW_UDTF, Style.BATCH_UDTF):
            self._from_udtf(result)
        elif self._kind.arrow:
            self._from_arrow(result)
        elif style in (Style.AGGREGATE, Style.WINDOW):
            import pandas

            self._from_pandas(pandas.Series([result]))
        else:
            is_group = style in (Style.GROUP, Style.COGROUP)
            if is_group or self._kind.streams or isinstance(self._type, StructType):
                self._verify_columns(result, is_group)
            self._from_pandas(result)

    def _check_length(self, result: Any, rows: int) -> None:
        if verify := self._reading.get("verify_scalar_result"):
            verify(result, rows)
        elif wrap := self._reading.get("wrap_scalar_pandas_udf"):
            wrap(lambda _: result, self._type)(range(rows))

    def _verify_columns(self, result: Any, is_group: bool) -> None:
        verify = self._reading.get("verify_pandas_result")
        if is_group:
            verify(result, self._type, self._by_name, False)
        elif self._kind.streams:
            verify(result, self._type, True, True)
        elif not hasattr(result, "columns"):
            verify(result, self._type, False, False)

    @property
    def _by_name(self) -> bool:
        of_dict = self._reading.get("assign_cols_by_name")
        return bool(of_dict(self._conf) if of_dict else self._conf.assign_cols_by_name)

    def _from_pandas(self, result: Any) -> None:
        conversion, conf = self._reading.get("PandasToArrowConversion"), self._conf
        if conversion is None:
            self._reading.get("ser")._create_batch([(result, self._arrow_type)])
            return
        conversion.convert(
            [result],
            StructType([StructField("_0", self._type)]),
            timezone=conf.timezone,
            safecheck=conf.safecheck,
            arrow_cast=True,
            prefers_large_types=conf.use_large_var_types,
            assign_cols_by_name=conf.assign_cols_by_name,
            int_to_decimal_coercion_enabled=conf.int_to_decimal_coercion_enabled,
        )

    def _from_arrow(self, result: Any) -> None:
        import pyarrow

        style, get = self._kind.style, self._reading.get
        if style is Style.TABLE and (wrap := get("wrap_arrow_batch_iter_udf")):
            list(wrap(lambda: [result], self._type)())
            return
        verify, enforce = get("verify_return_type"), get("ArrowBatchTransformer").enforce_schema
        if self._kind.streams and style is not Style.AGGREGATE:
            item = pyarrow.Array if style is Style.COLUMNS else pyarrow.RecordBatch
            list(verify(iter([result]), Iterator[item]))  # type: ignore[valid-type]
        if style in (Style.GROUP, Style.COGROUP):
            result = result if self._kind.streams else verify(result, pyarrow.Table)
            schema = pyarrow.schema(list(self._arrow_type))
            enforce(result, schema, arrow_cast=False, reorder_by_name=self._by_name)
        elif style is not Style.TABLE:
            column = result if style is Style.COLUMNS else pyarrow.array([result])
            batch = pyarrow.RecordBatch.from_arrays([column], ["_0"])
            enforce(batch, pyarrow.schema([("_0", self._arrow_type)]))

    def _from_values(self, results: list[Any]) -> None:
        if getattr(self._conf, "use_legacy_pandas_udf_conversion", True):
            import pandas

            coercions: dict[type, Any] = {StringType: str, BinaryType: bytes}
            if coerce := coercions.get(type(self._type)):
                results = [None if value is None else coerce(value) for value in results]
            self._from_pandas(pandas.Series(results, dtype=None if results else object))
            return
        import pyarrow

        if convert := self._value_converter:
            results = list(map(convert, results))
        try:
            pyarrow.array(results, type=self._arrow_type)
        except pyarrow.ArrowInvalid:
            pyarrow.array(results).cast(target_type=self._arrow_type, safe=self._conf.safecheck)

    @cached_property
    def _value_converter(self) -> Any:
        return self._reading.get("LocalDataToArrowConversion")._create_converter(
            self._type,
            none_on_identity=True,
            int_to_decimal_coercion_enabled=self._conf.int_to_decimal_coercion_enabled,
        )

    def _from_udtf(self, result: Any) -> None:
        def eval() -> Any:
            return result

        get = self._reading.get
        if wrap := get("wrap_udtf"):
            wrap(eval, get("return_type"))()
        elif wrap := get("wrap_arrow_udtf"):
            for typed in wrap(eval, get("return_type"))():
                get("ser")._create_batch([typed])
        else:
            list((get("evaluate_rows") or get("evaluate"))(eval))
