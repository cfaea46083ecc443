import java.util.*;

/** A digest of an expression and the rows that it is evaluated on, whichever other columns an action reads. */
public class RowIdentity extends Fallible {
  private final Map known = new IdentityHashMap();
  private final Set applied = Collections.newSetFromMap(new IdentityHashMap());

  /** Its filter is in the plan from now on. */
  void noteApplied(StepColumn condition) {
    applied.add(condition);
  }

  String of(StepRows rows, Object expression) throws Exception {
    Set conditions = new TreeSet(), read = ids(list(expression, "references"));
    for (Object each : rows.conditions) {
      StepColumn condition = (StepColumn) each;
      // Spark infers such a test from what follows, and the expression would not have failed on a null.
      boolean isInferred = condition.isCondition && kind(condition.expression).equals("IsNotNull") && read.containsAll(ids(list(condition.expression, "references")));
      if (!isInferred && (!condition.isCondition || !condition.isDue || applied.contains(condition))) conditions.add(of(condition));
    }
    List sources = new ArrayList();
    for (Object each : attributesIn(expression, new ArrayList())) sources.add(rows.column(each));
    return digest(textOf(expression, sources) + conditions + shapeOf(rows, rows.plan));
  }

  private String of(StepColumn column) throws Exception {
    if (!known.containsKey(column)) {
      String name = column.attribute == null || column.expression != null ? "" : column.attribute.name();
      known.put(column, digest(name + " " + column.place + textOf(column.expression == null ? column.written : column.expression, column.sources)));
    }
    return (String) known.get(column);
  }

  private String textOf(Object expression, List sources) throws Exception {
    StringBuilder text = new StringBuilder(expression == null ? "" : expression.toString().replaceAll("#\\d+|@\\p{XDigit}+", ""));
    for (Object source : sources) text.append(of((StepColumn) source));
    return text.toString();
  }

  private String shapeOf(StepRows rows, Object plan) throws Exception {
    List children = list(plan, "children");
    if (children.isEmpty()) return "" + Graph.leafHash(plan);
    String kind = kind(plan);
    boolean isOurs = kind.equals("Generate") && Reflect.call(plan, "generatorOutput").toString().contains(RowFilter.PREFIX);
    StringBuilder shape = new StringBuilder(isOurs || kind.matches("Project|Filter") ? "" : kind);
    if (kind.matches(".*Limit|Offset|Sample")) shape.append(Reflect.call(plan, "argString", Integer.valueOf(25)));
    // These decide which rows a limit gets, and which of several duplicates is kept.
    for (Object key : kind.matches("Sort|Deduplicate") ? list(plan, "expressions") : new ArrayList()) {
      List sources = new ArrayList();
      for (Object each : attributesIn(key, new ArrayList())) if (rows.column(each) != null) sources.add(rows.column(each));
      shape.append(textOf(key, sources));
    }
    for (Object child : children) shape.append(shapeOf(rows, child));
    return shape.toString();
  }

  private static String digest(String text) throws Exception {
    return UUID.nameUUIDFromBytes(text.getBytes("UTF-8")).toString();
  }
}
