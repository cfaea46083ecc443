import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;

/** The rows between two operators that move them, as `Evaluation` builds their plan. */
public class StepRows {
  /** It keeps the columns that the user's projections drop. */
  Object plan;
  /** By expression id. Some are not yet in the plan. */
  final Map columns = new HashMap();
  /** Those that the user's latest step gives. */
  List visible = new ArrayList();
  /** Those that are to be evaluated next, in order. */
  List due = new ArrayList();
  /** All that has decided so far which rows there are. */
  final List conditions = new ArrayList();
  /** A BIGINT that a subclass has the rows carry: zero, or bits for the failures that a row has met. */
  Attribute marks;

  StepColumn column(Object attribute) {
    return (StepColumn) columns.get(Fallible.idOf(attribute));
  }

  void add(StepColumn column) {
    columns.put(column.attribute.exprId(), column);
  }
}
