import java.util.*;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.types.DataType;

/** A replacement for one expression of an analyzed plan. `EditedPlan` puts it in. */
public class ExpressionEdit extends Catalyst {
  Object old;
  Object replacement;
  private Object session;
  private Object step;
  private boolean isRebuilt;
  private String types;

  /** Raises Spark's own error if the column does not fit there. False if it would need a step of its own. */
  public boolean prepare(Object dataset, Object step, Object part, Object column) throws Exception {
    this.session = Reflect.call(dataset, "sparkSession");
    this.step = step;
    old = part;
    for (Object each : partsOf(step)) if (kind(each).equals("AggregateExpression") && list(each, "children").get(0) == part) old = each;
    replacement = resolved(column);
    if (replacement == null) return false;
    DataType wanted = (DataType) Reflect.call(old, "dataType");
    DataType given = (DataType) Reflect.call(replacement, "dataType");
    if (wanted.asNullable().equals(given.asNullable())) return true;
    boolean widens = org.apache.spark.sql.catalyst.expressions.Cast.canUpCast(given, wanted) && !wanted.typeName().startsWith("string");
    if (widens || kind(given).equals("NullType")) replacement = resolved(Reflect.call(column, "cast", wanted.asNullable()));
    else types = given.sql() + "\n" + wanted.sql();
    return true;
  }

  /** Null if the expression keeps its type. Else the new one and the old, each on a line. */
  public String types() {
    return types;
  }

  /** What in this Dataset keeps the expression from taking its new type, or null. */
  public String obstacleIn(Object dataset) throws Exception {
    EditedPlan edited = new EditedPlan(Collections.singletonList(this), session);
    edited.of(Graph.planOf(dataset));
    return edited.types.obstacle;
  }

  /** From now on it is also known where the same code has built it again. */
  public void followCode() {
    isRebuilt = true;
  }

  static List inputOf(Object step) throws Exception {
    List columns = new ArrayList();
    for (Object child : list(step, "children")) columns.addAll(list(child, "output"));
    return columns;
  }

  /** The parts of a step's expressions, or of one expression, each before its own. */
  static List partsOf(Object node) throws Exception {
    List parts = is(node, "Expression") ? new ArrayList(Collections.singletonList(node)) : list(node, "expressions");
    for (int i = 0; i < parts.size(); i++) parts.addAll(list(parts.get(i), "children"));
    return parts;
  }

  /** Null if it would need a step of its own, as a window or a generator does. */
  private Object resolved(Object column) throws Exception {
    final Map outer = new HashMap();
    List columns = inputOf(step);
    for (Object part : partsOf(old)) {
      if (kind(part).equals("OuterReference") && outer.put(id(part), part) == null) columns.add(Reflect.call(part, "toAttribute"));
    }
    Object source = plan("LocalRelation", seq(columns));
    Object value = expressionOf(column);
    if (kind(value).equals("Alias")) value = Reflect.call(value, "child");
    if (!kind(step).equals("Aggregate")) value = overTotals(value, columns);
    Object analyzer = Reflect.call(Reflect.call(session, "sessionState"), "analyzer");
    Object query = Reflect.call(analyzer, "execute", plan("Project", seqOf(alias(value, "replacement", null)), source));
    if (!Reflect.test(query, "resolved")) Reflect.call(analyzer, "checkAnalysis", query);
    if (!kind(Reflect.call(query, "child")).equals("LocalRelation")) return null;
    return Reflect.call(Reflect.call(list(query, "expressions").get(0), "child"), "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return node instanceof AttributeReference ? outer.get(Catalyst.id(node)) : null;
      }
    });
  }

  /** In HAVING and ORDER BY, an aggregate is a column by now, which is named by its text. */
  private static Object overTotals(Object value, List columns) throws Exception {
    final Map totals = new HashMap();
    for (Object each : columns) totals.put(spelling((String) Reflect.call(each, "name")), each);
    return Reflect.call(value, "transformDown", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Catalyst.kind(node).equals("UnresolvedFunction") ? totals.get(ExpressionEdit.spelling(node.toString())) : null;
      }
    });
  }

  static String spelling(String call) {
    return call.replaceAll("#\\d+L?|[`' ]", "").toLowerCase();
  }

  private static Object expressionOf(Object column) throws Exception {
    try {
      return Reflect.call(Reflect.module("org.apache.spark.sql.classic.ColumnNodeToExpressionConverter"), "apply", Reflect.call(column, "node"));
    } catch (ClassNotFoundException beforeSpark4) {
      return Reflect.call(column, "expr");
    }
  }

  private static Object columnOf(Object expression) throws Exception {
    try {
      return Reflect.call(Reflect.module("org.apache.spark.sql.classic.ExpressionUtils"), "column", expression);
    } catch (ClassNotFoundException beforeSpark4) {
      return Reflect.call(Reflect.module("org.apache.spark.sql.Column"), "apply", expression);
    }
  }

  /** The name of its column, if it is a cast that Spark names after the column that it reads. Else null. */
  public String inheritedName() throws Exception {
    Object source = old;
    while (kind(source).equals("Cast")) source = Reflect.call(source, "child");
    for (Object each : source instanceof AttributeReference ? list(step, "expressions") : new ArrayList()) {
      if (!kind(each).equals("Alias") || !Reflect.call(each, "child").equals(old)) continue;
      if (Reflect.call(each, "name").equals(Reflect.call(source, "name"))) return (String) Reflect.call(each, "name");
    }
    return null;
  }

  public Object old() {
    return old;
  }

  /** Whether a column, written in its place, is the old expression. */
  public boolean isOld(Object column) throws Exception {
    Object value = resolved(column);
    return value != null && ((Boolean) Reflect.call(value, "semanticEquals", old)).booleanValue();
  }

  /** Whether the optimizer will move the new expression no further down than it moved the old. */
  public boolean movesAlike() throws Exception {
    List both = Arrays.asList(new Object[] {old, replacement});
    for (Object each : both) {
      if (!Reflect.test(each, "deterministic")) return false;
    }
    return types == null && apart(old).equals(apart(replacement)) && references(both.subList(1, 2)).containsAll(references(both.subList(0, 1)));
  }

  private static Set apart(Object expression) throws Exception {
    Set found = new HashSet();
    for (Object part : partsOf(expression)) {
      if (kind(part).matches("PythonUDF|RaiseError|Sequence|AggregateExpression") || is(part, "SubqueryExpression")) {
        found.add(Reflect.call(part, "canonicalized"));
      }
    }
    return found;
  }

  /** The rows that reach the step. For a join, all pairs. */
  public Object input(Object dataset) throws Exception {
    List children = list(step, "children");
    Object rows = children.get(0);
    if (children.size() == 2) {
      Object cross = Reflect.module("org.apache.spark.sql.catalyst.plans.Cross");
      rows = plan("Join", rows, children.get(1), cross, Reflect.module("scala.None"), Reflect.call(Reflect.module(PLANS + "JoinHint"), "NONE"));
    }
    List definitions = new ArrayList();
    List waiting = new ArrayList(Collections.singletonList(Graph.planOf(dataset)));
    for (int i = 0; i < waiting.size(); i++) {
      if (kind(waiting.get(i)).equals("CTERelationDef")) definitions.add(waiting.get(i));
      waiting.addAll(list(waiting.get(i), "children"));
    }
    return withPlan(dataset, definitions.isEmpty() ? rows : withCtesInlined(plan("WithCTE", rows, seq(definitions)), true));
  }

  /** The old and the new Column over other rows, whose first columns stand for those named. Null if they lack one. */
  public List over(Object rows, List names) throws Exception {
    List input = inputOf(step);
    List inputNames = new ArrayList();
    for (Object each : input) inputNames.add(Reflect.call(each, "name"));
    final List given = new ArrayList();
    for (Object name : names) given.add(((String) name).replace("`", ""));
    final List output = list(Graph.planOf(rows), "output");
    final Map columns = new HashMap();
    for (int i = 0; i < input.size(); i++) {
      int at = names.equals(inputNames) ? i : names.indexOf(inputNames.get(i));
      if (names.equals(inputNames) || (at >= 0 && at == names.lastIndexOf(inputNames.get(i)))) columns.put(id(input.get(i)), output.get(at));
    }
    List found = new ArrayList();
    Object[] both = new Object[] {old, replacement};
    for (int i = 0; i < 2; i++) {
      Object value = Reflect.call(both[i], "transformDown", new Catalyst.Substitution() {
        Object of(Object node) throws Exception {
          if (node instanceof AttributeReference) return columns.get(Catalyst.id(node));
          int at = Catalyst.kind(node).equals("AggregateExpression") ? given.indexOf(ExpressionEdit.nameOf(node)) : -1;
          return at < 0 ? null : output.get(at);
        }
      });
      if (kinds(value).matches(".*(AggregateExpression|OuterReference).*") || !ids(output).containsAll(ids(list(value, "references")))) return null;
      found.add(columnOf(value));
    }
    return found;
  }

  /** That of an aggregate's column in a group's row. */
  static String nameOf(Object call) throws Exception {
    Object unqualified = Reflect.call(call, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return node instanceof AttributeReference ? Reflect.call(node, "withQualifier", Catalyst.seqOf()) : null;
      }
    });
    return ((String) Reflect.call(unqualified, "sql")).replace("`", "");
  }

  /** Whether this is the expression that was edited, or a copy that a self-join, a view or new parsing made. */
  boolean isAt(Object part) throws Exception {
    if (part.getClass() != old.getClass()) return false;
    Object origin = Reflect.call(old, "origin");
    if (isRebuilt) return codeOf(origin).equals(codeOf(Reflect.call(part, "origin"))) && withoutIds(part).equals(withoutIds(old));
    if (!origin.equals(Reflect.call(part, "origin"))) return false;
    boolean isPlaced = false;
    for (Object field : list(origin, "productIterator")) isPlaced |= field instanceof scala.Some;
    return isPlaced ? withoutIds(part).equals(withoutIds(old)) : part.equals(old);
  }

  /** Its text and line. The rest tells when it was built: the JVM's stack, and the cell that was running. */
  private static String codeOf(Object origin) throws Exception {
    StringBuilder code = new StringBuilder();
    for (Object field : list(origin, "productIterator")) {
      Object value = field instanceof scala.Some ? ((scala.Some) field).get() : null;
      if (value instanceof Number || value instanceof String || value instanceof scala.Tuple2) code.append(value).append(' ');
    }
    return code.toString().replaceAll(" in cell \\[\\d+\\]", "");
  }

  /** Its parts in this step. The casts that Spark adds on both sides of `a.n * b.n` differ only in their columns. */
  List partsIn(Object otherStep) throws Exception {
    List alike = new ArrayList(), equal = new ArrayList();
    for (Object part : partsOf(otherStep)) if (isAt(part)) (part.equals(old) ? equal : alike).add(part);
    return equal.isEmpty() ? alike : equal;
  }

  static String withoutIds(Object expression) {
    return expression.toString().replaceAll("#\\d+L?(-T\\d+ms)?", "");
  }

  /** The replacement, reading the columns that such a copy reads. */
  Object replacementFor(Object part, Object otherStep) throws Exception {
    final Map columns = new HashMap();
    List before = inputOf(step);
    List after = inputOf(otherStep);
    for (int i = 0; i < before.size() && before.size() == after.size(); i++) {
      if (Reflect.call(before.get(i), "name").equals(Reflect.call(after.get(i), "name"))) columns.put(id(before.get(i)), after.get(i));
    }
    before = partsOf(old);
    after = partsOf(part);
    for (int i = 0; i < before.size() && before.size() == after.size(); i++) {
      if (kind(before.get(i)).matches("AttributeReference|OuterReference")) columns.put(id(before.get(i)), after.get(i));
    }
    // A stream's failed batch has a column for each of an aggregate's keys and totals.
    for (Object column : kind(otherStep).equals("Aggregate") && !kind(step).equals("Aggregate") ? inputOf(step) : new ArrayList()) {
      for (Object each : partsOf(otherStep)) if (withoutIds(each).equals(Reflect.call(column, "name"))) columns.putIfAbsent(id(column), each);
    }
    return Reflect.call(replacement, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Catalyst.kind(node).matches("AttributeReference|OuterReference") ? columns.get(Catalyst.id(node)) : null;
      }
    });
  }

  /** A Dataset or a writer like this one, with these edits. Null if it has none of their expressions, or cannot take a new type. */
  public Object applied(Object holder, List edits) throws Exception {
    Object dataset = Graph.datasetOf(holder);
    if (dataset == null || dataset instanceof org.apache.spark.rdd.RDD) return null;
    EditedPlan edited = new EditedPlan(edits, session);
    Object plan = edited.of(Graph.planOf(dataset));
    if (plan == Graph.planOf(dataset) || edited.types.obstacle != null) return null;
    return holder == dataset ? withPlan(dataset, plan) : DropRows.copyWith(holder, dataset, withPlan(dataset, plan));
  }
}
