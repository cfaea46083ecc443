import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.types.DataTypes;

/**
 * Rebuilds a plan so that a subclass evaluates each expression that can fail, on the rows and in the
 * order that Spark would. This half takes expressions apart, and `OperatorEvaluation` operators.
 */
public abstract class Evaluation extends Fallible {
  /** For each correlated subquery that is being rebuilt, what it computes from the outer row alone. */
  private final ArrayDeque outerValues = new ArrayDeque();
  /** The outer row's side of the latest equality, which Spark makes a join's key and so computes for every row. */
  private Object outerKey;

  /** Whether to compute other values of the outer row too, though Spark does so only if it has a partner. */
  boolean takesEveryOuterRow() {
    return true;
  }
  /** The operator whose expressions are being taken apart, and the doubt that later ones cast on it. */
  Object step;
  String doubt;

  /** Makes `rows.plan` apply the conditions among these, and gain the others as columns. */
  abstract void evaluate(StepRows rows, List due) throws Exception;

  /** The rows of a query that stands alone, if these of its columns are used. Null is all. */
  abstract StepRows query(Object plan, Set used, String doubt) throws Exception;

  /** The value of a scalar subquery, whose plan is `rebuilt` by now. */
  Expression scalar(StepRows rows, Expression written, Expression rebuilt, List sources) throws Exception {
    return computedApart(rows, rebuilt, written, sources).attribute;
  }

  /** A subquery that these rows read has just been rebuilt. */
  void afterSubquery(StepRows rows) throws Exception {}

  StepColumn column(StepRows rows, Object named, Expression value) throws Exception {
    StepColumn column = new StepColumn();
    column.attribute = ((NamedExpression) named).toAttribute();
    column.expression = value;
    column.step = step;
    column.row = rows.visible;
    for (Object each : attributesIn(value, new ArrayList())) column.sources.add(rows.column(each));
    column.varies = varies(value);
    for (Object each : column.sources) column.varies |= ((StepColumn) each).varies;
    column.doubt = column.varies ? "MAY_DIFFER" : doubt;
    rows.add(column);
    return column;
  }

  StepColumn unnamed(StepRows rows, Expression value, Expression written) throws Exception {
    StepColumn column = column(rows, alias(value, "_spa_value", null), value);
    column.written = written;
    return column;
  }

  /** The columns of a projection, each with the number of times that later steps use it. */
  void project(StepRows rows, List items, Map uses) throws Exception {
    List visible = new ArrayList(), safe = new ArrayList();
    for (Object item : items) {
      if (!(item instanceof Alias)) {
        visible.add(rows.column(item));
        continue;
      }
      Integer count = (Integer) uses.get(idOf(item));
      Expression value = ((Alias) item).child();
      boolean isCorrelated = holds(value, "OuterReference");
      if (count == null && (isCorrelated || holdsApart(value) || !value.deterministic())) value = nullLike(value);
      else value = isCorrelated ? (Expression) overColumns(rows, value) : lifted(rows, value);
      StepColumn column = column(rows, item, value);
      visible.add(column);
      column.isUsedOnce = count != null && count.intValue() == 1 && value.deterministic();
      if (isCorrelated) addToPlan(rows, column);
      else if (!canFail(value) && value.deterministic() && areInPlan(column.sources)) safe.add(column);
      else if (count != null && !column.isUsedOnce) require(rows, column);
    }
    extend(rows, safe);
    rows.visible = visible;
  }

  void filter(StepRows rows, Expression condition) throws Exception {
    boolean isCorrelated = holds(condition, "OuterReference");
    outerKey = null;
    for (Object side : isCorrelated && kind(condition).matches("EqualTo|EqualNullSafe") ? children(condition) : new ArrayList()) {
      if (ofOuterRow(side) != null && ofOuterRow(condition) == null) outerKey = side;
    }
    // Spark makes a join of a subquery or a correlation only where it stands in a filter.
    boolean staysWhole = isCorrelated || (holdsApart(condition) && !canFail(condition) && !holds(condition, "ScalarSubquery"));
    List sources = new ArrayList();
    Object value = isCorrelated ? overColumns(rows, condition) : staysWhole ? withInputs(rows, condition, sources) : lifted(rows, condition);
    StepColumn column = unnamed(rows, (Expression) value, condition);
    column.isCondition = true;
    rows.conditions.add(column);
    if (staysWhole) {
      requireAll(rows, column.sources);
      flush(rows);
      column.sources.addAll(sources);
    }
    if (staysWhole || (!canFail(value) && rows.due.isEmpty() && areInPlan(column.sources))) rows.plan = plan("Filter", value, rows.plan);
    else require(rows, column);
  }

  /** An operator's expression, over new columns in place of the values in it that can fail. */
  Object overColumns(StepRows rows, Object expression) throws Exception {
    return overColumns(rows, expression, null);
  }

  private Object overColumns(StepRows rows, Object expression, Object guard) throws Exception {
    if (kind(expression).equals("LateralSubquery")) return withInputs(rows, expression, new ArrayList());
    if (kind(expression).equals("OuterReference") || is(expression, "WindowFrame") || ((Expression) expression).foldable()) return expression;
    if (!(expression instanceof Alias) && isValue(expression)) {
      if (!canFail(expression) && !holdsApart(expression)) {
        for (Object each : attributesIn(expression, new ArrayList())) require(rows, rows.column(each));
        return expression;
      }
      Expression value = lifted(rows, (Expression) expression);
      if (guard != null) value = (Expression) expression("If", guard, value, nullLike(value));
      StepColumn column = unnamed(rows, value, (Expression) expression);
      require(rows, column);
      return column.attribute;
    }
    Object outer = outerValues.isEmpty() || expression instanceof Alias ? null : ofOuterRow(expression);
    if (outer != null && isValue(outer) && canFail(outer) && !holdsApart(outer)) {
      if (expression != outerKey && !takesEveryOuterRow()) return expression;
      ((List) outerValues.peek()).add(outer);
      return expression("TryEval", plain(expression));
    }
    if (isApart(expression)) return withInputs(rows, expression, new ArrayList());
    List parts = children(expression);
    if (kind(expression).equals("AggregateExpression") && parts.size() == 2) {
      guard = overColumns(rows, parts.get(1));
      return withParts(expression, Arrays.asList(new Object[] {overColumns(rows, parts.get(0), guard), guard}));
    }
    for (int i = 0; i < parts.size(); i++) parts.set(i, overColumns(rows, parts.get(i), guard));
    return withParts(expression, parts);
  }

  /** The same over the outer query's columns, or null if it reads the subquery's. */
  private static Object ofOuterRow(Object expression) throws Exception {
    if (kind(expression).equals("OuterReference")) return Reflect.call(expression, "e");
    if (expression instanceof Attribute) return null;
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, ofOuterRow(parts.get(i)));
    return parts.contains(null) ? null : withParts(expression, parts);
  }

  /** The expression over new columns that hold the results of its UDFs and subqueries. */
  private Expression lifted(StepRows rows, Expression expression) throws Exception {
    return lifted(rows, expression, varies(expression) && canFail(expression));
  }

  private Expression lifted(StepRows rows, Expression part, boolean liftsRandom) throws Exception {
    if (isApart(part) || (liftsRandom && !part.deterministic() && !canFail(part) && attributesIn(part, new ArrayList()).isEmpty())) {
      List sources = new ArrayList();
      Expression rebuilt = (Expression) withInputs(rows, part, sources);
      if (kind(part).equals("ScalarSubquery")) return scalar(rows, part, rebuilt, sources);
      return computedApart(rows, rebuilt, part, sources).attribute;
    }
    List parts = children(part);
    for (int i = 0; i < parts.size(); i++) parts.set(i, lifted(rows, (Expression) parts.get(i), liftsRandom));
    return withParts(part, parts);
  }

  /** With its UDFs' arguments as columns, and its subqueries rebuilt. `sources` gains the columns of those. */
  private Object withInputs(StepRows rows, Object expression, List sources) throws Exception {
    if (is(expression, "SubqueryExpression")) {
      boolean asksIfAny = kind(expression).equals("Exists");
      Object own = step;
      String ownDoubt = doubt;
      outerValues.push(new ArrayList());
      boolean stopsEarly = asksIfAny && children(expression).isEmpty();
      StepRows inner = query(Reflect.call(expression, "plan"), asksIfAny ? new HashSet() : null, stopsEarly ? "SPARED" : null);
      Object plan = withoutMarks(inner);
      sources.addAll(inner.visible);
      sources.addAll(inner.conditions);
      step = own;
      doubt = ownDoubt;
      for (Object value : (List) outerValues.pop()) if (rows.columns.keySet().containsAll(ids(list(value, "references")))) overColumns(rows, value);
      for (Object each : attributesIn(expression, new ArrayList())) require(rows, rows.column(each));
      afterSubquery(rows);
      return Reflect.call(expression, "withNewPlan", plan);
    }
    boolean takesArguments = kind(expression).matches("PythonUDF|InSubquery");
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) {
      Object part = parts.get(i);
      parts.set(i, takesArguments && !is(part, "SubqueryExpression") ? overColumns(rows, part) : withInputs(rows, part, sources));
    }
    return withParts(expression, parts);
  }

  StepColumn computedApart(StepRows rows, Expression value, Expression written, List sources) throws Exception {
    StepColumn column = unnamed(rows, value, written);
    addToPlan(rows, column);
    column.varies |= varies(written);
    if (!sources.isEmpty()) column.sources.add(mixture(sources));
    return column;
  }

  /** Stands for what is made of many rows of these columns. */
  static StepColumn mixture(List sources) {
    StepColumn column = new StepColumn();
    column.sources.addAll(sources);
    column.mixesRows = true;
    return column;
  }

  private void addToPlan(StepRows rows, StepColumn column) throws Exception {
    requireAll(rows, column.sources);
    flush(rows);
    extend(rows, Collections.singletonList(column));
  }

  private static void extend(StepRows rows, List columns) throws Exception {
    List values = new ArrayList();
    for (Object each : columns) values.add(((StepColumn) each).expression);
    extend(rows, columns, values);
  }

  static void extend(StepRows rows, List columns, List values) throws Exception {
    if (columns.isEmpty()) return;
    List items = list(rows.plan, "output");
    for (int i = 0; i < columns.size(); i++) {
      StepColumn column = (StepColumn) columns.get(i);
      Alias item = named(values.get(i), column.attribute);
      column.attribute = item.toAttribute();
      column.isInPlan = true;
      items.add(item);
    }
    rows.plan = plan("Project", seq(items), rows.plan);
  }

  static Alias named(Object value, Attribute like) throws Exception {
    return (Alias) expression("Alias", value, like.name(), like.exprId(), like.qualifier(), scala.Option.apply(like.metadata()), seqOf());
  }

  private static boolean areInPlan(List columns) {
    for (Object each : columns) if (!((StepColumn) each).isInPlan) return false;
    return true;
  }

  static void require(StepRows rows, StepColumn column) {
    if (column.isInPlan || column.isDue) return;
    column.isDue = true;
    rows.due.add(column);
  }

  private static void requireAll(StepRows rows, List columns) {
    for (Object each : columns) require(rows, (StepColumn) each);
  }

  /** Only so that a later step's rows are whole. */
  private static void requireUnused(StepRows rows, StepColumn column) {
    if (column.isInPlan || column.isDue) return;
    for (Object each : column.sources) requireUnused(rows, (StepColumn) each);
    column.isUnused = true;
    require(rows, column);
  }

  void flush(StepRows rows) throws Exception {
    List due = rows.due;
    rows.due = new ArrayList();
    if (!due.isEmpty()) evaluate(rows, due);
  }

  /** Computes the visible columns. Spark may put the `used` ones off until a later operator, with that doubt. */
  void finish(StepRows rows, Set used, String doubtIfPutOff) throws Exception {
    for (Object each : rows.visible) {
      StepColumn column = (StepColumn) each;
      if (column.isInPlan || column.isDue || !used.contains(column.attribute.exprId())) continue;
      if (column.doubt == null) column.doubt = doubtIfPutOff;
      require(rows, column);
    }
    for (Object each : rows.visible) requireUnused(rows, (StepColumn) each);
    flush(rows);
  }

  static List attributesOf(List columns) {
    List attributes = new ArrayList();
    for (Object each : columns) attributes.add(((StepColumn) each).attribute);
    return attributes;
  }

  /** The plan of finished rows with just the user's columns, and so without the rows that are marked. */
  static Object withoutMarks(StepRows rows) throws Exception {
    List output = attributesOf(rows.visible);
    Object plan = unmarked(rows);
    return output.equals(list(plan, "output")) ? plan : plan("Project", seq(output), plan);
  }

  static Object unmarked(StepRows rows) throws Exception {
    return rows.marks == null ? rows.plan : plan("Filter", expression("EqualTo", marksOf(rows), noMarks()), rows.plan);
  }

  static Object marksOf(StepRows rows) throws Exception {
    return rows.marks == null ? noMarks() : expression("Coalesce", seqOf(rows.marks, noMarks()));
  }

  private static Object noMarks() {
    return new Literal(Long.valueOf(0), DataTypes.LongType);
  }

  /** As the user wrote it, without the columns that were made of its parts. */
  static Expression written(StepRows rows, Object expression) throws Exception {
    StepColumn column = expression instanceof Attribute ? rows.column(expression) : null;
    if (column != null) return column.written == null ? (Expression) expression : written(rows, column.written);
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, written(rows, parts.get(i)));
    return withParts(expression, parts);
  }
}
