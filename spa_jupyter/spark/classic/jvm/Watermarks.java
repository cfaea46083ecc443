import java.util.*;

/**
 * Keeps a dropped row from moving a stream's watermark, which would make good rows late.
 *
 * A UDF's call moves beneath the watermark here, and `EarlyDrop` does the same for an expression.
 */
public class Watermarks extends Catalyst {
  private static final String ROW_BY_ROW = "Project|Filter|Expand|SubqueryAlias|View";

  /** From a step's input down to the watermark. */
  private final List nodes = new ArrayList();
  /** By id, over the watermark's input. */
  private final Map definitions = new HashMap();
  private Object watermark;
  private boolean needsTime;

  /** An equivalent plan. */
  static Object withCallsBeneath(Object plan) throws Exception {
    if (!Reflect.test(plan, "isStreaming")) return plan;
    return Reflect.call(plan, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (!Catalyst.kind(node).matches("Project|Filter|Aggregate|Generate")) return null;
        Watermarks path = new Watermarks();
        return path.reaches(Reflect.call(node, "child")) ? path.sunk(node) : null;
      }
    });
  }

  /** Whether a step that drops rows stands after a watermark, with nothing between but work on single rows. */
  static boolean comeBeforeDrops(Object plan, boolean isBeneathStep) throws Exception {
    if (kind(plan).equals("EventTimeWatermark") && isBeneathStep) return true;
    boolean isStep = kind(plan).equals("Generate") && Reflect.call(plan, "generatorOutput").toString().contains(RowFilter.PREFIX);
    for (Object child : list(plan, "children")) if (comeBeforeDrops(child, isStep || (isBeneathStep && kind(plan).matches(ROW_BY_ROW)))) return true;
    return false;
  }

  /** Spark's own test of which sliding windows hold a row. Each row with a time is in one. */
  static boolean picksWindows(Object condition, Object input) throws Exception {
    while (kind(input).equals("Filter")) input = Reflect.call(input, "child");
    if (!kind(input).equals("Expand") || !Reflect.test(input, "isStreaming")) return false;
    Set made = ids(list(input, "output")), given = ids(list(Reflect.call(input, "child"), "output"));
    made.removeAll(given);
    Set read = ids(list(condition, "references"));
    return !Collections.disjoint(read, made) && (kind(condition).equals("IsNotNull") || !Collections.disjoint(read, given));
  }

  /** False unless the same rows can be had beneath a watermark. Spark itself moves the filters there. */
  private boolean reaches(Object node) throws Exception {
    if (kind(node).equals("EventTimeWatermark")) {
      watermark = node;
      for (Object column : list(node, "output")) definitions.put(id(column), column);
      return true;
    }
    if (!kind(node).matches(ROW_BY_ROW)) return false;
    Object child = Reflect.call(node, "child");
    nodes.add(node);
    if (!reaches(child)) return false;
    for (Object each : list(node, "expressions")) if (!Reflect.test(each, "deterministic")) return false;
    for (Object each : kind(node).equals("Project") ? list(node, "projectList") : new ArrayList()) {
      if (kind(each).equals("Alias")) definitions.put(id(each), lowered(Reflect.call(each, "child")));
    }
    Object time = id(Reflect.call(watermark, "eventTime"));
    for (Object each : kind(node).equals("Filter") ? conjuncts(Reflect.call(node, "condition")) : new ArrayList()) {
      Object condition = lowered(each);
      if (condition != null && !ids(list(condition, "references")).contains(time)) continue;
      if (!picksWindows(each, child) && (condition == null || !kinds(condition).equals("IsNotNull AttributeReference"))) return false;
      needsTime = true;
    }
    return true;
  }

  /** Null if it cannot be computed there. */
  private Object lowered(Object expression) throws Exception {
    if (kind(expression).equals("AttributeReference")) return definitions.get(id(expression));
    if (kind(expression).matches("AggregateExpression|PythonUDAF|NamedLambdaVariable") || is(expression, "SubqueryExpression")) return null;
    List parts = list(expression, "children");
    for (int i = 0; i < parts.size(); i++) parts.set(i, lowered(parts.get(i)));
    return parts.contains(null) ? null : parts.isEmpty() ? expression : withChildren(expression, parts);
  }

  /** Null if it has no call that can move. */
  private Object sunk(Object node) throws Exception {
    final Map calls = new LinkedHashMap();
    final Watermarks path = this;
    node = Reflect.call(node, "transformExpressionsDown", new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        Object call = Catalyst.kind(each).equals("PythonUDF") && Reflect.test(each, "deterministic") ? path.lowered(each) : null;
        if (call == null) return null;
        Object key = Catalyst.keyOf(call);
        if (!calls.containsKey(key)) calls.put(key, Catalyst.alias(call, RowFilter.PREFIX + "call", null));
        return Reflect.call(calls.get(key), "toAttribute");
      }
    });
    if (calls.isEmpty()) return null;
    List values = new ArrayList();
    for (Object each : calls.values()) values.add(Reflect.call(each, "toAttribute"));
    Object plan = Reflect.call(watermark, "child");
    // A row with no time moves no watermark.
    if (needsTime) plan = plan("Filter", expression("IsNotNull", Reflect.call(watermark, "eventTime")), plan);
    plan = over(watermark, extended(plan, new ArrayList(calls.values())));
    for (int i = nodes.size() - 1; i >= 0; i--) plan = over(passing(nodes.get(i), values), plan);
    Object moved = over(node, plan);
    return kind(node).matches("Filter|Generate") ? plan("Project", seq(list(node, "output")), moved) : moved;
  }

  private static Object over(Object node, Object child) throws Exception {
    return withChildren(node, Collections.singletonList(child));
  }

  private static Object passing(Object node, List values) throws Exception {
    if (kind(node).equals("Project")) return withArgument(node, 0, followedBy(Reflect.call(node, "projectList"), values));
    if (!kind(node).equals("Expand")) return node;
    List projections = list(node, "projections");
    for (int i = 0; i < projections.size(); i++) projections.set(i, followedBy(projections.get(i), values));
    return withArgument(withArgument(node, 0, seq(projections)), 1, followedBy(Reflect.call(node, "output"), values));
  }

  private static Object followedBy(Object columns, List more) throws Exception {
    List all = Reflect.items(columns);
    all.addAll(more);
    return seq(all);
  }
}
