import java.util.*;
import org.apache.spark.sql.types.DataType;

/**
 * Compares what a stream's checkpoint holds under the user's plan and under a rewritten one.
 *
 * Spark knows sources and stored columns by their places alone, and would mix up two of one type.
 */
public class CheckpointLayout extends Catalyst {
  private static final String STATEFUL = "Aggregate|Distinct|Deduplicate.*|GlobalLimit|.*WithState.*";

  /** "sources", "state" or "watermark", or null if the writers' queries can share a checkpoint. */
  public String difference(Object writer, Object rewrittenWriter) throws Exception {
    Object dataset = Graph.datasetOf(writer), written = Graph.planOf(dataset), rewritten = Graph.planOf(Graph.datasetOf(rewrittenWriter));
    if (!hasSameSources(sources(written), sources(rewritten))) return "sources";
    Object before = hasState(written) ? optimized(dataset, written) : null;
    Object now = before == null ? null : optimized(dataset, rewritten);
    if (now == null) return null;
    if (!state(before).equals(state(now))) return "state";
    // Spark moves a filter beneath a watermark, with its UDF, so the rows that it removes do not move that.
    if (!calledEarly(now, false, new HashSet()).containsAll(calledEarly(before, false, new HashSet()))) return "watermark";
    return Watermarks.comeBeforeRowFilter(rewritten) ? "watermark" : null;
  }

  /** Whether a total would be read from the place of another. Spark itself refuses new types. */
  public boolean movesTotals(Object dataset, Object edited) throws Exception {
    Object written = Graph.planOf(dataset);
    Object before = totals(written).size() < 2 ? null : optimized(dataset, written);
    Object now = before == null ? null : optimized(dataset, Graph.planOf(edited));
    if (now == null) return false;
    List stored = totals(before), read = totals(now);
    for (Object each : stored) if (read.contains(each) && read.indexOf(each) != stored.indexOf(each)) return true;
    return false;
  }

  /** Spark stores totals in the order in which the next steps use them, unless a step of Spa's stands between. */
  static Object withTotalsInOrder(Object dataset, Object rewritten) throws Exception {
    Object written = Graph.planOf(dataset);
    Object before = !Reflect.test(written, "isStreaming") || totals(written).size() < 2 ? null : optimized(dataset, written);
    Object now = before == null ? null : optimized(dataset, rewritten);
    if (now == null) return rewritten;
    final List order = totals(before);
    if (order.equals(totals(now))) return rewritten;
    return Reflect.call(rewritten, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Catalyst.kind(node).equals("Aggregate") && Reflect.test(node, "isStreaming") ? CheckpointLayout.sorted(node, order) : null;
      }
    });
  }

  private static Object sorted(Object aggregate, List order) throws Exception {
    List results = list(aggregate, "aggregateExpressions");
    Map byPlace = new TreeMap();
    for (int i = 0; i < results.size(); i++) {
      List calls = new ArrayList(callsIn(results.get(i), new LinkedHashMap()).values());
      int place = calls.isEmpty() ? -1 : order.contains(calls.get(0)) ? order.indexOf(calls.get(0)) : order.size();
      byPlace.put(Long.valueOf((long) place * results.size() + i), results.get(i));
    }
    Object apart = plan("Filter", barrier(), withArgument(aggregate, 1, seq(new ArrayList(byPlace.values()))));
    return plan("Project", seq(list(aggregate, "output")), apart);
  }

  /** Null if the query is about to fail in the same way. */
  static Object optimized(Object dataset, final Object plan) throws Exception {
    final Object session = Reflect.call(dataset, "sparkSession");
    final Object optimizer = Reflect.call(Reflect.call(session, "sessionState"), "optimizer");
    return Reflect.call(session, "withActive", new scala.runtime.AbstractFunction0() {
      public Object apply() {
        try {
          return Reflect.call(optimizer, "execute", plan);
        } catch (Exception theQuerysOwn) {
          return null;
        }
      }
    });
  }

  private static List sources(Object plan) throws Exception {
    List found = new ArrayList();
    for (Object leaf : list(plan, "collectLeaves")) if (Reflect.test(leaf, "isStreaming") && !kind(leaf).equals("CTERelationRef")) found.add(leaf);
    return found;
  }

  /** Equal leaves are one source. */
  private static boolean hasSameSources(List before, List now) throws Exception {
    if (before.size() != now.size()) return false;
    for (int i = 0; i < before.size(); i++) {
      if (before.indexOf(before.get(i)) != now.indexOf(now.get(i)) || !Boolean.TRUE.equals(Reflect.call(before.get(i), "sameResult", now.get(i)))) return false;
    }
    return true;
  }

  static boolean hasState(Object plan) throws Exception {
    return Reflect.test(plan, "isStreaming") && !statefulSteps(plan, new ArrayList()).isEmpty();
  }

  private static List statefulSteps(Object plan, List found) throws Exception {
    if (joinsStreams(plan) || (kind(plan).matches(STATEFUL) && Reflect.test(plan, "isStreaming"))) found.add(plan);
    for (Object child : list(plan, "children")) statefulSteps(child, found);
    return found;
  }

  /** The ids of the stored aggregate calls, which the optimizer and Spa's rewrites keep. */
  private static List totals(Object plan) throws Exception {
    List all = new ArrayList();
    for (Object step : statefulSteps(plan, new ArrayList())) {
      Map calls = new LinkedHashMap();
      for (Object each : kind(step).equals("Aggregate") ? list(step, "aggregateExpressions") : new ArrayList()) callsIn(each, calls);
      all.addAll(calls.values());
    }
    return all;
  }

  private static Map callsIn(Object expression, Map calls) throws Exception {
    if (kind(expression).equals("AggregateExpression")) calls.putIfAbsent(keyOf(expression), Reflect.call(expression, "resultId"));
    else for (Object child : list(expression, "children")) callsIn(child, calls);
    return calls;
  }

  private static List state(Object plan) throws Exception {
    List state = totals(plan);
    for (Object step : statefulSteps(plan, new ArrayList())) {
      state.add(kind(step));
      if (kind(step).equals("Aggregate")) state.add(described(list(step, "groupingExpressions"), false));
      if (kind(step).startsWith("Deduplicate")) state.add(described(list(step, "keys"), true));
      for (Object side : joinsStreams(step) ? list(step, "children") : new ArrayList()) state.add(described(list(side, "output"), true));
    }
    return state;
  }

  private static List described(List columns, boolean withNames) throws Exception {
    List all = new ArrayList();
    for (Object each : columns) {
      String name = withNames ? (String) Reflect.call(each, "name") : "";
      all.add((name.matches("pythonUDF\\d+|" + RowFilter.PREFIX + ".*") ? "" : name) + " " + ((DataType) Reflect.call(each, "dataType")).catalogString());
    }
    return all;
  }

  /** The names of the UDFs that run beneath a watermark. */
  private static Set calledEarly(Object plan, boolean isBeneath, Set names) throws Exception {
    for (Object each : isBeneath && kind(plan).endsWith("EvalPython") ? list(plan, "udfs") : new ArrayList()) names.add(Reflect.call(each, "name"));
    for (Object child : list(plan, "children")) calledEarly(child, isBeneath || kind(plan).equals("EventTimeWatermark"), names);
    return names;
  }
}
