import java.util.*;

/** Tells which of a chain of Datasets first had a plan's node or an expression, or one like it. */
public class Claims extends Catalyst {
  private final Map same = new IdentityHashMap();
  private final Map alike = new HashMap();

  /** Oldest first. */
  public void claim(Object dataset, int number) throws Exception {
    claimPlan(Reflect.call(Reflect.call(dataset, "queryExecution"), "analyzed"), Integer.valueOf(number), true);
  }

  private void claimPlan(Object plan, Integer number, boolean isTop) throws Exception {
    if (same.containsKey(plan)) return;
    // Analysis copies the nodes of a view, and gives new ids to one side of a self-join.
    Object shape = withoutIds(plan);
    Object owner = isTop || !alike.containsKey(shape) ? number : alike.get(shape);
    if (!alike.containsKey(shape)) alike.put(shape, owner);
    note(plan, owner);
    for (Object each : list(plan, "expressions")) claimExpression(each, owner);
    for (Object each : list(plan, "children")) claimPlan(each, number, false);
    for (Object each : list(plan, "subqueries")) claimPlan(each, number, false);
  }

  private void claimExpression(Object expression, Object owner) throws Exception {
    if (same.containsKey(expression) || is(expression, "Attribute")) return;
    note(expression, owner);
    for (Object each : list(expression, "children")) claimExpression(each, owner);
  }

  private void note(Object node, Object owner) throws Exception {
    same.put(node, owner);
    for (Object key : keys(node)) if (!alike.containsKey(key)) alike.put(key, owner);
  }

  /** With its names, and the projections that change nothing, which the canonical form leaves out. */
  private static Object withoutIds(Object plan) throws Exception {
    int idle = 0;
    for (Object at = plan; kind(at).equals("Project"); idle++) {
      Object output = Reflect.call(at, "output");
      at = Reflect.call(at, "child");
      if (!output.equals(Reflect.call(at, "output"))) break;
    }
    return Arrays.asList(new Object[] {kind(plan), Reflect.call(plan, "semanticHash"), Reflect.call(plan, "schema"), Integer.valueOf(idle)});
  }

  /** What survives a rewriting, the most telling first. */
  private static List keys(Object node) throws Exception {
    List keys = new ArrayList();
    if (is(node, "Expression")) {
      keys.add(node);
      if (kind(node).equals("Alias")) keys.add(id(node));
      return keys;
    }
    List inputs = new ArrayList();
    for (Object child : list(node, "children")) inputs.add(ids(list(child, "output")));
    keys.add(Arrays.asList(new Object[] {kind(node), list(node, "expressions"), inputs, ids(list(node, "output"))}));
    if (!list(node, "expressions").isEmpty()) keys.add(Arrays.asList(new Object[] {kind(node), list(node, "expressions")}));
    return keys;
  }

  private Object numberOf(Object node) throws Exception {
    Object number = same.get(node);
    for (Object key : keys(node)) if (number == null) number = alike.get(key);
    if (number != null) return number;
    // A filter that was moved, or a part that was lifted out of its expression.
    for (Object part : list(node, is(node, "Expression") ? "children" : "expressions")) {
      if (number == null && !is(part, "LeafExpression")) number = numberOf(part);
    }
    return number;
  }

  /** JSON: its Dataset's number, what Spark would report of it, and an expression's name and SQL. */
  public String describe(Object node) throws Exception {
    boolean isExpression = is(node, "Expression");
    String context = contextOf(node);
    if (!isExpression) {
      List parts = list(node, "expressions");
      Collections.reverse(parts);
      for (Object part : parts) if (!is(part, "Attribute") && contextOf(part).startsWith("== SQL")) context = contextOf(part);
    }
    return Reflect.json(new Object[] {
      numberOf(node), context, isExpression ? Reflect.call(node, "prettyName") : null, isExpression ? Reflect.call(node, "sql") : null
    });
  }

  private static String contextOf(Object node) throws Exception {
    return (String) Reflect.call(Reflect.call(Reflect.call(node, "origin"), "context"), "summary");
  }
}
