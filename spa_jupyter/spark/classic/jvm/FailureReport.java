import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** What a search has found, pickled as `collect` pickles rows. `search.py` reads it. */
public class FailureReport extends Fallible {
  /** So many of a part's bad values are tried, to tell which column is at fault. */
  private static final int MOST_TRIED = 100;

  final List places = new ArrayList();
  private final List suspects, schemas = new ArrayList();
  private final Map schemaNumbers = new IdentityHashMap(), convertedRows = new IdentityHashMap(), suspectsByKind = new HashMap();
  private final Set failedMarks = new HashSet();
  private final FailureMarks marks;
  private final FailureTallies tallies;
  private final CrossedUnions unions;
  private final PythonValues python;

  FailureReport(List suspects, FailureMarks marks, FailureTallies tallies) throws Exception {
    this.suspects = suspects;
    this.marks = marks;
    this.tallies = tallies;
    unions = new CrossedUnions(marks.signatures.steps);
    python = new PythonValues(true);
  }

  byte[] pickled(int mostValues) throws Exception {
    List found = new ArrayList(), all = new ArrayList(tallies.tallies.values());
    Map counts = new HashMap();
    for (Object each : all) {
      FailureTallies.Tally tally = (FailureTallies.Tally) each;
      ColumnTests.Suspect suspect = (ColumnTests.Suspect) suspects.get(tally.suspect);
      failedMarks.add(suspect.mark);
      if (!counts.containsKey(suspect)) counts.put(suspect, new long[1]);
      ((long[]) counts.get(suspect))[0] += tally.count;
    }
    for (Object each : all) {
      FailureTallies.Tally tally = (FailureTallies.Tally) each;
      ColumnTests.Suspect suspect = (ColumnTests.Suspect) suspects.get(tally.suspect);
      Expression written = suspect.owner.error != null ? suspect.owner.written : Evaluation.written(suspect.rows, suspect.part);
      Object[] place = marks.signatures.placeOf(written);
      if (isRepeated(written, suspect, tally)) continue;
      Map entry = described(suspect, tally, written);
      long count = ((long[]) counts.get(suspect))[0];
      entry.put("failed", Long.valueOf(count));
      entry.put("always_fails", Boolean.valueOf(tallies.passed(tally) == 0 && count == tallies.failed(tally)));
      entry.put("place", place == null ? null : Integer.valueOf(places.size()));
      if (place != null) places.addAll(Arrays.asList(place));
      if (kind(written).equals("ScalarSubquery") && children(written).isEmpty()) {
        entry.put("subquery", Integer.valueOf(places.size()));
        places.add(Reflect.call(written, "plan"));
      }
      entry.put("entries", entries(suspect, tally, mostValues));
      found.add(entry);
    }
    return new net.razorvine.pickle.Pickler(true, false).dumps(new Object[] {schemas, found});
  }

  /** A DataFrame or CTE that is read twice has the same failing rows twice. */
  private boolean isRepeated(Expression written, ColumnTests.Suspect suspect, FailureTallies.Tally tally) throws Exception {
    String key = sqlOf(written) + RowTester.kindOf(tally.text);
    if (!suspectsByKind.containsKey(key)) suspectsByKind.put(key, new ArrayList());
    for (Object each : (List) suspectsByKind.get(key)) {
      ColumnTests.Suspect other = (ColumnTests.Suspect) each;
      if (other.probe != suspect.probe && other.rows != suspect.rows && giveSameRows(other.owner.step, suspect.owner.step)) return true;
    }
    ((List) suspectsByKind.get(key)).add(suspect);
    return false;
  }

  private static boolean giveSameRows(Object one, Object other) throws Exception {
    return Boolean.TRUE.equals(Reflect.call(withPlainRdds(one), "sameResult", withPlainRdds(other)));
  }

  /** Two readings of a checkpoint differ in the ids that its partitioning names. */
  private static Object withPlainRdds(Object plan) throws Exception {
    return Reflect.call(plan, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (!Catalyst.kind(node).equals("LogicalRDD")) return null;
        Object unknown = Catalyst.make("org.apache.spark.sql.catalyst.plans.physical.UnknownPartitioning", Integer.valueOf(0));
        return Catalyst.withArgument(Catalyst.withArgument(node, 2, unknown), 3, Catalyst.seqOf());
      }
    });
  }

  private Map described(ColumnTests.Suspect suspect, FailureTallies.Tally tally, Expression written) throws Exception {
    Map entry = new HashMap();
    Expression function = kind(written).equals("AggregateExpression") ? (Expression) children(written).get(0) : written;
    entry.put("sql", sqlOf(written, repeatedNames(suspect.row)));
    entry.put("function", function.prettyName());
    entry.put("transformer", transformerOf(written));
    entry.put("is_total", Boolean.valueOf(RowSearch.OVERFLOW.equals(suspect.owner.error)));
    entry.put("schema", schemaOf(suspect.row));
    StructField[] fields = new StructField[suspect.inputs.size()];
    for (int i = 0; i < fields.length; i++) fields[i] = DataTypes.createStructField(nameOf(suspect.rows, suspect.inputs.get(i)), typeOf(suspect.inputs.get(i)), true);
    entry.put("inputs", new StructType(fields).json());

    Set untracked = new HashSet();
    Object crossed = null;
    Set origins = new TreeSet(), seen = new HashSet();
    for (Object each : suspect.conditions) untracked.addAll(marks.untracked((StepColumn) each));
    for (Object each : attributesIn(suspect.part, new ArrayList())) {
      untracked.addAll(marks.untracked(suspect.rows.column(each)));
      addOrigins(suspect.rows.column(each), seen, origins);
      if (crossed == null) crossed = unions.behind(suspect.rows.column(each), new HashSet());
    }
    untracked.retainAll(failedMarks);
    boolean isKnockOn = !untracked.isEmpty() || (marks.shareBits() && tallies.passedOver.contains(Integer.valueOf(tally.suspect)));
    String doubt = suspect.owner.doubt != null ? suspect.owner.doubt : suspect.tested.doubt;
    entry.put("crossed", crossed);
    entry.put("origins", new ArrayList(origins));
    // Once a task gives an expression up, later ones see none of its rows.
    entry.put("doubt", !tallies.givenUp.isEmpty() ? "UNFINISHED" : doubt != null ? doubt : isKnockOn ? "KNOCK_ON" : null);
    return entry;
  }

  private static Set repeatedNames(List row) {
    Set seen = new HashSet(), repeated = new HashSet();
    for (Object each : row) {
      String name = ((StepColumn) each).attribute.name().toLowerCase(Locale.ROOT);
      if (!seen.add(name)) repeated.add(name);
    }
    return repeated;
  }

  /** The names of the columns whose values may show in this one. */
  private static void addOrigins(StepColumn column, Set seen, Set names) {
    if (column.attribute == null || !seen.add(column)) return;
    names.add(column.attribute.name());
    for (Object each : column.sources) addOrigins((StepColumn) each, seen, names);
  }

  private static String nameOf(StepRows rows, Object input) throws Exception {
    if (input instanceof Attribute) {
      StepColumn column = rows.column(input);
      return column.written == null ? column.attribute.name() : sqlOf(column.written);
    }
    Object struct = children(input).get(0);
    return nameOf(rows, struct) + "." + ((StructType) typeOf(struct)).fields()[Reflect.number(input, "ordinal")].name();
  }

  private Integer schemaOf(List row) {
    if (!schemaNumbers.containsKey(row)) {
      StructField[] fields = new StructField[row.size()];
      for (int i = 0; i < fields.length; i++) {
        Attribute column = ((StepColumn) row.get(i)).attribute;
        fields[i] = new StructField(column.name(), column.dataType().asNullable(), true, column.metadata());
      }
      schemaNumbers.put(row, Integer.valueOf(schemas.size()));
      schemas.add(new StructType(fields).json());
    }
    return (Integer) schemaNumbers.get(row);
  }

  /** Each has a row or null, a text, a count, and the values of the inputs at fault by their places. */
  private List entries(ColumnTests.Suspect suspect, FailureTallies.Tally tally, int mostValues) throws Exception {
    ColumnsAtFault blame = new ColumnsAtFault(suspect, (List) tallies.soundRows.get(Integer.valueOf(suspect.probe)), tally.text);
    Map counts = tally.values.length == 0 ? new HashMap() : commonest(tally.values[0], mostValues), atFault = new HashMap();
    for (Object key : counts.keySet()) if (atFault.size() < MOST_TRIED) atFault.put(key, blame.of(((GenericInternalRow) key).values()));
    Set verdicts = new HashSet(atFault.values());
    List common = verdicts.size() == 1 ? (List) verdicts.iterator().next() : ColumnsAtFault.all(suspect.inputs.size());
    int only = common.size() == 1 && tally.values.length > 1 ? ((Integer) common.get(0)).intValue() : -1;
    if (only >= 0) counts = commonest(tally.values[only + 1], mostValues);

    List entries = new ArrayList();
    long left = tally.count;
    tallies.cutRows(tally);
    for (Object each : tally.rows) {
      Object[] kept = (Object[]) each, inputs = (Object[]) kept[1];
      GenericInternalRow key = new GenericInternalRow(only < 0 ? inputs : new Object[] {inputs[only]});
      long[] count = (long[]) counts.get(key);
      Map bad = count == null || count[0] == 0 ? new HashMap() : badValues(suspect, key, only, atFault, common);
      if (!bad.isEmpty()) count[0]--;
      entries.add(new Object[] {converted((Object[]) kept[0], suspect.row), kept[2], Long.valueOf(1), bad});
      left--;
    }
    for (Object key : counts.keySet()) {
      long count = Math.min(left, ((long[]) counts.get(key))[0]);
      if (count > 0) entries.add(new Object[] {null, tally.text, Long.valueOf(count), badValues(suspect, (GenericInternalRow) key, only, atFault, common)});
      left -= count;
    }
    if (left > 0) entries.add(new Object[] {null, tally.text, Long.valueOf(left), new HashMap()});
    return entries;
  }

  private Map badValues(ColumnTests.Suspect suspect, GenericInternalRow key, int only, Map atFault, List common) throws Exception {
    Map values = new HashMap();
    for (Object each : only < 0 && atFault.containsKey(key) ? (List) atFault.get(key) : common) {
      int place = ((Integer) each).intValue();
      values.put(each, converted(key.values()[only < 0 ? place : 0], suspect.inputs.get(place)));
    }
    return values;
  }

  private static Map commonest(Map counts, int most) {
    List entries = new ArrayList(counts.entrySet());
    Collections.sort(entries, new Comparator() {
      public int compare(Object one, Object other) {
        return Long.compare(((long[]) ((Map.Entry) other).getValue())[0], ((long[]) ((Map.Entry) one).getValue())[0]);
      }
    });
    Map found = new LinkedHashMap();
    for (Object each : entries.subList(0, Math.min(most, entries.size()))) found.put(((Map.Entry) each).getKey(), ((Map.Entry) each).getValue());
    return found;
  }

  private Object converted(Object[] row, List columns) throws Exception {
    if (!convertedRows.containsKey(row)) {
      List values = new ArrayList();
      for (int i = 0; i < row.length; i++) values.add(converted(row[i], (Object) ((StepColumn) columns.get(i)).attribute));
      convertedRows.put(row, values);
    }
    return convertedRows.get(row);
  }

  private Object converted(Object value, Object column) throws Exception {
    return python.of(value, typeOf(column));
  }
}
