import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.types.DataTypes;

/**
 * Drops a row before the windows, the limit, the watermark or the `dropDuplicates` that it has just passed. The
 * other rows' ranks and totals are then those of the input without it, and the next row takes its place.
 */
public class EarlyDrop extends Fallible {
  static final String POSITION = RowFilter.PREFIX + "position";

  /** From the top of the plan to the step's place. */
  private final List nodes;
  private final RowPath path;
  /** Null, or what picks the first rows of each group. Spark evaluates no later one, so none of those is dropped. */
  private final FirstRows first;
  private final List values = new ArrayList(), parts = new ArrayList();

  private static class FirstRows {
    List keys = new ArrayList(), order = new ArrayList();
    long count = 1;
  }

  private EarlyDrop(List nodes, RowPath path, FirstRows first) {
    this.nodes = new ArrayList(nodes);
    this.path = path;
    this.first = first;
  }

  /** The places where a value over this plan might be tested, lowest first. */
  static List placesIn(Object plan, boolean isInStream) throws Exception {
    List places = new ArrayList(), nodes = new ArrayList();
    if (!hasPlace(plan)) return places;
    long limit = -1;
    for (RowPath path = new RowPath(plan); list(path.at, "children").size() == 1; ) {
      Object node = path.at;
      String kind = kind(node);
      RowPath below = path.into(0);
      nodes.add(node);
      FirstRows first = new FirstRows();
      if (limit >= 0 && !kind.equals("Project")) {
        if (!kind.equals("Sort") || !Reflect.test(node, "global") || !below.laterConditions().isEmpty()) break;
        first.order = list(node, "order");
        first.count = limit;
      } else if (kind.equals("Deduplicate")) {
        first.keys = list(node, "keys");
        if (!below.laterConditions().isEmpty()) break;
      } else if (kind.equals("Window") && !below.laterConditions().isEmpty()) {
        List later = below.laterConditions();
        first.count = later.size() == 1 ? highestRowNumber(path.lowered(later.get(0)), node) : -1;
        if (first.count < 0) break;
        first.keys = list(node, "partitionSpec");
        first.order = list(node, "orderSpec");
      } else {
        if (!kind.matches("Window|Filter|(Global|Local)Limit|EventTimeWatermark") && !isPassed(node)) break;
        if (kind.equals("Filter") && RowPath.isSpas(node)) break;
        if (kind.equals("LocalLimit")) limit = constant(Reflect.call(node, "limitExpr"));
        if (kind.matches("Window|LocalLimit|EventTimeWatermark") && below.laterConditions().isEmpty()) places.add(0, new EarlyDrop(nodes, below, null));
        path = below;
        continue;
      }
      if (!isInStream) places.add(0, new EarlyDrop(nodes, below, first));
      break;
    }
    return places;
  }

  static boolean hasPlace(Object node) throws Exception {
    if (kind(node).matches("Window|GlobalLimit|Deduplicate")) return !Reflect.test(node, "isStreaming");
    if (kind(node).equals("EventTimeWatermark")) return true;
    return (kind(node).equals("Filter") || isPassed(node)) && hasPlace(Reflect.call(node, "child"));
  }

  /** A stream's sliding windows copy each row. */
  private static boolean isPassed(Object node) throws Exception {
    return RowPath.passesEachRow(node) || (kind(node).equals("Expand") && Reflect.test(node, "isStreaming"));
  }

  private static long constant(Object expression) {
    Object value = ((Expression) expression).foldable() ? ((Expression) expression).eval(null) : null;
    return value instanceof Integer || value instanceof Long ? ((Number) value).longValue() : -1;
  }

  /** -1 unless the condition keeps the first rows by this window's `row_number`. */
  private static long highestRowNumber(Object condition, Object window) throws Exception {
    if (condition == null || !kind(condition).matches("EqualTo|LessThan(OrEqual)?")) return -1;
    Object column = children(condition).get(0);
    long bound = constant(children(condition).get(1)) - (kind(condition).equals("LessThan") ? 1 : 0);
    if (!(column instanceof Attribute) || (kind(condition).equals("EqualTo") && bound != 1)) return -1;
    for (Object each : list(window, "windowExpressions")) if (idOf(each).equals(idOf(column)) && holds(each, "RowNumber")) return bound;
    return -1;
  }

  /** Whether it could. The value is then safe to compute where it stands. */
  boolean add(Object value, List ownParts) throws Exception {
    if (path.lowered(value) == null) return false;
    values.add(path.whereReached(value));
    parts.add(path.loweredParts(ownParts));
    return true;
  }

  boolean isEmpty() {
    return values.isEmpty();
  }

  /** The whole plan, with the step in its place. */
  Object inserted(DropPlan walk) throws Exception {
    Object input = path.at, ahead = null, isReached = null;
    if (first != null) {
      input = withGoodRowsAhead(input);
      List output = list(input, "output");
      ahead = output.get(output.size() - 1);
      isReached = expression("LessThan", ahead, literal(Long.valueOf(first.count), DataTypes.LongType));
    }
    DropStep step = new DropStep(walk.rules, input);
    for (int i = 0; i < values.size(); i++) walk.guard(step, RowPath.onlyIf(isReached, values.get(i)), (List) parts.get(i));
    Object plan = walk.built(step);
    int last = nodes.size() - 1;
    if (kind(nodes.get(last)).equals("Sort")) { // or a later row could win a tie
      List order = new ArrayList(first.order);
      order.add(ascending(ahead));
      plan = withChildren(withArgument(nodes.get(last--), 0, seq(order)), Collections.singletonList(plan));
    }
    plan = plan("Project", seq(list(path.at, "output")), plan);
    for (int i = last; i >= 0; i--) plan = withChildren(nodes.get(i), Collections.singletonList(plan));
    return plan;
  }

  /** Its last column counts the earlier rows of the group on which nothing fails. */
  private Object withGoodRowsAhead(Object input) throws Exception {
    Object tried = alias(RowPath.onlyIf(expression("IsNotNull", Attempts.caught(DropStep.struct(values.toArray()))), number(1)), RowFilter.PREFIX + "sound", null);
    Object position = alias(expression("MonotonicallyIncreasingID"), POSITION, null);
    List order = new ArrayList(first.order);
    order.add(ascending(Reflect.call(position, "toAttribute")));
    Object rows = Reflect.module(EXPRESSIONS + "RowFrame"), start = Reflect.module(EXPRESSIONS + "UnboundedPreceding");
    Object frame = expression("WindowSpecDefinition", seq(first.keys), seq(order), expression("SpecifiedWindowFrame", rows, start, number(-1)));
    Object count = OperatorEvaluation.call("Count", seqOf(new Object[] {Reflect.call(tried, "toAttribute")}));
    Object ahead = alias(expression("WindowExpression", count, frame), RowFilter.PREFIX + "ahead", null);
    input = DropStep.extended(input, Arrays.asList(new Object[] {tried, position}));
    return plan("Window", seqOf(new Object[] {ahead}), seq(first.keys), seq(order), input);
  }

  private static Object ascending(Object column) throws Exception {
    return expression("SortOrder", column, Reflect.module(EXPRESSIONS + "Ascending"), Reflect.module(EXPRESSIONS + "NullsFirst"), seqOf());
  }
}
