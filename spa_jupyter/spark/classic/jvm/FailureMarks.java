import java.util.*;

/**
 * Numbers the expressions that can fail, and tells which of them each column comes after.
 *
 * The search goes on with a null where one fails. What then fails on that null is not the row's fault.
 */
public class FailureMarks extends Fallible {
  final Signatures signatures;
  private final Map marks = new HashMap(), after = new IdentityHashMap(), untracked = new IdentityHashMap();

  FailureMarks(Signatures signatures) {
    this.signatures = signatures;
  }

  /** Whether some share a bit of the BIGINT that a row carries from one tester to the next. */
  boolean shareBits() {
    return marks.size() > 64;
  }

  Integer of(Object expression) throws Exception {
    Integer signature = signatures.of(expression);
    if (!marks.containsKey(signature)) marks.put(signature, Integer.valueOf(marks.size()));
    return (Integer) marks.get(signature);
  }

  Set after(StepColumn column) throws Exception {
    if (after.containsKey(column)) return (Set) after.get(column);
    Set found = new TreeSet();
    if (column.error != null) found.add(of(column.expression));
    else if (column.expression != null) addOwn(column.expression, found);
    for (Object each : column.sources) found.addAll(after((StepColumn) each));
    after.put(column, found);
    return found;
  }

  private void addOwn(Object expression, Set found) throws Exception {
    if (!canFail(expression)) return;
    if (failsItself(expression)) found.add(of(expression));
    for (Object child : children(expression)) addOwn(child, found);
  }

  /** Those that can change the column by failing on another row. */
  Set untracked(StepColumn column) throws Exception {
    if (column.mixesRows) return after(column);
    if (untracked.containsKey(column)) return (Set) untracked.get(column);
    Set found = new HashSet();
    for (Object each : column.sources) found.addAll(untracked((StepColumn) each));
    untracked.put(column, found);
    return found;
  }
}
