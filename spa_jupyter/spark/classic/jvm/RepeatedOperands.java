import java.util.*;

/**
 * In a join with no keys, computes what reads one side only on that side.
 *
 * Spark evaluates it for every pair. A row that fails would then be counted once for each partner.
 */
public class RepeatedOperands extends Fallible {
  private final List sides;
  private final List[] columns = new List[2];
  private final Map lifted = new HashMap();

  private RepeatedOperands(Object plan) throws Exception {
    sides = list(plan, "children");
    for (int i = 0; i < sides.size(); i++) columns[i] = list(sides.get(i), "output");
  }

  static Object computedOnce(Object plan) throws Exception {
    List children = new ArrayList();
    for (Object child : list(plan, "children")) children.add(computedOnce(child));
    Object node = children.isEmpty() ? plan : withChildren(plan, children);
    if (!hasNoKeys(node) || list(node, "condition").isEmpty()) return node;
    RepeatedOperands operands = new RepeatedOperands(node);
    Object condition = operands.lifted(list(node, "condition").get(0), true);
    if (operands.lifted.isEmpty()) return node;
    for (int i = 0; i < 2; i++) children.set(i, plan("Project", seq(operands.columns[i]), children.get(i)));
    return plan("Project", Reflect.call(node, "output"), withArgument(withChildren(node, children), 3, new scala.Some(condition)));
  }

  static boolean hasNoKeys(Object plan) throws Exception {
    if (!kind(plan).equals("Join")) return false;
    RepeatedOperands operands = new RepeatedOperands(plan);
    for (Object on : list(plan, "condition")) {
      for (Object each : conjuncts(on)) {
        int left = kind(each).matches("EqualTo|EqualNullSafe") ? operands.sideOf(children(each).get(0)) : -1;
        if (left >= 0 && operands.sideOf(children(each).get(1)) == 1 - left) return false;
      }
    }
    return true;
  }

  private int sideOf(Object expression) throws Exception {
    Set read = ids(list(expression, "references"));
    for (int i = 0; i < sides.size(); i++) if (!read.isEmpty() && ids(list(sides.get(i), "output")).containsAll(read)) return i;
    return -1;
  }

  /** A part that is not `certain` to be evaluated only takes the value of an equal one. */
  private Object lifted(Object expression, boolean certain) throws Exception {
    if (!canFail(expression) || kind(expression).matches("LambdaFunction|TryEval")) return expression;
    Object key = keyOf(expression);
    int side = sideOf(expression);
    if (certain && side >= 0 && isValue(expression) && !lifted.containsKey(key)) {
      Object named = alias(expression, RowFilter.PREFIX + "operand", null);
      columns[side].add(named);
      lifted.put(key, Reflect.call(named, "toAttribute"));
    }
    if (lifted.containsKey(key)) return lifted.get(key);
    if (is(expression, "RuntimeReplaceable")) return lifted(plain(expression), certain);
    boolean chooses = is(expression, "ConditionalExpression") || kind(expression).matches("And|Or");
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, lifted(parts.get(i), certain && (i == 0 || !chooses)));
    return withParts(expression, parts);
  }
}
