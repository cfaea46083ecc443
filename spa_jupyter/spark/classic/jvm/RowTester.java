import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.Nondeterministic;
import org.apache.spark.sql.catalyst.expressions.aggregate.ImperativeAggregate;
import org.apache.spark.sql.catalyst.util.ArrayBasedMapBuilder;
import org.apache.spark.unsafe.types.UTF8String;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Evaluates expressions on each row of a task, and tallies their failures where Spark would stop.
 *
 * Executors compile it as they do Spark's generated code, so it uses no other class of Spa's. What it
 * is given, by `TestProgram`, and what it reports, to `FailureTallies`, are arrays of Spark's and Java's types.
 */
public class RowTester extends scala.runtime.AbstractFunction1 {
  static final int MOST_VALUES = 10000;
  /** An exception takes as long as a thousand rows, so a task gives an expression up after so many. */
  private static final int MOST_ERRORS = 100000, MOST_ERRORS_WITH_NO_SUCCESS = 10000;
  private static final int MOST_REMEMBERED = 1000, SOUND_ROWS = 5;
  private static final long MOST_BYTES = 16L << 20;

  /** A part of an expression that can fail, or holds one that can. */
  static class Part {
    Integer number;
    Expression expression;
    Part[] parts;
    /** It evaluates only some of its parts, so another's error is not its own. */
    boolean chooses;
    Expression[] inputs;
    int[] row;
    int mark;
    /** The marks of the failures that would leave it with a null that the query never has. Sorted. */
    int[] after;
    String error;

    Part(Object[] spec) {
      number = (Integer) spec[0];
      expression = (Expression) spec[1];
      Object[] specs = (Object[]) spec[2];
      parts = new Part[specs.length];
      for (int i = 0; i < parts.length; i++) parts[i] = new Part((Object[]) specs[i]);
      chooses = ((Boolean) spec[3]).booleanValue();
      inputs = (Expression[]) spec[4];
      row = (int[]) spec[5];
      mark = ((Integer) spec[6]).intValue();
      after = (int[]) spec[7];
      error = (String) spec[8];
    }
  }

  static class Test {
    int index;
    /** Negative for a condition. */
    int slot;
    Expression expression;
    int[] reads;
    int[] after;
    /** Null if its failures do not count. */
    Part part;
    /** The failures that it has had, by the values that it read. */
    Map remembered;
    int errors;
    boolean isGivenUp;
  }

  static class Failure {
    Part part;
    String text;
    Object[] inputs;
    Object[] tally;
  }

  private final CollectionAccumulator reports;
  private final Object probe;
  private final Object[] slots;
  private final InternalRow row;
  private final Test[] tests;
  private final int[] outputs;
  private final Object[] shownColumns;
  private final int keptRows;

  private int partition = -1;
  private long[] passed, failed;
  private Map tallies;
  private List soundRows;
  private Set givenUp, passedOver;
  private long bytes;

  private long carriedMarks, marks;
  private final List rowMarks = new ArrayList(), toKeep = new ArrayList();

  public RowTester(Object[] program) {
    ((AtomicReference) program[0]).set(this);
    reports = (CollectionAccumulator) program[1];
    probe = program[2];
    slots = new Object[((Integer) program[3]).intValue()];
    row = new GenericInternalRow(slots);
    Object[] specs = (Object[]) program[4];
    tests = new Test[specs.length];
    for (int i = 0; i < tests.length; i++) {
      Object[] spec = (Object[]) specs[i];
      Test test = tests[i] = new Test();
      test.index = i;
      test.slot = ((Integer) spec[0]).intValue();
      test.expression = (Expression) spec[1];
      test.reads = (int[]) spec[2];
      test.after = (int[]) spec[3];
      test.part = spec[4] == null ? null : new Part((Object[]) spec[4]);
    }
    outputs = (int[]) program[5];
    shownColumns = (Object[]) program[6];
    keptRows = ((Integer) program[7]).intValue();
  }

  /** Takes the partition's index, the row's marks and its columns. Gives its marks and new columns, or null to drop it. */
  public Object apply(Object input) {
    Object[] given = ((GenericInternalRow) input).values();
    if (((Integer) given[0]).intValue() != partition) start(((Integer) given[0]).intValue());
    System.arraycopy(given, 0, slots, 0, given.length);
    marks = carriedMarks = ((Long) given[1]).longValue();
    int next = 0;
    boolean isKept = true;
    while (isKept && next < tests.length) isKept = run(tests[next++]);
    if (!toKeep.isEmpty()) keepRow(next);
    if (!rowMarks.isEmpty()) rowMarks.clear();
    if (reports != null && marks == 0 && soundRows.size() < SOUND_ROWS && isKept && hasRoom(slots)) soundRows.add(copyOf(slots));
    if (!isKept) return null;
    Object[] result = new Object[outputs.length + 1];
    result[0] = Long.valueOf(marks);
    for (int i = 0; i < outputs.length; i++) result[i + 1] = slots[outputs[i]];
    return new GenericInternalRow(result);
  }

  private void start(int index) {
    partition = index;
    passed = new long[tests.length];
    failed = new long[tests.length];
    tallies = new LinkedHashMap();
    soundRows = new ArrayList();
    givenUp = new HashSet();
    passedOver = new HashSet();
    for (Test test : tests) {
      test.remembered = null;
      test.errors = 0;
      test.isGivenUp = false;
      initialize(test.expression, index);
    }
    if (reports == null) return;
    final CollectionAccumulator channel = reports;
    final Object[] report = {probe, Integer.valueOf(index), passed, failed, tallies, soundRows, givenUp, passedOver};
    // Only at the end, since a heartbeat may serialize the accumulator at any time.
    TaskCompletionListener listener = new TaskCompletionListener() {
      public void onTaskCompletion(TaskContext task) {
        channel.add((Object) report);
      }
    };
    TaskContext.get().addTaskCompletionListener(listener);
  }

  static void initialize(Expression expression, int partition) {
    if (expression.deterministic()) return;
    if (expression instanceof Nondeterministic) ((Nondeterministic) expression).initialize(partition);
    for (scala.collection.Iterator parts = partsOf(expression); parts.hasNext(); ) initialize((Expression) parts.next(), partition);
  }

  /** False if the row is filtered out. One whose condition fails goes on, so that later steps are tested on it. */
  private boolean run(Test test) {
    List failures = test.remembered == null ? null : (List) test.remembered.get(keyOf(test, false));
    Object value = null;
    if (failures == null && !test.isGivenUp) {
      try {
        value = valueOf(test.expression, row);
        if (test.part != null && test.part.error != null && Boolean.TRUE.equals(value)) failures = failuresOf(test, test.part.error);
        else if (value != null || !readsNull(test)) passed[test.index]++;
      } catch (Exception error) {
        emptyMapBuilders(test.expression);
        failures = failuresOf(test, textOf(error));
      }
    }
    if (failures != null) {
      failed[test.index]++;
      for (int i = 0; i < failures.size(); i++) count(test, (Failure) failures.get(i));
    } else if (test.isGivenUp && test.part != null) {
      return false;
    }
    if (test.slot >= 0) slots[test.slot] = value;
    return test.slot >= 0 || failures != null || Boolean.TRUE.equals(value) || (marks != 0 && isMarked(test.after));
  }

  private static Object valueOf(Expression expression, InternalRow row) {
    if (!(expression instanceof ImperativeAggregate)) return expression.eval(row);
    ImperativeAggregate function = (ImperativeAggregate) expression;
    InternalRow buffer = new GenericInternalRow(((scala.collection.Iterable) function.aggBufferAttributes()).size());
    function.initialize(buffer);
    function.update(buffer, row);
    return null;
  }

  private boolean readsNull(Test test) {
    for (int slot : test.reads) if (slots[slot] == null) return true;
    return false;
  }

  private Object keyOf(Test test, boolean copies) {
    if (test.reads.length == 1) return copies ? InternalRow.copyValue(slots[test.reads[0]]) : slots[test.reads[0]];
    Object[] values = new Object[test.reads.length];
    for (int i = 0; i < values.length; i++) values[i] = slots[test.reads[i]];
    return Arrays.asList(copies ? copyOf(values) : values);
  }

  private List failuresOf(Test test, String text) {
    List failures = new ArrayList();
    if (test.part != null) blame(test.part, text, failures);
    if (test.expression.deterministic()) {
      if (test.remembered == null) test.remembered = new HashMap();
      Object key = test.remembered.size() < MOST_REMEMBERED ? keyOf(test, true) : test;
      if (key != test && hasRoom(new Object[] {key, text})) test.remembered.put(key, failures);
    }
    if (reports != null) test.isGivenUp = ++test.errors >= (passed[test.index] == 0 ? MOST_ERRORS_WITH_NO_SUCCESS : MOST_ERRORS);
    if (test.isGivenUp && test.part != null) givenUp.add(Integer.valueOf(test.index));
    return failures;
  }

  /** Finds the innermost parts that fail, within one that has failed with this text. */
  private void blame(Part part, String text, List failures) {
    int before = failures.size();
    for (Part inner : part.parts) {
      String own = errorOf(inner.expression, row);
      if (own == null || (part.chooses && !own.equals(text))) continue;
      blame(inner, own, failures);
      if (part.chooses) break;
    }
    if (failures.size() > before) return;
    Failure failure = new Failure();
    failure.part = part;
    failure.text = text;
    failure.inputs = new Object[part.inputs.length];
    for (int i = 0; i < part.inputs.length; i++) failure.inputs[i] = InternalRow.copyValue(valueOrNull(part.inputs[i], row));
    failures.add(failure);
  }

  /** A tally has its test's index, its part's number, a text, a count, the counts of values, and rows. */
  private void count(Test test, Failure failure) {
    Part part = failure.part;
    if (marks != 0 && isMarked(part.after)) {
      if (hasAny(carriedMarks, part.after)) passedOver.add(part.number);
      return;
    }
    marks |= 1L << part.mark;
    rowMarks.add(Integer.valueOf(part.mark));
    int width = failure.inputs.length;
    if (failure.tally == null) {
      String key = test.index + " " + part.number + " " + kindOf(failure.text);
      if (!tallies.containsKey(key)) {
        // Of all its inputs together, then of each alone, as it is not yet known which is at fault.
        Map[] values = new Map[width > 1 ? width + 1 : width];
        for (int i = 0; i < values.length; i++) values[i] = new HashMap();
        tallies.put(key, new Object[] {Integer.valueOf(test.index), part.number, failure.text, new long[1], values, new ArrayList()});
      }
      failure.tally = (Object[]) tallies.get(key);
    }
    long[] count = (long[]) failure.tally[3];
    count[0]++;
    Map[] values = (Map[]) failure.tally[4];
    for (int i = 0; i < values.length; i++) {
      Object[] fields = i == 0 ? failure.inputs : new Object[] {failure.inputs[i - 1]};
      Object key = new GenericInternalRow(fields);
      long[] seen = (long[]) values[i].get(key);
      if (seen != null) seen[0]++;
      else if (values[i].isEmpty() || (values[i].size() < MOST_VALUES && hasRoom(fields))) values[i].put(key, new long[] {1});
    }
    if (count[0] == 1 || (count[0] <= keptRows && bytes < 2 * MOST_BYTES)) toKeep.add(failure);
  }

  private boolean isMarked(int[] after) {
    for (Object mark : rowMarks) if (Arrays.binarySearch(after, ((Integer) mark).intValue()) >= 0) return true;
    return hasAny(carriedMarks, after);
  }

  private static boolean hasAny(long bits, int[] marks) {
    if (bits != 0) for (int mark : marks) if ((bits & (1L << mark)) != 0) return true;
    return false;
  }

  /** The columns that the query did not compute for this row are computed now, to show it whole. */
  private void keepRow(int next) {
    for (; next < tests.length; next++) if (tests[next].slot >= 0) slots[tests[next].slot] = valueOrNull(tests[next].expression, row);
    for (Object each : shownColumns) {
      Object[] column = (Object[]) each;
      slots[((Integer) column[0]).intValue()] = valueOrNull((Expression) column[1], row);
    }
    Map copies = new IdentityHashMap();
    for (Object each : toKeep) {
      Failure failure = (Failure) each;
      int[] shown = failure.part.row;
      if (!copies.containsKey(shown)) {
        Object[] values = new Object[shown.length];
        for (int i = 0; i < shown.length; i++) values[i] = InternalRow.copyValue(slots[shown[i]]);
        bytes += sizeOf(values);
        copies.put(shown, values);
      }
      ((List) failure.tally[5]).add(new Object[] {copies.get(shown), failure.inputs, failure.text, Integer.valueOf(partition)});
    }
    toKeep.clear();
    // They may point into a batch that is soon freed.
    for (Object each : shownColumns) slots[((Integer) ((Object[]) each)[0]).intValue()] = null;
  }

  private boolean hasRoom(Object[] values) {
    if (bytes >= MOST_BYTES) return false;
    bytes += sizeOf(values);
    return true;
  }

  /** Roughly. */
  static long sizeOf(Object[] values) {
    long size = 32;
    for (Object value : values) {
      if (value instanceof UTF8String) size += 16 + ((UTF8String) value).numBytes();
      else if (value instanceof String) size += 16 + ((String) value).length();
      else if (value instanceof byte[]) size += 16 + ((byte[]) value).length;
      else if (value instanceof org.apache.spark.sql.catalyst.util.ArrayData) size += 16L * ((org.apache.spark.sql.catalyst.util.ArrayData) value).numElements();
      else size += 16;
    }
    return size;
  }

  private static Object[] copyOf(Object[] values) {
    Object[] copy = new Object[values.length];
    for (int i = 0; i < copy.length; i++) copy[i] = InternalRow.copyValue(values[i]);
    return copy;
  }

  static Object valueOrNull(Expression bound, InternalRow row) {
    try {
      return valueOf(bound, row);
    } catch (Exception error) {
      emptyMapBuilders(bound);
      return null;
    }
  }

  /** The text of its error on the row, with its causes as Spark prints them; or null. */
  public static String errorOf(Expression bound, InternalRow row) {
    try {
      initialize(bound, 0);
      valueOf(bound, row);
      return null;
    } catch (Exception error) {
      emptyMapBuilders(bound);
      return textOf(error);
    }
  }

  private static String textOf(Throwable error) {
    StringBuilder text = new StringBuilder();
    for (int depth = 0; error != null && depth < 10; depth++, error = error.getCause()) {
      String message = error.getMessage() == null ? "(no message)" : error.getMessage();
      text.append("Caused by: ").append(error.getClass().getName()).append(": ");
      text.append(message.substring(0, Math.min(message.length(), 10000))).append("\n\tat \n");
    }
    return text.toString();
  }

  /** An error's text without its values: the class and condition of each cause. */
  static String kindOf(String text) {
    StringBuilder kind = new StringBuilder();
    for (int at = text.indexOf("Caused by: "); at >= 0; at = text.indexOf("\n\tat \nCaused by: ", at + 1)) {
      int end = text.indexOf(": ", text.indexOf(": ", at) + 2) + 2, close = text.indexOf(']', end);
      boolean hasCondition = text.startsWith("[", end) && close > 0 && text.substring(end + 1, close).matches("[A-Z][A-Z0-9_.]+");
      kind.append(text.substring(at, hasCondition ? close : end));
    }
    return kind.toString();
  }

  /** One that has refused a key still holds the keys before it, and would fail the next row. */
  private static void emptyMapBuilders(Expression expression) {
    try {
      Field field = mapBuilderOf(expression);
      if (field != null && field.get(expression) != null) ((ArrayBasedMapBuilder) field.get(expression)).build();
    } catch (IllegalAccessException error) {
      throw new IllegalStateException(error);
    }
    for (scala.collection.Iterator parts = partsOf(expression); parts.hasNext(); ) emptyMapBuilders((Expression) parts.next());
  }

  static boolean buildsMaps(Expression expression) {
    for (scala.collection.Iterator parts = partsOf(expression); parts.hasNext(); ) if (buildsMaps((Expression) parts.next())) return true;
    return mapBuilderOf(expression) != null;
  }

  private static Field mapBuilderOf(Expression expression) {
    for (Field field : expression.getClass().getDeclaredFields()) {
      if (field.getType() != ArrayBasedMapBuilder.class) continue;
      field.setAccessible(true);
      return field;
    }
    return null;
  }

  private static scala.collection.Iterator partsOf(Expression expression) {
    return ((scala.collection.Iterable) expression.children()).iterator();
  }
}
