import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** A value that a step of a plan has for each row: a column, a condition, or an argument of a call. */
public class StepColumn {
  Attribute attribute;
  /** Over other columns. Null if an operator or a source makes it. */
  Expression expression;
  /** If the user never named it, what they wrote in its place. */
  Expression written;
  /** The operator that holds the expression. */
  Object step;
  /** The columns that enter that operator. */
  List row;
  /** The name of a `Doubt` in `protocol.py`, or null. */
  String doubt;
  List sources = new ArrayList();
  /** What tells it from a column of the same name: its side of a join, or its place in a source. */
  int place;
  /** Whether its value in one row depends on its sources in others. */
  boolean mixesRows;
  boolean varies;
  /** Spark puts a column that is used once in the place where it is used, so a guard there spares it. */
  boolean isUsedOnce;
  boolean isCondition;
  /** The query never computes it here, so its failures do not count. */
  boolean isUnused;
  boolean isDue;
  boolean isInPlan;
  /** If set, the expression does not raise, but is true where Spark would raise this. */
  String error;
  /** With `error`, the columns whose values are to be shown. */
  List inputs;
}
