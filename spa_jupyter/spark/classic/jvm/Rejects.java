import java.util.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.types.UTF8String;

/** The rows that one part of a step dropped in one action, for `row_drops.py`. */
public class Rejects extends Fallible {
  private static final int MOST_EVALUATED = 10000;

  private final DropStep step;
  private final DropStep.Part part;
  private final DropLog.Tallies tallies;
  private final int number;
  private final List attributes = new ArrayList();
  /** The places of those that the part reads. */
  private final List read = new ArrayList();
  private final Object settings;
  /** The class and message, by the values that the part reads. */
  private final Map errors = new LinkedHashMap();
  /** Where the latest read has stopped. */
  private int latestPartition = -1, position, nextChunk;
  private final ArrayDeque waiting = new ArrayDeque();

  Rejects(DropStep step, int number, DropLog.Tallies tallies) throws Exception {
    this.step = step;
    this.number = number;
    this.tallies = tallies;
    part = (DropStep.Part) step.parts.get(number);
    for (Object column : step.columns) attributes.add(Reflect.call(column, "toAttribute"));
    Set used = ids(list(part.expression, "references"));
    for (int i = 0; i < attributes.size(); i++) if (used.contains(id(attributes.get(i)))) read.add(Integer.valueOf(i));
    settings = Reflect.call(Reflect.call(Reflect.call(step.rules.session, "sessionState"), "conf"), "clone");
  }

  private DataType typeAt(int place) throws Exception {
    return (DataType) Reflect.call(attributes.get(place), "dataType");
  }

  private StructType schemaOfRow() throws Exception {
    StructType schema = new StructType();
    for (Object place : part.places) {
      int at = ((Integer) place).intValue();
      schema = schema.add((String) Reflect.call(attributes.get(at), "name"), typeAt(at));
    }
    return schema;
  }

  public String schema() throws Exception {
    return schemaOfRow().json();
  }

  /** Only one chunk is in memory at a time. */
  private List some(int partition, int start, int most) throws Exception {
    if (partition != latestPartition || start < position) {
      latestPartition = partition;
      position = nextChunk = 0;
      waiting.clear();
    }
    List found = new ArrayList();
    while (found.size() < most) {
      if (!waiting.isEmpty()) {
        Object reject = waiting.poll();
        if (position++ >= start) found.add(reject);
        continue;
      }
      List chunk = tallies.rejects(partition, nextChunk);
      if (chunk == null) break;
      nextChunk++;
      for (Object reject : chunk) if (((InternalRow) reject).getInt(0) == number) waiting.add(reject);
    }
    return found;
  }

  private Object valueAt(InternalRow row, Object place) throws Exception {
    int at = ((Integer) place).intValue();
    return row.isNullAt(at) ? null : row.get(at, typeAt(at));
  }

  private Object[] columnsOf(InternalRow row) throws Exception {
    Object[] values = new Object[part.places.size()];
    for (int i = 0; i < values.length; i++) values[i] = valueAt(row, part.places.get(i));
    return values;
  }

  /** A pickle of some of them. Each has its index, class and message, and the columns as PySpark's own rows do. */
  public synchronized byte[] pickled(int partition, int start, int most) throws Exception {
    PythonValues python = new PythonValues(false);
    StructField[] fields = schemaOfRow().fields();
    List rows = new ArrayList();
    for (Object each : some(partition, start, most)) {
      InternalRow row = ((InternalRow) each).getStruct(2, attributes.size());
      Object[] values = columnsOf(row);
      for (int i = 0; i < values.length; i++) values[i] = python.of(values[i], fields[i].dataType());
      String[] error = errorOf(row);
      rows.add(new Object[] {Long.valueOf(((InternalRow) each).getLong(1) - 1), error[0], error[1], values});
    }
    return new net.razorvine.pickle.Pickler(false).dumps(rows);
  }

  /** A DataFrame of those that were kept, with the class and message of each. */
  public synchronized Object kept(List partitions) throws Exception {
    List rows = new ArrayList(), output = new ArrayList();
    StructField[] fields = schemaOfRow().add("class", DataTypes.StringType).add("message", DataTypes.StringType).fields();
    for (int i = 0; i < fields.length; i++) {
      output.add(Reflect.call(alias(literal(null, fields[i].dataType()), fields[i].name(), null), "toAttribute"));
    }
    for (Object partition : partitions) {
      for (Object each : some(((Integer) partition).intValue(), 0, Integer.MAX_VALUE)) {
        InternalRow row = ((InternalRow) each).getStruct(2, attributes.size());
        Object[] values = Arrays.copyOf(columnsOf(row), fields.length);
        String[] error = errorOf(row);
        for (int i = 0; i < 2; i++) values[values.length - 2 + i] = UTF8String.fromString(error[i]);
        rows.add(new GenericInternalRow(values));
      }
    }
    return datasetFor(step.rules.session, plan("LocalRelation", seq(output), seq(rows)));
  }

  public Object query() throws Exception {
    return datasetFor(step.rules.session, step.rejectsOf(number));
  }

  /** A task cannot see what its `try` caught, so the part is evaluated here. Past a limit, the first error stands for the rest. */
  private String[] errorOf(final InternalRow row) throws Exception {
    if (part.isLine) return new String[] {"MALFORMED_RECORD_IN_PARSING", "This " + part.text.substring(5).toUpperCase(Locale.ROOT) + " record does not fit the schema."};
    List key = new ArrayList();
    for (Object place : read) key.add(valueAt(row, place));
    if (!errors.containsKey(key) && (errors.isEmpty() || (errors.size() < MOST_EVALUATED && !FailingParts.callsUsersCode(part.expression)))) {
      Object evaluating = new scala.runtime.AbstractFunction0() {
        public Object apply() {
          return evaluated(row);
        }
      };
      errors.put(key, Reflect.call(Reflect.module("org.apache.spark.sql.internal.SQLConf"), "withExistingConf", settings, evaluating));
    }
    return (String[]) (errors.containsKey(key) ? errors.get(key) : errors.values().iterator().next());
  }

  String[] evaluated(InternalRow row) {
    Throwable error = null;
    try {
      Object input = Reflect.call(Reflect.module(EXPRESSIONS + "package"), "AttributeSeq", seq(attributes));
      // Bound anew each time, as a map's builder keeps the keys of a row that failed.
      Object bound = Reflect.call(Reflect.module(EXPRESSIONS + "BindReferences"), "bindReference", plain(part.expression), input, Boolean.FALSE);
      if (Reflect.test(bound, "deterministic")) Reflect.call(bound, "eval", row);
    } catch (Exception raised) {
      error = raised;
    }
    String text = error == null ? "" : String.valueOf(error.getMessage());
    if (error == null || text.startsWith("[INTERNAL_ERROR]")) return new String[] {"SparkException", "This row fails in " + part.text + "."};
    java.util.regex.Matcher named = java.util.regex.Pattern.compile("(?s)\\[([A-Z][A-Z0-9_.]+)\\] *(.*)").matcher(text);
    boolean hasClass = named.matches();
    String message = (hasClass ? named.group(2) : text).split(" SQLSTATE: |\\n== ")[0].trim();
    if (error.getCause() != null && !message.contains(String.valueOf(error.getCause().getMessage()))) message += " " + error.getCause().getMessage();
    return new String[] {hasClass ? named.group(1) : error.getClass().getSimpleName(), message};
  }
}
