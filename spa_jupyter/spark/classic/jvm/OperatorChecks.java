import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** States, as checks on each row, what `BIN BY` and `counter_diff` refuse. No expression of the row raises those errors. */
public abstract class OperatorChecks extends OperatorEvaluation {
  /** Each has the condition that a start time went back, the function, and that time. */
  private final List startTimes = new ArrayList();

  /** As `RowTester` would give it. */
  static String errorText(String condition, String message) {
    return "Caused by: org.apache.spark.SparkException: [" + condition + "] " + message + "\n\tat \n";
  }

  /** Each column once. */
  static Map allOf(Object plan) throws Exception {
    Map uses = new HashMap();
    for (Object each : list(plan, "output")) uses.put(idOf(each), Integer.valueOf(1));
    return uses;
  }

  StepRows visit(Object node, Map uses, String doubt) throws Exception {
    if (!kind(node).equals("BinBy")) return super.visit(node, uses, doubt);
    Object child = Reflect.call(node, "child");
    StepRows input = visit(child, allOf(child), doubt);
    this.step = node;
    this.doubt = doubt;
    Object isBackwards = expression("GreaterThan", Reflect.call(node, "rangeStart"), Reflect.call(node, "rangeEnd"));
    refuse(input, isBackwards, isBackwards, isBackwards, errorText("BIN_BY_INVALID_RANGE", "The range starts after its end."));
    finish(input, allOf(child).keySet(), null);
    return rowsOf(withChildren(node, Collections.singletonList(withoutMarks(input))), list(node, "output"), new ArrayList(), null);
  }

  List calls(StepRows input, List calls) throws Exception {
    List found = new ArrayList(calls);
    for (int i = 0; i < calls.size(); i++) {
      Object call = children(calls.get(i)).get(0);
      if (!kind(call).equals("WindowExpression") || !kind(children(call).get(0)).startsWith("CounterDiff")) continue;
      Object function = children(call).get(0), window = children(call).get(1);
      List arguments = children(function);
      Object counter = arguments.get(0);
      Object isNegative = expression("LessThan", counter, Reflect.call(Reflect.module(EXPRESSIONS + "Literal"), "default", typeOf(counter)));
      StepColumn check = refuse(input, isNegative, function, counter, errorText("COUNTER_DIFF_NEGATIVE_COUNTER_VALUE", "A counter is negative."));
      arguments.set(0, expression("If", check.attribute, nullLike(counter), counter));
      if (arguments.size() > 1) {
        Object start = expression("If", expression("IsNull", counter), nullLike(arguments.get(1)), arguments.get(1));
        Object lag = expression("Lag", start, number(1), nullLike(start), Boolean.TRUE);
        Alias before = (Alias) alias(expression("WindowExpression", lag, withArgument(window, 2, Reflect.call(lag, "frame"))), "_spa_before", null);
        found.add(before);
        startTimes.add(new Object[] {expression("LessThan", start, before.toAttribute()), function, arguments.get(1)});
        arguments.set(1, nullLike(start));
      }
      Object lenient = withParts(call, Arrays.asList(new Object[] {withParts(function, arguments), window}));
      found.set(i, named(lenient, ((Alias) calls.get(i)).toAttribute()));
    }
    return found;
  }

  void called(StepRows rows, List keys) throws Exception {
    String error = errorText("COUNTER_DIFF_START_TIME_DECREASED", "A counter's start time is earlier than in the row before.");
    for (Object each : startTimes) refuse(rows, ((Object[]) each)[0], ((Object[]) each)[1], ((Object[]) each)[2], error);
    startTimes.clear();
  }

  /** Blames, in the name of `shown`, the columns of `blamed` in each row where the condition holds. */
  private StepColumn refuse(StepRows rows, Object condition, Object shown, Object blamed, String error) throws Exception {
    StepColumn check = unnamed(rows, (Expression) condition, written(rows, shown));
    check.error = error;
    check.inputs = new ArrayList();
    for (Object each : attributesIn(blamed, new ArrayList())) check.inputs.add(rows.column(each));
    require(rows, check);
    return check;
  }
}
