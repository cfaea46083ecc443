import java.util.*;
import org.apache.spark.sql.catalyst.expressions.BoundReference;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;

/** Tells which of a failing part's inputs is bad: the one that makes it fail on rows that are otherwise sound. */
public class ColumnsAtFault extends Fallible {
  private static final int MOST_SOUND = 3;

  private final List sound = new ArrayList();
  private final Expression part;
  private final String kind;

  ColumnsAtFault(ColumnTests.Suspect suspect, List soundRows, String text) throws Exception {
    kind = RowTester.kindOf(text);
    List inputs = new ArrayList();
    for (Object each : suspect.inputs) inputs.add(((Expression) each).canonicalized());
    boolean hasChoice = inputs.size() > 1 && suspect.owner.error == null;
    part = hasChoice ? bound(plain(suspect.readsInputs), inputs) : null;
    for (Object row : hasChoice ? soundRows : new ArrayList()) {
      Object[] values = new Object[inputs.size()];
      for (int i = 0; i < values.length; i++) values[i] = RowTester.valueOrNull(suspect.boundInputs[i], new GenericInternalRow((Object[]) row));
      // Beside a null, most functions never look at their other arguments.
      if (!Arrays.asList(values).contains(null) && RowTester.errorOf(part, new GenericInternalRow(values)) == null) sound.add(values);
      if (sound.size() == MOST_SOUND) break;
    }
  }

  private static Expression bound(Object node, List inputs) throws Exception {
    int place = ColumnTests.isInput(node) ? inputs.indexOf(((Expression) node).canonicalized()) : -1;
    if (place >= 0) return new BoundReference(place, typeOf(node).asNullable(), true);
    List parts = children(node);
    for (int i = 0; i < parts.size(); i++) parts.set(i, bound(parts.get(i), inputs));
    return withParts(node, parts);
  }

  /** Their places; those of all, if none is bad by itself. */
  List of(Object[] values) {
    List found = new ArrayList();
    for (int i = 0; i < values.length && !sound.isEmpty(); i++) if (spoilsAll(i, values[i])) found.add(Integer.valueOf(i));
    return found.isEmpty() ? all(values.length) : found;
  }

  static List all(int count) {
    List places = new ArrayList();
    for (int i = 0; i < count; i++) places.add(Integer.valueOf(i));
    return places;
  }

  private boolean spoilsAll(int place, Object value) {
    for (Object each : sound) {
      Object[] values = Arrays.copyOf((Object[]) each, ((Object[]) each).length);
      values[place] = value;
      String text = RowTester.errorOf(part, new GenericInternalRow(values));
      if (text == null || !RowTester.kindOf(text).equals(kind)) return false;
    }
    return true;
  }
}
