import java.lang.reflect.Method;
import java.util.*;
import org.apache.spark.sql.catalyst.expressions.GenericRow;
import org.apache.spark.sql.types.DataType;

/** Spark's values as `collect` pickles them. `jvm_values.py` reads them. */
public class PythonValues {
  private final Object python;
  private final Boolean hasBytes;
  private Method toJava;

  /** Unless `hasBytes`, binary is a `bytearray`, as it is on any Spark before 4.1. */
  PythonValues(boolean hasBytes) throws Exception {
    this.hasBytes = Boolean.valueOf(hasBytes);
    python = Reflect.module("org.apache.spark.sql.execution.python.EvaluatePython");
    Reflect.call(python, "registerPicklers");
    for (Method each : python.getClass().getMethods()) if (each.getName().equals("toJava")) toJava = each;
  }

  Object of(Object value, DataType type) throws Exception {
    // Later versions take the last two, of which the second is a meter.
    Object[] arguments = {value, type, hasBytes, scala.Option.apply(null)};
    return withHashableKeys(toJava.invoke(python, Arrays.copyOf(arguments, toJava.getParameterCount())), false);
  }

  /** No key of a `dict` can hold a list, so there an array is a tuple. */
  private static Object withHashableKeys(Object value, boolean isKey) {
    if (value instanceof Map) {
      Map entries = new HashMap();
      for (Object each : ((Map) value).entrySet()) {
        entries.put(withHashableKeys(((Map.Entry) each).getKey(), true), withHashableKeys(((Map.Entry) each).getValue(), false));
      }
      return entries;
    }
    if (!(value instanceof List || value instanceof GenericRow)) return value;
    Object[] items = value instanceof List ? ((List) value).toArray() : ((GenericRow) value).values();
    for (int i = 0; i < items.length; i++) items[i] = withHashableKeys(items[i], isKey);
    return value instanceof GenericRow ? value : isKey ? (Object) items : (Object) Arrays.asList(items);
  }
}
