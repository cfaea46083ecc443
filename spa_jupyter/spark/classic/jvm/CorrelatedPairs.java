import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** An expression of a subquery that can fail on an inner and an outer column together. It is tested on their join. */
public class CorrelatedPairs extends Fallible {
  final Object step;
  private final Object inner, expression;
  private final List innerColumns;

  /** All that it reads of `rows` is in their plan. */
  CorrelatedPairs(StepRows rows, Object expression, Object step) throws Exception {
    this.step = step;
    this.expression = expression;
    inner = Evaluation.unmarked(rows);
    innerColumns = shownOf(rows);
  }

  static boolean areNeededFor(Object expression) throws Exception {
    return holds(expression, "OuterReference") && !holdsApart(expression) && isValue(overBoth(expression)) && mixes(expression);
  }

  private static boolean mixes(Object part) throws Exception {
    if (!holds(part, "OuterReference") || attributesIn(part, new ArrayList()).isEmpty()) return false;
    if (failsItself(part)) return true;
    for (Object child : children(part)) if (mixes(child)) return true;
    return false;
  }

  Expression value() throws Exception {
    return overBoth(expression);
  }

  private static Expression overBoth(Object part) throws Exception {
    if (kind(part).equals("OuterReference")) return (Expression) Reflect.call(part, "e");
    List parts = children(part);
    for (int i = 0; i < parts.size(); i++) parts.set(i, overBoth(parts.get(i)));
    return withParts(part, parts);
  }

  /** The outer columns come first. The subquery's earlier conditions choose the pairs. */
  StepRows with(StepRows outer) throws Exception {
    final Set read = new LinkedHashSet();
    Reflect.call(inner, "transformAllExpressions", new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        if (Catalyst.kind(each).equals("OuterReference")) read.add(Reflect.call(each, "e"));
        return null;
      }
    });
    Object id = Reflect.call(Reflect.module(EXPRESSIONS + "NamedExpression"), "newExprId");
    Object lateral = expression("LateralSubquery", inner, seq(new ArrayList(read)), id);
    Object type = Reflect.module("org.apache.spark.sql.catalyst.plans.Inner"), none = scala.Option.apply(null);
    Object left = Evaluation.unmarked(outer);
    Object join = read.isEmpty() ? plan("Join", left, inner, type, none, Reflect.call(Reflect.module(PLANS + "JoinHint"), "NONE"))
        : plan("LateralJoin", left, lateral, type, none);
    List shown = shownOf(outer);
    shown.addAll(innerColumns);
    return OperatorEvaluation.rowsOf(join, shown, new ArrayList(), null);
  }

  private static List shownOf(StepRows rows) {
    List shown = new ArrayList();
    for (Object each : rows.visible) if (((StepColumn) each).isInPlan) shown.add(((StepColumn) each).attribute);
    return shown;
  }
}
