import java.util.*;

/**
 * Finds the columns that can fail and that one reader of a DataFrame computes while another does not.
 *
 * Both must lose the same rows. So the other computes it too, unless the first has filtered its rows:
 * then neither may drop one.
 */
public class SharedColumns extends Fallible {
  private static class Reading {
    Object column, input;
    boolean isRead, isFiltered;
  }

  private final Map byText = new HashMap();
  private final Set computed = new HashSet(), unguarded = new HashSet();
  private final ColumnUse use = new ColumnUse(false);

  /** Takes a query whose filters have not been moved. */
  void note(Object plan, Set needed) throws Exception {
    if (!byText.isEmpty()) return; // a subquery, which was seen with the query around it
    collect(plan, needed, false);
    for (Object alike : byText.values()) {
      for (Object one : (List) alike) for (Object other : (List) alike) compare((Reading) one, (Reading) other);
    }
  }

  private void compare(Reading read, Reading unread) throws Exception {
    if (!read.isRead || unread.isRead || !Boolean.TRUE.equals(Reflect.call(read.input, "sameResult", unread.input))) return;
    if (read.isFiltered) unguarded.add(id(read.column));
    else computed.add(id(unread.column));
  }

  private void collect(Object plan, Set needed, boolean isFiltered) throws Exception {
    use.note(plan, needed);
    for (Object column : kind(plan).equals("Project") ? list(plan, "projectList") : new ArrayList()) {
      if (!canFail(column)) continue;
      Reading reading = new Reading();
      reading.column = column;
      reading.input = Reflect.call(plan, "child");
      reading.isRead = needed.contains(id(column));
      reading.isFiltered = isFiltered;
      String text = column.toString().replaceAll("#\\d+", "");
      if (!byText.containsKey(text)) byText.put(text, new ArrayList());
      ((List) byText.get(text)).add(reading);
    }
    List children = list(plan, "children");
    Collections.reverse(children);
    for (Object child : children) collect(child, use.neededOf(child, plan, needed), isFiltered || kind(plan).equals("Filter"));
    for (Object each : list(plan, "expressions")) collectInSubqueries(each);
  }

  private void collectInSubqueries(Object expression) throws Exception {
    for (Object child : list(expression, "children")) collectInSubqueries(child);
    if (!is(expression, "SubqueryExpression")) return;
    Object plan = Reflect.call(expression, "plan");
    collect(plan, kind(expression).equals("Exists") ? new HashSet() : ids(list(plan, "output")), false);
  }

  /** `uses` is as in `OperatorEvaluation`. */
  Map withComputed(Object node, Map uses) throws Exception {
    Map all = new HashMap(uses);
    for (Object column : kind(node).equals("Project") ? list(node, "projectList") : new ArrayList()) {
      if (computed.contains(id(column))) all.put(id(column), Integer.valueOf(2));
    }
    return all;
  }

  boolean staysUnguarded(StepColumn column) {
    for (Object source : column.sources) if (!((StepColumn) source).isInPlan && staysUnguarded((StepColumn) source)) return true;
    return column.attribute != null && unguarded.contains(column.attribute.exprId());
  }
}
