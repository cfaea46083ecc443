import java.util.*;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkThrowable;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.*;

/**
 * Gives the steps of a failed micro-batch what they knew from earlier batches. It only reads the state.
 *
 * Each method returns null where it cannot be sure of the rows that the step gave in the stream.
 */
public class BatchState extends Fallible {
  private final Object execution, session;
  private final List operators;
  final long batch;

  BatchState(Object execution, Object session) throws Exception {
    this.execution = execution;
    this.session = session;
    Object last = Reflect.call(execution, "lastExecution");
    batch = ((Number) Reflect.call(last, "currentBatchId")).longValue();
    operators = operatorsOf(last);
  }

  /** None if Spark refused to plan the batch, as it does when the state has another schema. */
  private static List operatorsOf(Object batch) throws Exception {
    try {
      return StageMatch.nodes(Reflect.call(batch, "executedPlan"));
    } catch (Exception error) {
      if (error instanceof SparkThrowable) return new ArrayList();
      throw error;
    }
  }

  boolean appends() throws Exception {
    return kind(Reflect.call(execution, "outputMode")).equals("Append");
  }

  // Duplicates.

  /** The rows of `input` that are in time, and the first with their key. `step` is the stream's. */
  Object deduplicated(Object step, Object input) throws Exception {
    List keys = list(step, "keys"), alike = new ArrayList();
    for (Object each : operators) {
      if (kind(each).startsWith("StreamingDeduplicate") && namesOf(list(each, "keyExpressions")).equals(namesOf(keys))) alike.add(each);
    }
    if (alike.size() != 1 || !hasAllInput(alike.get(0))) return null;
    Object seen = stored(alike.get(0), false);
    if (seen == null) return null;
    Object rows = plan("Deduplicate", seq(keys), inTime(input, Reflect.call(step, "child"), alike.get(0)));
    return join(rows, seen, "LeftAnti", keys, list(seen, "output"));
  }

  private static List namesOf(List columns) throws Exception {
    List names = new ArrayList();
    for (Object each : columns) names.add(Reflect.call(each, "name"));
    return names;
  }

  // Joins of two streams.

  /** The pairs of which both rows are in this batch. The stream made these, and perhaps more. */
  Object paired(Object step, List sides) throws Exception {
    List joins = new ArrayList(), written = list(step, "children");
    for (Object each : operators) if (kind(each).equals("StreamingSymmetricHashJoinExec")) joins.add(each);
    if (joins.size() != 1) return null;
    Object pairs = withChildren(step, Arrays.asList(new Object[] {
      inTime(sides.get(0), written.get(0), joins.get(0)), inTime(sides.get(1), written.get(1), joins.get(0))}));
    boolean isOuter = kind(Reflect.call(step, "joinType")).endsWith("Outer");
    return isOuter ? withArgument(pairs, 2, Reflect.module("org.apache.spark.sql.catalyst.plans.Inner")) : pairs;
  }

  /** Without those that the operator dropped as late. The `written` plan still has its watermark. */
  private Object inTime(Object rows, Object written, Object operator) throws Exception {
    List millis = list(operator, "eventTimeWatermarkForLateEvents");
    if (batch == 0 || millis.isEmpty()) return rows;
    for (Object each : list(written, "output")) {
      if (!((Attribute) each).metadata().contains("spark.watermarkDelayMs")) continue;
      Object time = typeOf(each) instanceof StructType ? expression("GetStructField", each, Integer.valueOf(1)) : each;
      return without(rows, notAfter(time, Long.valueOf(((Number) millis.get(0)).longValue() * 1000L)));
    }
    return rows;
  }

  private static Object notAfter(Object time, Object micros) throws Exception {
    return expression("LessThanOrEqual", time, new Literal(micros, typeOf(time)));
  }

  /** Spark's own test compares a timestamp with a long, which its analyzer would refuse. */
  private static Object typed(Object test) throws Exception {
    return notAfter(children(test).get(0), ((Literal) children(test).get(1)).value());
  }

  // Aggregates.

  /** What the aggregate makes of each group's totals over all batches. A join leads back to this batch's rows. */
  Object aggregated(Object step) throws Exception {
    List keys = list(step, "groupingExpressions"), calls = callsIn(step);
    for (Object last : operators) {
      Object save = kind(last).endsWith("AggregateExec") ? beneath(last) : null;
      if (save == null || !kind(save).equals("StateStoreSaveExec") || list(save, "keyExpressions").size() != keys.size()) continue;
      List columns = new ArrayList(), values = new ArrayList();
      List output = new ArrayList(list(save, "keyExpressions"));
      output.addAll(list(last, "aggregateAttributes"));
      for (int i = 0; i < keys.size(); i++) values.add(typeOf(output.get(i)).sameType(typeOf(keys.get(i))) ? output.get(i) : null);
      for (Object call : calls) values.add(totalOf(call, calls, list(last, "aggregateAttributes")));
      if (calls.isEmpty() || values.contains(null) || !hasAllInput(beneath(beneath(save)))) continue;

      List parts = new ArrayList(keys);
      parts.addAll(calls);
      for (int i = parts.size() - 1; i >= 0; i--) {
        values.set(i, alias(values.get(i), ExpressionEdit.withoutIds(parts.get(i)), null));
        boolean isRepeat = false;
        for (int n = keys.size(); n < i; n++) isRepeat |= areEqual(parts.get(n), parts.get(i));
        if (!isRepeat) continue;
        parts.remove(i);
        values.remove(i);
      }
      Object merged = withArgument(withArgument(last, 7, seq(output)), 8, Reflect.call(queryOf(groups(save)), "executedPlan"));
      Object totals = opaque(plan("Project", seq(values), leaf(Reflect.call(merged, "execute"), output)));
      columns.addAll(list(totals, "output"));

      Object own = withArgument(step, 1, seq(named(keys)));
      Object rows = keys.isEmpty() ? totals : plan("Project", seq(columns), join(own, totals, "RightOuter", list(own, "output"), columns));
      List results = list(step, "aggregateExpressions");
      for (int i = 0; i < results.size(); i++) {
        Object result = results.get(i), value = kind(result).equals("Alias") ? Reflect.call(result, "child") : result;
        results.set(i, alias(overColumns(value, parts, columns), (String) Reflect.call(result, "name"), result));
      }
      return plan("Project", seq(results), rows);
    }
    return null;
  }

  /** The aggregate's keys and calls, and nothing that it makes of them. */
  static Object bare(Object step) throws Exception {
    List parts = list(step, "groupingExpressions");
    parts.addAll(callsIn(step));
    return withArgument(step, 1, seq(named(parts)));
  }

  /** Whether the step computes something that can fail. Of an aggregate, only what it makes of its totals. */
  static boolean mayFail(Object step) throws Exception {
    List given = new ArrayList(), constants = new ArrayList();
    if (kind(step).equals("Aggregate")) given.addAll(list(step, "groupingExpressions"));
    given.addAll(callsIn(step));
    for (Object each : given) constants.add(Reflect.call(alias(each, "total", null), "toAttribute"));
    for (Object each : list(step, "expressions")) {
      Object value = overColumns(each, given, constants);
      if (canFail(value) || kinds(value).contains("Python")) return true;
    }
    return false;
  }

  private static List callsIn(Object step) throws Exception {
    List calls = new ArrayList();
    for (Object part : ExpressionEdit.partsOf(step)) if (kind(part).equals("AggregateExpression")) calls.add(part);
    return calls;
  }

  private static List named(List parts) throws Exception {
    List named = new ArrayList();
    for (Object each : parts) named.add(alias(each, ExpressionEdit.withoutIds(each), null));
    return named;
  }

  private static Object overColumns(Object value, List parts, List columns) throws Exception {
    for (int i = 0; i < parts.size(); i++) if (areEqual(value, parts.get(i))) return columns.get(i);
    List inner = children(value);
    for (int i = 0; i < inner.size(); i++) inner.set(i, overColumns(inner.get(i), parts, columns));
    return withParts(value, inner);
  }

  private static boolean areEqual(Object one, Object other) throws Exception {
    return ((Boolean) Reflect.call(one, "semanticEquals", other)).booleanValue();
  }

  /** Spark computes equal calls once, and sums short decimals as integers. */
  private static Object totalOf(Object call, List calls, List totals) throws Exception {
    for (Object equal : calls) {
      for (Object total : areEqual(call, equal) ? totals : new ArrayList()) {
        if (!id(total).equals(Reflect.call(equal, "resultId"))) continue;
        if (typeOf(total).sameType(typeOf(call))) return total;
        if (!(typeOf(call) instanceof DecimalType && typeOf(total) instanceof LongType)) return null;
        DecimalType type = (DecimalType) typeOf(call);
        return expression("MakeDecimal", total, Integer.valueOf(type.precision()), Integer.valueOf(type.scale()), Boolean.FALSE);
      }
    }
    return null;
  }

  /** The keys and buffers of the groups that this batch gives out. Before Spark 4, only those that it adds to. */
  private Object groups(Object save) throws Exception {
    Object merging = Reflect.call(save, "child");
    List columns = list(merging, "output"), keys = list(save, "keyExpressions");
    String mode = kind(list(save, "outputMode").get(0));
    Object rows = leaf(Reflect.call(merging, "execute"), columns);
    if (!mode.equals("Complete")) for (Object late : list(save, "watermarkExpressionForLateEvents")) rows = without(rows, typed(late));
    Object earlier = mode.equals("Update") ? null : stored(save, true);
    if (earlier != null && list(earlier, "output").size() == columns.size()) {
      rows = plan("Union", seqOf(rows, join(earlier, rows, "LeftAnti", list(earlier, "output").subList(0, keys.size()), keys)));
    }
    if (mode.equals("Append")) for (Object closed : list(save, "watermarkExpressionForEviction")) rows = plan("Filter", typed(closed), rows);
    return rows;
  }

  /** The next operator that does more than sort, or generate code. */
  private static Object beneath(Object operator) throws Exception {
    Object child = Reflect.call(operator, "child");
    return kind(child).matches("InputAdapter|WholeStageCodegenExec|SortExec") ? beneath(child) : child;
  }

  // All of them.

  /** Whether the shuffle beneath is whole. If not, the batch failed before it came to this operator. */
  private boolean hasAllInput(Object operator) throws Exception {
    Object below = beneath(operator);
    while (kind(below).matches(".*AggregateExec|ProjectExec|FilterExec")) below = beneath(below);
    ShuffleDependency shuffle = kind(below).equals("ShuffleExchangeExec") ? (ShuffleDependency) Reflect.field(below, "shuffleDependency") : null;
    if (shuffle == null) return false;
    Object tracker = Reflect.call(Reflect.call(shuffle.rdd().context(), "taskScheduler"), "mapOutputTracker");
    return ((Number) Reflect.call(tracker, "getNumAvailableOutputs", Integer.valueOf(shuffle.shuffleId()))).intValue() == shuffle.rdd().getNumPartitions();
  }

  /** The operator's state before this batch. Null before Spark 4, which has no reader for it. */
  private Object stored(Object operator, boolean withValues) throws Exception {
    if (batch == 0) return null;
    Object reader = Reflect.call(Reflect.call(session, "read"), "format", "statestore"), state;
    Reflect.call(reader, "option", "batchId", String.valueOf(batch - 1));
    Reflect.call(reader, "option", "operatorId", Reflect.call(Reflect.call(operator, "getStateInfo"), "operatorId").toString());
    try {
      state = Reflect.call(reader, "load", Reflect.call(execution, "resolvedCheckpointRoot"));
    } catch (Exception unreadable) {
      return null;
    }
    String[] columns = withValues ? new String[] {"key.*", "value.*"} : new String[] {"key.*"};
    return opaque(Graph.planOf(Reflect.call(state, "selectExpr", new Object[] {columns})));
  }

  private Object queryOf(Object plan) throws Exception {
    return Reflect.call(datasetFor(session, plan), "queryExecution");
  }

  /** As one source, whose steps are not the user's. */
  private Object opaque(Object plan) throws Exception {
    return leaf(Reflect.call(queryOf(plan), "toRdd"), list(plan, "output"));
  }

  private Object leaf(Object rdd, List columns) throws Exception {
    return Streams.rowsOf(session, rdd, columns);
  }

  private static Object without(Object rows, Object condition) throws Exception {
    return plan("Filter", expression("Not", expression("EqualNullSafe", condition, Literal.TrueLiteral())), rows);
  }

  private static Object join(Object left, Object right, String type, List keys, List others) throws Exception {
    List conditions = new ArrayList();
    for (int i = 0; i < keys.size(); i++) conditions.add(expression("EqualNullSafe", keys.get(i), others.get(i)));
    Object condition = scala.Option.apply(conjunction(conditions));
    Object hint = Reflect.call(Reflect.module(PLANS + "JoinHint"), "NONE");
    return plan("Join", left, right, Reflect.module("org.apache.spark.sql.catalyst.plans." + type), condition, hint);
  }
}
