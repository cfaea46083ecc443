import java.util.*;

/**
 * Gives each join that was written with a comma its conditions from the `WHERE` above it.
 *
 * The optimizer does so only for the query as a whole. Run by itself, such a join is a cross join.
 */
public class CommaJoins extends Catalyst {
  /** The same rows and columns, in its subqueries too. The plan itself if it has no such join. */
  public Object withConditions(Object plan) throws Exception {
    return placed(plan, new ArrayList(), false);
  }

  /** Takes from `pending` what it has placed. With `byName`, nothing above minds the order of its columns. */
  private Object placed(Object original, List pending, boolean byName) throws Exception {
    Object plan = inSubqueries(original);
    String kind = kind(plan);
    if (hasComma(plan)) return rejoined(plan, pending, byName);
    if (kind.equals("Filter") && Reflect.test(Reflect.call(plan, "condition"), "deterministic")) {
      return belowFilter(plan, pending, byName);
    }
    boolean selects = kind.equals("Project") || kind.equals("Aggregate");
    boolean keepsOrder = kind.equals("Join") || kind.equals("Generate") || kind.equals("LateralJoin");
    List children = list(plan, "children");
    for (int i = 0; i < children.size(); i++) {
      List given = passesFilters(plan, i) ? pending : new ArrayList();
      children.set(i, placed(children.get(i), given, selects || (keepsOrder && byName)));
    }
    return withChildren(plan, children);
  }

  private Object inSubqueries(Object plan) throws Exception {
    if (list(plan, "subqueries").isEmpty()) return plan;
    return Reflect.call(plan, "transformExpressionsUp", new Catalyst.Substitution() {
      Object of(Object use) throws Exception {
        if (!Catalyst.is(use, "SubqueryExpression")) return null;
        return Reflect.call(use, "withNewPlan", new CommaJoins().withConditions(Reflect.call(use, "plan")));
      }
    });
  }

  private static boolean passesFilters(Object plan, int child) throws Exception {
    String kind = kind(plan);
    if (kind.equals("Join")) {
      return joinType(plan).matches(child == 0 ? "Inner|Cross|LeftOuter|LeftSemi|LeftAnti" : "Inner|Cross|RightOuter");
    }
    for (Object each : list(plan, "expressions")) if (!Reflect.test(each, "deterministic")) return false;
    return kind.matches("Project|SubqueryAlias|View|Generate|LateralJoin");
  }

  private Object belowFilter(Object filter, List pending, boolean byName) throws Exception {
    List all = conjuncts(Reflect.call(filter, "condition")), own = new ArrayList();
    for (Object each : all) {
      if (canMove(each)) own.add(each);
      if (kind(each).equals("Or")) for (Object common : implied(each)) if (canMove(common)) own.add(common);
    }
    pending.addAll(own);
    Object child = placed(Reflect.call(filter, "child"), pending, byName);
    boolean moved = false;
    for (Object each : own) if (!pending.remove(each)) moved |= all.remove(each);
    if (all.isEmpty()) return child;
    return withChildren(moved ? withArgument(filter, 0, conjunction(all)) : filter, Arrays.asList(new Object[] {child}));
  }

  private static boolean canMove(Object condition) throws Exception {
    List kinds = Arrays.asList(kinds(condition).split(" "));
    String[] staying = {"OuterReference", "PythonUDF", "ScalarSubquery", "Exists", "ListQuery"};
    return Collections.disjoint(kinds, Arrays.asList(staying)) && Reflect.test(condition, "deterministic");
  }

  private static String joinType(Object join) throws Exception {
    return kind(Reflect.call(join, "joinType"));
  }

  /** Whether it is a run of inner joins, of which one has no condition. */
  private static boolean hasComma(Object plan) throws Exception {
    if (!kind(plan).equals("Join") || !joinType(plan).equals("Inner")) return false;
    List on = list(plan, "condition");
    return on.isEmpty() || (canMove(on.get(0)) && hasComma(Reflect.call(plan, "left")));
  }

  /** In the order written, but a table waits until a condition ties it to those before it. */
  private Object rejoined(Object top, List pending, boolean byName) throws Exception {
    List joins = new ArrayList(), tables = new ArrayList(), written = new ArrayList();
    Object joined = top;
    for (; hasComma(joined); joined = Reflect.call(joined, "left")) {
      joins.add(0, joined);
      tables.add(0, placed(Reflect.call(joined, "right"), pending, true));
      for (Object on : list(joined, "condition")) written.addAll(0, conjuncts(on));
    }
    joined = placed(joined, pending, true);
    while (!tables.isEmpty()) {
      int next = 0;
      while (next < tables.size() && ties(written, joined, tables.get(next)).isEmpty() && ties(pending, joined, tables.get(next)).isEmpty()) next++;
      next %= tables.size();
      Object table = tables.remove(next);
      List on = tables.isEmpty() ? new ArrayList(written) : ties(written, joined, table), taken = ties(pending, joined, table);
      written.removeAll(on);
      pending.removeAll(taken);
      on.addAll(taken);
      Object join = withChildren(joins.remove(next), Arrays.asList(new Object[] {joined, table}));
      joined = withArgument(join, 3, Reflect.call(Reflect.module("scala.Option"), "apply", new Object[] {conjunction(on)}));
    }
    if (byName || list(top, "output").equals(list(joined, "output"))) return joined;
    return plan("Project", Reflect.call(top, "output"), joined);
  }

  /** The conditions that read both plans, and nothing else. */
  private static List ties(List conditions, Object left, Object right) throws Exception {
    Set before = ids(list(left, "output")), added = ids(list(right, "output"));
    List found = new ArrayList();
    for (Object each : conditions) {
      Set read = ids(list(each, "references"));
      if (read.removeAll(before) && read.removeAll(added) && read.isEmpty()) found.add(each);
    }
    return found;
  }

  /** What every branch of an `OR` asks for. */
  private static List implied(Object condition) throws Exception {
    String kind = kind(condition);
    if (!kind.matches("And|Or")) return new ArrayList(Collections.singleton(condition));
    List found = implied(Reflect.call(condition, "left")), others = implied(Reflect.call(condition, "right"));
    if (kind.equals("Or")) found.retainAll(others);
    else found.addAll(others);
    return found;
  }
}
