import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.types.DataTypes;

/** Splits what a step computes into the parts that can fail, each with the row as the user had it there. */
public class FailingParts extends Fallible {
  private static final int MOST_PARTS = 64, LARGEST_DEFINITION = 300;

  /** The ids of the columns that the plan does not really have, as Spark would not have computed them. */
  final Set absent = new HashSet();
  /** For each filter, the projections that it may have been moved beneath, nearest first. */
  final Map projectionsOver = new IdentityHashMap();
  final RowIdentity identities = new RowIdentity();
  private final Set writtenAsNull = new HashSet();
  private final Map shownRows = new IdentityHashMap(), shownColumns = new HashMap();

  void noteColumns(Object project) throws Exception {
    for (Object column : list(project, "projectList")) if (isNull(DropStep.valueOf(column))) writtenAsNull.add(idOf(column));
  }

  private static boolean isNull(Object expression) {
    return expression instanceof Literal && ((Literal) expression).value() == null;
  }

  void startStep() {
    shownRows.clear();
    shownColumns.clear();
  }

  /** With each column that is not yet in the plan written out. */
  static Expression inlined(StepRows rows, Object expression) throws Exception {
    if (expression instanceof Attribute) {
      StepColumn column = rows.column(expression);
      return column.isInPlan ? (Expression) column.attribute : inlined(rows, column.expression);
    }
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, inlined(rows, parts.get(i)));
    return withParts(expression, parts);
  }

  /** Scala or Java code, which must not be called more often than it has to be. */
  static boolean callsUsersCode(Object expression) throws Exception {
    for (Object child : children(expression)) if (callsUsersCode(child)) return true;
    return Graph.unconfinable(expression) != null;
  }

  /** It would fail on every row, and no row is at fault. */
  static boolean hasBadConstant(Object expression) throws Exception {
    if (((Expression) expression).foldable()) {
      String error = canFail(expression) && !holdsApart(expression) ? RowTester.errorOf(plain(expression), null) : null;
      return error != null && !error.contains("INTERNAL_ERROR");
    }
    List parts = children(expression);
    if (chooses(expression) || kind(expression).matches("LambdaFunction|TryEval")) parts = parts.subList(0, chooses(expression) ? 1 : 0);
    for (Object part : parts) if (hasBadConstant(part)) return true;
    return false;
  }

  private static boolean chooses(Object expression) {
    return kind(expression).matches("If|CaseWhen|Coalesce|And|Or");
  }

  /** In the order of their evaluation, so that a row is filed under the part whose error it is. */
  List of(StepRows rows, StepColumn column) throws Exception {
    List found = new ArrayList();
    Object whole = inlined(rows, column.expression);
    collect(rows, column, column.expression, null, found);
    if (found.size() == 1) return found;
    if (found.isEmpty() || callsUsersCode(whole) || !((Expression) whole).deterministic()) found.clear();
    else if (found.size() <= MOST_PARTS) return found;
    else found.subList(MOST_PARTS, found.size()).clear();
    found.add(part(rows, column, column.expression, null));
    return found;
  }

  /** `guard` is what must hold for the expression to be evaluated, or null. */
  private void collect(StepRows rows, StepColumn column, Object expression, Object guard, List found) throws Exception {
    if (expression instanceof Attribute) {
      StepColumn source = rows.column(expression);
      if (!source.isInPlan) collect(rows, source, source.expression, guard, found);
      return;
    }
    if (found.size() > MOST_PARTS || ((Expression) expression).foldable() || kind(expression).equals("TryEval")) return;
    boolean isWhole = failsItself(expression);
    List parts = is(expression, "InheritAnalysisRules") ? writtenArguments(expression) : children(expression);
    // Some of these choose, and Spark does not say how.
    if (is(expression, "InheritAnalysisRules") && kind(Reflect.call(expression, "replacement")).matches("If|CaseWhen|Coalesce|TryEval")) parts = new ArrayList();
    // The operands of `try_divide`, as Spark evaluates them, are only in its replacement.
    if (is(expression, "InheritAnalysisRules") && is(Reflect.call(expression, "replacement"), "BinaryArithmetic")) parts = children(Reflect.call(expression, "replacement"));
    Object reached = guard;
    for (int i = 0; i < parts.size(); i++) {
      Object part = parts.get(i);
      if (kind(part).equals("LambdaFunction")) continue;
      boolean isBranch = kind(expression).matches("If|CaseWhen") && i % 2 == 1;
      collect(rows, column, part, isBranch ? both(reached, holdsTrue(parts.get(i - 1))) : reached, found);
      if (isBranch) reached = both(reached, expression("Not", holdsTrue(parts.get(i - 1))));
      else if (kind(expression).equals("Coalesce")) reached = both(reached, expression("IsNull", part));
      else if (kind(expression).equals("Or")) reached = both(reached, expression("Not", holdsTrue(part)));
      else if (kind(expression).equals("And")) reached = both(reached, expression("Not", holdsTrue(expression("Not", part))));
    }
    if (isWhole) found.add(part(rows, column, expression, guard));
  }

  private static Object holdsTrue(Object condition) throws Exception {
    return expression("EqualNullSafe", condition, new Literal(Boolean.TRUE, DataTypes.BooleanType));
  }

  private static Object both(Object first, Object second) throws Exception {
    return first == null ? second : expression("And", first, second);
  }

  private DropStep.Part part(StepRows rows, StepColumn column, Object expression, Object guard) throws Exception {
    DropStep.Part part = new DropStep.Part();
    part.expression = inlined(rows, expression);
    Object test = guard == null ? expression : expression("If", guard, expression, nullLike(expression));
    part.identity = identities.of(rows, test);
    part.test = inlined(rows, test);
    if (!shownRows.containsKey(column.row)) {
      List row = new ArrayList();
      for (Object each : column.row) addShown(rows, ((StepColumn) each).attribute, ((StepColumn) each).attribute, row);
      shownRows.put(column.row, row);
    }
    part.row = (List) shownRows.get(column.row);
    List above = (List) projectionsOver.get(column.step);
    part.text = sqlOf(Evaluation.written(rows, above == null ? expression : whereWritten(rows, expression, above, part)));
    return part;
  }

  /** Adds a column to a reject's row, unless Spark could not have it there. */
  private void addShown(StepRows rows, Attribute column, Object definition, List row) throws Exception {
    if (column.name().matches("__?spa_.*|_we?\\d+") || holdsApart(definition) || !isValue(definition)) return;
    for (Object read : attributesIn(definition, new ArrayList())) if (isAbsent(rows.column(read))) return;
    if (!shownColumns.containsKey(column.exprId())) {
      Expression value = inlined(rows, definition);
      if (callsUsersCode(value) || !value.deterministic()) return;
      boolean isItself = value instanceof Attribute && idOf(value).equals(column.exprId());
      shownColumns.put(column.exprId(), isItself ? (Object) value : (Object) Evaluation.named(canFail(value) ? Attempts.caught(value) : value, column));
    }
    row.add(shownColumns.get(column.exprId()));
  }

  private boolean isAbsent(StepColumn column) {
    if (column == null) return true;
    if (column.attribute == null) return false;
    if (column.expression != null && isNull(column.expression) && !writtenAsNull.contains(column.attribute.exprId())) absent.add(column.attribute.exprId());
    if (!column.isInPlan || column.isUnused) for (Object source : column.sources) if (isAbsent((StepColumn) source)) absent.add(column.attribute.exprId());
    return absent.contains(column.attribute.exprId());
  }

  /** A filter that Spark moved down gets back the columns and names of the place where it was written. */
  private Object whereWritten(StepRows rows, Object expression, List above, DropStep.Part part) throws Exception {
    Object shown = expression;
    Map definitions = new HashMap();
    for (Object project : above) {
      List columns = list(project, "projectList"), values = new ArrayList();
      Map names = new HashMap();
      for (Object column : columns) {
        Object value = replaced(DropStep.valueOf(column), definitions);
        if (kinds(value).split(" ").length > LARGEST_DEFINITION) return shown;
        values.add(value);
        if (!(column instanceof Alias)) value = definitions.get(((Expression) column).canonicalized());
        Object key = value == null ? null : ((Expression) value).canonicalized();
        if (key != null && !((Expression) value).foldable() && holdsInside(expression, key)) names.put(key, ((NamedExpression) column).toAttribute());
      }
      boolean isWrittenHere = false;
      for (int i = 0; i < columns.size(); i++) {
        if (!(columns.get(i) instanceof Alias)) continue;
        definitions.put(((Alias) columns.get(i)).toAttribute().canonicalized(), values.get(i));
        isWrittenHere |= names.containsKey(((Expression) values.get(i)).canonicalized());
      }
      if (!isWrittenHere) continue;
      part.row = new ArrayList();
      for (int i = 0; i < columns.size(); i++) addShown(rows, ((NamedExpression) columns.get(i)).toAttribute(), values.get(i), part.row);
      shown = replaced(expression, names);
    }
    return shown;
  }

  private static boolean holdsInside(Object expression, Object canonical) throws Exception {
    for (Object child : children(expression)) if (((Expression) child).canonicalized().equals(canonical) || holdsInside(child, canonical)) return true;
    return false;
  }

  /** `replacements` has canonical expressions for its keys. */
  static Object replaced(Object expression, Map replacements) throws Exception {
    Object found = replacements.get(((Expression) expression).canonicalized());
    if (found != null) return found;
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, replaced(parts.get(i), replacements));
    return withParts(expression, parts);
  }
}
