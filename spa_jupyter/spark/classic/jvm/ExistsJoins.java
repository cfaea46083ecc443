import java.util.*;

/** Makes a join of an EXISTS whose condition on the outer row can fail, as Spark will. `JoinPartners` then covers it. */
public class ExistsJoins extends Fallible {
  static Object rewritten(Object plan) throws Exception {
    List children = new ArrayList();
    for (Object child : list(plan, "children")) children.add(rewritten(child));
    Object node = children.isEmpty() ? plan : withChildren(plan, children);
    if (!kind(node).equals("Filter")) return node;
    List conditions = conjuncts(Reflect.call(node, "condition"));
    for (int i = 0; i < conditions.size(); i++) {
      List others = new ArrayList(conditions);
      Object own = others.remove(i), rows = children.get(0);
      Object join = joinFor(own, others.isEmpty() ? rows : plan("Filter", conjunction(others), rows));
      if (join != null) return rewritten(join);
    }
    return node;
  }

  /** Null unless the subquery is a filter, beneath which nothing reads the outer row. */
  private static Object joinFor(Object condition, Object rows) throws Exception {
    boolean isNegated = kind(condition).equals("Not");
    Object exists = isNegated ? children(condition).get(0) : condition;
    if (!kind(exists).equals("Exists")) return null;
    Object filter = Pushdown.bare(Reflect.call(exists, "plan"));
    while (kind(filter).equals("Project")) filter = Reflect.call(filter, "child");
    if (!kind(filter).equals("Filter") || readsOuterRow(Reflect.call(filter, "child"))) return null;
    Object inner = Reflect.call(filter, "child");
    List on = new ArrayList(), own = new ArrayList();
    boolean canFail = false;
    for (Object each : conjuncts(Reflect.call(filter, "condition"))) {
      if (!holds(each, "OuterReference")) own.add(each);
      else if (holdsApart(each) || !Reflect.test(each, "deterministic")) return null;
      else on.add(withoutOuter(each));
      canFail |= holds(each, "OuterReference") && canFail(each) && !kind(each).equals("EqualTo");
    }
    if (!canFail || !Collections.disjoint(ids(list(inner, "output")), ids(list(rows, "output")))) return null;
    if (!own.isEmpty()) inner = plan("Filter", conjunction(own), inner);
    Object type = Reflect.module("org.apache.spark.sql.catalyst.plans." + (isNegated ? "LeftAnti" : "LeftSemi"));
    Object none = Reflect.call(Reflect.module(PLANS + "JoinHint"), "NONE");
    return plan("Join", rows, Pushdown.pushed(inner), type, new scala.Some(conjunction(on)), none);
  }

  private static boolean readsOuterRow(Object plan) throws Exception {
    for (Object each : list(plan, "expressions")) if (holds(each, "OuterReference")) return true;
    for (Object each : list(plan, "children")) if (readsOuterRow(each)) return true;
    return false;
  }

  private static Object withoutOuter(Object expression) throws Exception {
    if (kind(expression).equals("OuterReference")) return Reflect.call(expression, "e");
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, withoutOuter(parts.get(i)));
    return withParts(expression, parts);
  }
}
