import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Which expressions can fail, and how Spark evaluates them. */
public class Fallible extends Catalyst {
  /** Anything else is taken to be able to fail, which costs only time. */
  private static final Set INFALLIBLE = setOf(
      "Alias And AttributeReference CaseWhen Coalesce Concat ConcatWs Contains CreateArray CreateNamedStruct EndsWith"
          + " EqualNullSafe EqualTo GetStructField GreaterThan GreaterThanOrEqual If In IsNaN IsNotNull IsNull Length"
          + " LessThan LessThanOrEqual Literal Lower Not Or StartsWith StringTrim Substring UpCast Upper OuterReference"
          + " LambdaFunction NamedLambdaVariable Rand Randn Uuid MonotonicallyIncreasingID SparkPartitionID InputFileName TryEval");
  /** Spark computes these before the expression that holds them, whatever guards them. */
  private static final Set APART = setOf(
      "PythonUDF ScalarSubquery Exists InSubquery CurrentDate CurrentTime CurrentTimestamp Now LocalTimestamp"
          + " CurrentTimeZone CurrentDatabase CurrentCatalog CurrentUser");
  private static final Set NOT_VALUES = setOf(
      "AggregateExpression NamedArgumentExpression OuterReference SortOrder SpecifiedWindowFrame WindowExpression"
          + " WindowSpecDefinition LateralSubquery ListQuery DirectShufflePartitionID");

  static Set setOf(String words) {
    return new HashSet(Arrays.asList(words.split(" ")));
  }

  static List children(Object expression) throws Exception {
    return Reflect.items(((Expression) expression).children());
  }

  /** Those of a function that Spark replaces, such as BETWEEN, without any that cannot be brought up to date. */
  static List writtenArguments(Object call) throws Exception {
    List found = new ArrayList();
    for (Object each : list(call, "parameters")) {
      Object current = upToDate((Expression) each, (Expression) call);
      if (current != null) found.add(current);
    }
    return found;
  }

  /** A self-join or a moved filter gives new columns only to the replacement, so it is looked for there. May be null. */
  static Object upToDate(Expression argument, Expression call) throws Exception {
    if (!argument.resolved()) return null;
    return argument.references().subsetOf(call.references()) ? argument : spelledAs(argument.sql(), children(call));
  }

  private static Object spelledAs(String sql, List left) throws Exception {
    while (!left.isEmpty()) {
      Expression each = (Expression) left.remove(0);
      if (each.sql().equals(sql) && !holds(each, "CommonExpressionRef")) return each;
      left.addAll(0, children(each));
    }
    return null;
  }

  static Expression withParts(Object expression, List parts) throws Exception {
    if (parts.isEmpty()) return (Expression) expression;
    return (Expression) ((Expression) expression).withNewChildren((scala.collection.immutable.List) seq(parts));
  }

  static Object idOf(Object named) {
    return ((NamedExpression) named).exprId();
  }

  static DataType typeOf(Object expression) {
    return ((Expression) expression).dataType();
  }

  static Expression nullLike(Object expression) {
    return new Literal(null, typeOf(expression));
  }

  static Expression number(int value) {
    return new Literal(Integer.valueOf(value), DataTypes.IntegerType);
  }

  /** Each use of a column in the expression. */
  static List attributesIn(Object expression, List found) throws Exception {
    if (expression instanceof Attribute) found.add(expression);
    for (Object child : children(expression)) attributesIn(child, found);
    return found;
  }

  static boolean holds(Object expression, String kind) throws Exception {
    if (kind(expression).equals(kind)) return true;
    for (Object child : children(expression)) if (holds(child, kind)) return true;
    return false;
  }

  static boolean isApart(Object expression) throws Exception {
    String kind = kind(expression);
    // Spark minds the nulls of a NOT IN only while the two stand together.
    return APART.contains(kind) || (kind.equals("Not") && kind(children(expression).get(0)).equals("InSubquery"));
  }

  static boolean holdsApart(Object expression) throws Exception {
    if (isApart(expression)) return true;
    for (Object child : children(expression)) if (holdsApart(child)) return true;
    return false;
  }

  static boolean failsItself(Object expression) throws Exception {
    return !(INFALLIBLE.contains(ownKinds(expression)) || isApart(expression) || isSpas(expression));
  }

  /** Not counting the arguments of its UDFs, nor its subqueries. */
  public static boolean canFail(Object expression) throws Exception {
    if (isApart(expression) || isSpas(expression) || kind(expression).equals("TryEval")) return false;
    if (((Expression) expression).foldable() && !holdsApart(expression)) return constantFails(expression);
    if (is(expression, "RuntimeReplaceable")) return canFail(plain(expression));
    if (failsItself(expression)) return true;
    for (Object child : children(expression)) if (canFail(child)) return true;
    return false;
  }

  private static boolean constantFails(Object expression) {
    try {
      plain(expression).eval(null);
      return false;
    } catch (Exception error) {
      return true;
    }
  }

  /** A call on an object that Spa has put into the plan. */
  private static boolean isSpas(Object expression) throws Exception {
    if (!kind(expression).equals("Invoke")) return false;
    Object target = children(expression).get(0);
    return target instanceof Literal && kind(((Literal) target).value()).startsWith("AtomicReference");
  }

  /** The class of MLlib's that made this call, or null. */
  static String transformerOf(Object expression) throws Exception {
    String name = kind(expression).equals("ScalaUDF") ? Reflect.call(expression, "function").getClass().getName() : "";
    return name.startsWith("org.apache.spark.ml") ? name.replaceAll("\\$.*", "").replaceAll(".*\\.", "") : null;
  }

  /** MLlib calls its functions random only to keep filters from moving beneath them. */
  static boolean varies(Object expression) throws Exception {
    if (((Expression) expression).deterministic()) return false;
    boolean inherits = transformerOf(expression) != null || isSpas(expression);
    for (Object child : children(expression)) {
      if (varies(child)) return true;
      inherits |= !((Expression) child).deterministic();
    }
    return !inherits;
  }

  /** Whether it has a value for each row of its step's input. */
  static boolean isValue(Object expression) throws Exception {
    if (isApart(expression) && !holds(expression, "OuterReference")) return true;
    boolean isCall = is(expression, "aggregate.AggregateFunction") || is(expression, "WindowFunction") || is(expression, "Generator");
    if (isCall || NOT_VALUES.contains(kind(expression))) return false;
    for (Object child : children(expression)) if (!isValue(child)) return false;
    return true;
  }

  /** The expression as Spark evaluates it, with no part that the optimizer could lift out of a `try`. */
  public static Expression plain(Object expression) throws Exception {
    return plain(expression, new HashMap());
  }

  private static Expression plain(Object node, Map shared) throws Exception {
    String kind = kind(node);
    if (is(node, "RuntimeReplaceable")) return plain(Reflect.call(node, "replacement"), shared);
    if (kind.equals("CommonExpressionRef")) return (Expression) shared.getOrDefault(Reflect.call(node, "id"), node);
    if (kind.equals("With")) {
      for (Object each : list(node, "defs")) shared.put(Reflect.call(each, "id"), plain(Reflect.call(each, "child"), shared));
      return plain(Reflect.call(node, "child"), shared);
    }
    List parts = new ArrayList();
    for (Object child : children(node)) parts.add(plain(child, shared));
    boolean isWrittenDate = kind.equals("Cast") && parts.get(0) instanceof Literal && typeOf(node).typeName().matches("date|timestamp.*");
    return isWrittenDate ? specialDate(withParts(node, parts)) : withParts(node, parts);
  }

  /** Only the optimizer can read such a date as 'today'. */
  private static Expression specialDate(Object cast) throws Exception {
    Object query = plan("Project", seqOf(alias(cast, "date", null)), plan("OneRowRelation"));
    Object rule = Reflect.module("org.apache.spark.sql.catalyst.optimizer.SpecialDatetimeValues");
    return (Expression) children(list(Reflect.call(rule, "apply", query), "projectList").get(0)).get(0);
  }

  /** As the user could write it over a row's columns. */
  public static String sqlOf(Object expression) throws Exception {
    return sqlOf(expression, new HashSet());
  }

  /** The `ambiguous` names, in lower case, keep that of their table. */
  static String sqlOf(Object expression, Set ambiguous) throws Exception {
    return readable(expression, ambiguous).sql();
  }

  private static Expression readable(Object node, Set ambiguous) throws Exception {
    if (kind(node).equals("AttributeReference")) {
      List table = ambiguous.contains(((NamedExpression) node).name().toLowerCase(Locale.ROOT)) ? list(node, "qualifier") : new ArrayList();
      return (Expression) Reflect.call(node, "withQualifier", seq(table.subList(Math.max(0, table.size() - 1), table.size())));
    }
    if (kind(node).equals("NamedLambdaVariable")) return verbatim(((NamedExpression) node).name(), node);
    if (is(node, "InheritAnalysisRules") && !is(node, "aggregate.AggregateFunction")) {
      List texts = new ArrayList();
      for (Object each : list(node, "parameters")) texts.add(sqlOf(each, ambiguous));
      return verbatim((String) Reflect.call(node, "makeSQLString", seq(texts)), node);
    }
    List parts = new ArrayList();
    for (Object child : children(node)) parts.add(kind(child).equals("ListQuery") ? child : readable(child, ambiguous));
    if (Parts.isUnspelledCast(node)) return verbatim(Parts.castOf(((Expression) parts.get(0)).sql(), node), node);
    if (!kind(node).equals("LambdaFunction")) return withParts(node, parts);
    List names = new ArrayList();
    for (Object each : parts.subList(1, parts.size())) names.add(((Expression) each).sql());
    String arguments = names.size() == 1 ? (String) names.get(0) : "(" + String.join(", ", (Iterable) names) + ")";
    return verbatim(arguments + " -> " + ((Expression) parts.get(0)).sql(), node);
  }

  private static Expression verbatim(String sql, Object like) throws Exception {
    return (Expression) expression("PrettyAttribute", sql, typeOf(like));
  }
}
