import java.util.*;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.util.AccumulatorV2;
import org.apache.spark.util.CollectionAccumulator;

/** Sums what `RowTester` reports as each task ends, within bounds. Tasks get a plain accumulator in its place. */
public class FailureTallies extends CollectionAccumulator {
  private static final long MOST_BYTES = 64L << 20;
  private static final int MOST_CELLS = 200000, FEWEST_ROWS = 3, SOUND_ROWS = 20;

  /** The failures of one kind, of one part of one test. */
  static class Tally {
    /** The probe's number and the test's. */
    String test;
    int suspect;
    String text;
    long count;
    Map[] values;
    List rows = new ArrayList();
  }

  final Map tallies = new TreeMap(), soundRows = new HashMap();
  final Set givenUp = new HashSet(), passedOver = new HashSet();
  /** The probes in a recursive CTE, whose every round has partitions of the same numbers. */
  final Set looping = new HashSet();
  private final Map passed = new HashMap(), failed = new HashMap();
  private final Set heard = new HashSet();
  private final int keptRows;
  private long bytes;

  FailureTallies(int keptRows) {
    this.keptRows = keptRows;
  }

  public synchronized void merge(AccumulatorV2 other) {
    for (Object report : (List) other.value()) add((Object[]) report, ((Object[]) report)[0]);
  }

  private void add(Object[] report, Object probe) {
    // Spark reads a partition twice to sort it, and again if an executor is lost.
    if (!heard.add(probe + " " + report[1] + " " + (looping.contains(probe) ? contentOf(report) : null))) return;
    sum(passed, probe, (long[]) report[2]);
    sum(failed, probe, (long[]) report[3]);
    for (Object each : ((Map) report[4]).values()) addTally((Object[]) each, probe);
    if (!soundRows.containsKey(probe)) soundRows.put(probe, new ArrayList());
    if (((List) soundRows.get(probe)).size() < SOUND_ROWS) ((List) soundRows.get(probe)).addAll((List) report[5]);
    for (Object test : (Set) report[6]) givenUp.add(probe + " " + test);
    passedOver.addAll((Set) report[7]);
  }

  /** Tells one round from another, but not from itself when Spark runs it again. */
  private static String contentOf(Object[] report) {
    int hash = 0;
    for (Object tally : ((Map) report[4]).values()) {
      for (Object row : (List) ((Object[]) tally)[5]) hash += Arrays.deepHashCode((Object[]) ((Object[]) row)[0]);
    }
    return Arrays.toString((long[]) report[2]) + Arrays.toString((long[]) report[3]) + hash;
  }

  private static void sum(Map totals, Object probe, long[] counts) {
    long[] known = (long[]) totals.get(probe);
    if (known == null) totals.put(probe, counts);
    else for (int i = 0; i < Math.min(known.length, counts.length); i++) known[i] += counts[i];
  }

  private void addTally(Object[] reported, Object probe) {
    String key = String.format("%09d %s", new Object[] {reported[1], RowTester.kindOf((String) reported[2])});
    Map[] values = (Map[]) reported[4];
    Tally tally = (Tally) tallies.get(key);
    if (tally == null) {
      tallies.put(key, tally = new Tally());
      tally.test = probe + " " + reported[0];
      tally.suspect = ((Integer) reported[1]).intValue();
      tally.text = (String) reported[2];
      tally.values = new Map[values.length];
      for (int i = 0; i < values.length; i++) tally.values[i] = new HashMap();
    }
    tally.count += ((long[]) reported[3])[0];
    for (int i = 0; i < values.length; i++) {
      for (Object each : values[i].entrySet()) addValue(tally.values[i], (Map.Entry) each);
    }
    tally.rows.addAll((List) reported[5]);
    Collections.sort(tally.rows, new Comparator() {
      public int compare(Object one, Object other) {
        return ((Integer) ((Object[]) one)[3]).intValue() - ((Integer) ((Object[]) other)[3]).intValue();
      }
    });
    cutRows(tally);
  }

  private void addValue(Map counts, Map.Entry value) {
    long[] known = (long[]) counts.get(value.getKey());
    if (known != null) known[0] += ((long[]) value.getValue())[0];
    else if (counts.isEmpty() || (counts.size() < RowTester.MOST_VALUES && bytes < MOST_BYTES)) {
      bytes += RowTester.sizeOf(((GenericInternalRow) value.getKey()).values());
      counts.put(value.getKey(), value.getValue());
    }
  }

  /** Fewer are kept where hundreds of expressions fail on rows of hundreds of columns. */
  void cutRows(Tally tally) {
    if (tally.rows.isEmpty()) return;
    int width = ((Object[]) ((Object[]) tally.rows.get(0))[0]).length + 1;
    int most = Math.min(keptRows, Math.max(FEWEST_ROWS, MOST_CELLS / width / tallies.size()));
    if (tally.rows.size() > most) tally.rows.subList(most, tally.rows.size()).clear();
  }

  long passed(Tally tally) {
    return countIn(passed, tally);
  }

  long failed(Tally tally) {
    return countIn(failed, tally);
  }

  private static long countIn(Map totals, Tally tally) {
    String[] numbers = tally.test.split(" ");
    return ((long[]) totals.get(Integer.valueOf(numbers[0])))[Integer.parseInt(numbers[1])];
  }
}
