import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.Literal;

/**
 * Columnar files of which a query reads a small part. A search counts on those columns alone, and a second one
 * brings the whole rows. That one asks the reader for the bad values, so that it can skip most pages.
 */
public class WideFiles extends Fallible {
  private static final int FEWEST_UNUSED = 20, MOST_VALUES = 1000;
  private static final long FEWEST_BYTES = 4L << 20;

  static boolean isWide(Object leaf, Set used) throws Exception {
    Object files = FileReaders.filesOf(leaf);
    if (files == null || !kind(Reflect.call(files, "fileFormat")).matches("(Parquet|Orc)FileFormat")) return false;
    Set unused = ids(list(leaf, "output"));
    int all = unused.size();
    unused.removeAll(used);
    return unused.size() >= Math.max(FEWEST_UNUSED, all / 2) && ((Long) Reflect.call(files, "sizeInBytes")).longValue() >= FEWEST_BYTES;
  }

  /** By a column's id, a condition that holds in the rows that fail on it. Empty unless that covers every failure. */
  static Map conditions(Collection tallies, List suspects, Set columns) throws Exception {
    Map found = new HashMap();
    for (Object each : tallies) {
      FailureTallies.Tally tally = (FailureTallies.Tally) each;
      ColumnTests.Suspect suspect = (ColumnTests.Suspect) suspects.get(tally.suspect);
      Attribute best = null;
      Set values = null;
      for (int i = 0; i < suspect.inputs.size(); i++) {
        Attribute column = sourceOf(suspect.rows, suspect.inputs.get(i));
        Set own = ((Map) tally.values[tally.values.length > 1 ? i + 1 : 0]).keySet();
        if (column == null || !columns.contains(column.exprId()) || own.size() > (values == null ? MOST_VALUES : values.size())) continue;
        best = column;
        values = own;
      }
      if (best == null) return new HashMap();
      found.put(best.exprId(), either(found.get(best.exprId()), isAmong(best, values)));
    }
    return found;
  }

  static Object filtered(Object leaf, Map conditions) throws Exception {
    Object any = null;
    for (Object id : ids(list(leaf, "output"))) any = either(any, conditions.get(id));
    return any == null ? leaf : plan("Filter", any, leaf);
  }

  /** The column of a plain type that this input is, under any name; or null. */
  private static Attribute sourceOf(StepRows rows, Object input) {
    if (!(input instanceof Attribute) || kind(typeOf(input)).matches("(Array|Map|Struct|Variant|Binary)Type|.*UDT")) return null;
    StepColumn column = rows.column(input);
    return column != null && column.expression instanceof Attribute ? sourceOf(rows, column.expression) : (Attribute) input;
  }

  private static Object isAmong(Attribute column, Set values) throws Exception {
    List literals = new ArrayList();
    for (Object each : values) {
      Object value = ((GenericInternalRow) each).values()[0];
      if (value != null) literals.add(new Literal(value, column.dataType()));
    }
    Object isNull = literals.size() < values.size() ? expression("IsNull", column) : null;
    return either(isNull, literals.isEmpty() ? null : expression("In", column, seq(literals)));
  }

  private static Object either(Object one, Object other) throws Exception {
    return one == null ? other : other == null ? one : expression("Or", one, other);
  }
}
