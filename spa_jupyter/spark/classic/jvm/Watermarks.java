import java.util.*;

/**
 * Keeps a dropped row from moving a stream's watermark, which would make good rows late.
 *
 * A UDF's call moves beneath the watermark here, and `EarlyDrop` does the same for an expression.
 */
public class Watermarks extends Catalyst {
  private static final String ROW_BY_ROW =
      "Project|Filter|Expand|SubqueryAlias|View|ResolvedHint|CollectMetrics|Repartition.*|RebalancePartitions|(Batch|Arrow)EvalPython";
  /** On which rows plain Spark makes a call, in rising order of what decides it. */
  private static final int PAST_WATERMARK = 0, WITH_A_TIME = 1, FILTERED = 2, BENEATH = 3;

  /** By a call's result id. */
  private final Map places;
  /** From a step's input down to the watermark. */
  private final List nodes = new ArrayList();
  /** By id, over the watermark's input. */
  private final Map definitions = new HashMap();
  private Object watermark;
  private boolean needsTime;

  private Watermarks(Map places) {
    this.places = places;
  }

  /** A plan that is equivalent to the dataset's. */
  static Object withCallsBeneath(Object dataset) throws Exception {
    Object plan = Graph.planOf(dataset), optimized = CheckpointLayout.hasState(plan) ? CheckpointLayout.optimized(dataset, plan) : null;
    if (optimized == null) return plan;
    final Map places = new HashMap();
    notePlaces(optimized, false, places);
    noteMerged(plan, places);
    return Reflect.call(plan, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Catalyst.kind(node).matches("Project|Filter|Aggregate|Generate") ? Watermarks.withOwnCallsBeneath(node, places) : null;
      }
    });
  }

  private static Object withOwnCallsBeneath(Object node, Map places) throws Exception {
    Watermarks path = new Watermarks(places);
    return path.reaches(Reflect.call(node, "child")) ? path.sunk(node) : null;
  }

  /** Only the optimizer knows which filters come before a call, and which it moves beneath the watermark. */
  private static void notePlaces(Object plan, boolean isBeneath, Map places) throws Exception {
    List calls = kind(plan).endsWith("EvalPython") ? list(plan, "udfs") : new ArrayList();
    int place = calls.isEmpty() || isBeneath ? BENEATH : placeOver(Reflect.call(plan, "child"), new ArrayList());
    for (int i = 0; i < calls.size(); i++) {
      calls.addAll(list(calls.get(i), "children"));
      if (!kind(calls.get(i)).equals("PythonUDF")) continue;
      Object id = Reflect.call(calls.get(i), "resultId");
      places.put(id, Integer.valueOf(places.containsKey(id) ? Math.max(place, ((Integer) places.get(id)).intValue()) : place));
    }
    for (Object child : list(plan, "children")) notePlaces(child, isBeneath || kind(plan).equals("EventTimeWatermark"), places);
  }

  /** The optimizer keeps one of several equal calls. */
  private static void noteMerged(Object plan, Map places) throws Exception {
    final List calls = new ArrayList();
    Reflect.call(plan, "transformAllExpressions", new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        if (Catalyst.kind(each).equals("PythonUDF")) calls.add(each);
        return null;
      }
    });
    Map kept = new HashMap();
    for (Object each : calls) kept.putIfAbsent(keyOf(each), places.get(Reflect.call(each, "resultId")));
    for (Object each : calls) places.putIfAbsent(Reflect.call(each, "resultId"), kept.get(keyOf(each)));
  }

  private static int placeOver(Object node, List filters) throws Exception {
    if (kind(node).equals("Filter")) filters.add(node);
    if (kind(node).matches(ROW_BY_ROW)) return placeOver(Reflect.call(node, "child"), filters);
    if (!kind(node).equals("EventTimeWatermark")) return FILTERED;
    Object hasTime = expression("IsNotNull", Reflect.call(node, "eventTime"));
    for (Object filter : filters) {
      for (Object each : conjuncts(Reflect.call(filter, "condition"))) {
        if (!keyOf(each).equals(keyOf(hasTime)) && !picksWindows(each, Reflect.call(filter, "child"))) return FILTERED;
      }
    }
    return filters.isEmpty() ? PAST_WATERMARK : WITH_A_TIME;
  }

  /** Whether these rows have passed a watermark, and since then only work on single rows. */
  static boolean haveSeen(Object plan) throws Exception {
    if (kind(plan).equals("EventTimeWatermark")) return true;
    if (!kind(plan).matches(ROW_BY_ROW + "|Union") && !RowFilter.generates(plan, "")) return false;
    for (Object child : list(plan, "children")) if (haveSeen(child)) return true;
    return false;
  }

  /** Whether a UDF's rows would be dropped too late. */
  static boolean comeBeforeRowFilter(Object plan) throws Exception {
    if (RowFilter.generates(plan, "value") && haveSeen(plan)) return true;
    for (Object child : list(plan, "children")) if (comeBeforeRowFilter(child)) return true;
    return false;
  }

  /** Of `explode` over a plain column Spark infers a filter, and moves that beneath the watermark. */
  static Object withNoNewFilter(Object generate, Object written) throws Exception {
    Object generator = Reflect.call(generate, "generator");
    List given = list(generator, "children"), before = list(Reflect.call(written, "generator"), "children");
    if (given.size() != 1 || !is(given.get(0), "Attribute") || is(before.get(0), "Attribute")) return generate;
    return withArgument(generate, 0, over(generator, expression("KnownNullable", given.get(0))));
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

  private boolean reaches(Object node) throws Exception {
    if (kind(node).equals("EventTimeWatermark")) {
      watermark = node;
      for (Object column : list(node, "output")) definitions.put(id(column), column);
      return true;
    }
    if (!kind(node).matches(ROW_BY_ROW)) return false;
    nodes.add(node);
    if (!reaches(Reflect.call(node, "child"))) return false;
    for (Object each : list(node, "expressions")) if (!Reflect.test(each, "deterministic")) return false;
    for (Object each : kind(node).equals("Project") ? list(node, "projectList") : new ArrayList()) {
      if (kind(each).equals("Alias")) definitions.put(id(each), lowered(Reflect.call(each, "child")));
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
        return Catalyst.kind(each).equals("PythonUDF") && Reflect.test(each, "deterministic") ? path.valueOf(each, calls) : null;
      }
    });
    if (calls.isEmpty()) return null;
    List values = new ArrayList(Collections.singletonList(time()));
    for (Object each : calls.values()) values.add(Reflect.call(each, "toAttribute"));
    Object plan = Reflect.call(watermark, "child");
    // A row with no time moves no watermark.
    if (needsTime) plan = plan("Filter", expression("IsNotNull", Reflect.call(watermark, "eventTime")), plan);
    plan = over(watermark, extended(plan, new ArrayList(calls.values())));
    for (int i = nodes.size() - 1; i >= 0; i--) plan = over(passing(nodes.get(i), values), plan);
    Object moved = over(node, plan);
    return kind(node).matches("Filter|Generate") ? plan("Project", seq(list(node, "output")), moved) : moved;
  }

  /** What takes the call's place, or null if it stays. Adds the moved call to `calls`. */
  private Object valueOf(Object written, Map calls) throws Exception {
    Object call = lowered(written), known = places.get(Reflect.call(written, "resultId"));
    int place = known == null ? FILTERED : ((Integer) known).intValue();
    if (call == null || place == FILTERED) return null;
    needsTime |= place == WITH_A_TIME;
    Object key = keyOf(call);
    if (!calls.containsKey(key)) calls.put(key, alias(call, RowFilter.PREFIX + "call", null));
    Object value = Reflect.call(calls.get(key), "toAttribute");
    if (place == BENEATH) return value;
    // The same value. It seems to read the time, so a filter on it stays after the watermark, as in plain Spark.
    Object lacksTime = expression("IsNull", expression("KnownNullable", time()));
    return expression("If", lacksTime, expression("KnownNullable", value), value);
  }

  private Object time() throws Exception {
    return definitions.get(id(Reflect.call(watermark, "eventTime")));
  }

  private static Object over(Object node, Object child) throws Exception {
    return withChildren(node, Collections.singletonList(child));
  }

  private static Object passing(Object node, List columns) throws Exception {
    List values = new ArrayList();
    for (Object each : columns) if (!ids(list(node, "output")).contains(id(each))) values.add(each);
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
