import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;

/** The other end of `expressions.py`: lists the parts of a plan node's expressions, as they were written. */
public class Parts extends Catalyst {
  private final List parts = new ArrayList(), facts = new ArrayList();

  /** JSON: the facts of each part, innermost first, then each whole expression's number and name. */
  public String describe(Object node) throws Exception {
    List wholes = new ArrayList();
    for (Object each : list(node, "expressions")) {
      if (each instanceof Attribute) continue;
      wholes.add(new Object[] {add(each), each instanceof Alias ? ((Alias) each).name() : null});
    }
    return Reflect.json(new Object[] {facts, wholes});
  }

  public Object all() throws Exception {
    return seq(parts);
  }

  private Integer add(Object wrapped) throws Exception {
    Object part = wrapped;
    while (isUnwritten(part)) part = list(part, "children").get(0);
    List arguments = new ArrayList(), keywords = new ArrayList(), lambdas = new ArrayList();
    for (Object each : argumentsOf(part)) {
      if (each instanceof LambdaFunction) {
        lambdas.add(new Object[] {((Expression) each).sql(), written(each)});
        continue;
      }
      arguments.add(add(each));
      keywords.add(each instanceof NamedArgumentExpression ? Reflect.call(each, "key") : null);
    }
    if (kind(part).matches("ArrayTransform|ArrayFilter")) addForEach(part, Reflect.call(Reflect.call(part, "function"), "function"), arguments);
    Map fact = new HashMap();
    fact.put("sql", isUnspelledCast(part) ? castOf(((Expression) part).sql(), part) : ((Expression) part).sql());
    fact.put("wrapped", wrapped instanceof Cast ? ((Expression) wrapped).sql() : ((Expression) part).sql());
    fact.put("function", ((Expression) part).prettyName());
    fact.put("lambdas", lambdas);
    fact.put("arguments", arguments);
    if (part instanceof Attribute) fact.put("column", ((Attribute) part).name());
    if (kind(part).equals("PythonUDF")) fact.put("udf", new Object[] {Reflect.call(part, "name"), Reflect.call(part, "evalType"), keywords});
    parts.add(part);
    facts.add(fact);
    return Integer.valueOf(parts.size() - 1);
  }

  /** A part of a lambda's body, as the array of its values for the elements. It stops where Spark may not evaluate all. */
  private void addForEach(Object call, Object part, List numbers) throws Exception {
    while (isUnwritten(part)) part = list(part, "children").get(0);
    if (list(part, "children").isEmpty() || !kinds(part).contains("NamedLambdaVariable") || !((Expression) part).deterministic()) return;
    List inner = new ArrayList(), arguments = argumentsOf(part);
    boolean chooses = is(part, "ConditionalExpression") || is(part, "InheritAnalysisRules") || is(part, "HigherOrderFunction") || kind(part).matches("And|Or|TryEval");
    for (Object each : chooses && !arguments.isEmpty() ? arguments.subList(0, 1) : arguments) addForEach(call, each, inner);
    Object array = Reflect.call(call, "argument");
    Map fact = new HashMap();
    fact.put("sql", ((Expression) withNames(part)).sql());
    fact.put("each_of", ((Expression) array).sql());
    fact.put("wrapped", "");
    fact.put("function", "");
    fact.put("lambdas", new ArrayList());
    fact.put("arguments", inner);
    parts.add(new ArrayTransform((Expression) array, (Expression) withArgument(Reflect.call(call, "function"), 0, part)));
    facts.add(fact);
    numbers.add(Integer.valueOf(parts.size() - 1));
  }

  /** Spark's own text for a lambda names no variable. */
  private static Object withNames(Object part) throws Exception {
    return Reflect.call(part, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (node instanceof Cast && isUnwritten(node)) return ((Cast) node).child();
        if (!(node instanceof NamedLambdaVariable)) return null;
        return new PrettyAttribute(((NamedLambdaVariable) node).name(), ((Expression) node).dataType());
      }
    });
  }

  /** Such as "x -> (x + 1)". */
  private static String written(Object lambda) throws Exception {
    List texts = new ArrayList();
    for (Object each : list(withNames(lambda), "children")) texts.add(((Expression) each).sql());
    String names = String.join(", ", texts.subList(1, texts.size()));
    return (texts.size() == 2 ? names : "(" + names + ")") + " -> " + texts.get(0);
  }

  /** A name, an order, or a cast that Spark added and that cannot fail. */
  static boolean isUnwritten(Object part) throws Exception {
    if (part instanceof Alias || part instanceof SortOrder || part instanceof NamedArgumentExpression) return true;
    if (!(part instanceof Cast)) return false;
    Cast cast = (Cast) part;
    if (cast.getTagValue(Cast.USER_SPECIFIED_CAST()).isDefined()) return false;
    return cast.child() instanceof Literal || Cast.canUpCast(cast.child().dataType(), cast.dataType());
  }

  /** Spark's own text for a cast to an array, a map or a struct is only that of its operand. */
  static boolean isUnspelledCast(Object part) throws Exception {
    return part instanceof Cast && ((Cast) part).dataType().typeName().matches("array|map|struct") && !isUnwritten(part);
  }

  static String castOf(String operand, Object cast) {
    return ((Cast) cast).prettyName().toUpperCase(Locale.ROOT) + "(" + operand + " AS " + ((Cast) cast).dataType().sql() + ")";
  }

  private static List argumentsOf(Object part) throws Exception {
    if (is(part, "SubqueryExpression")) return new ArrayList();
    if (part instanceof InSubquery) return list(part, "values");
    if (is(part, "InheritAnalysisRules")) return Fallible.writtenArguments(part);
    List children = operands(part);
    boolean wrapsCall = part instanceof WindowExpression || kind(part).equals("AggregateExpression");
    return wrapsCall ? argumentsOf(children.get(0)) : children;
  }

  /** A DataFrame of rows that Python pickled, with the very columns of a plan. It starts no job. */
  public Object local(Object session, Object like, byte[] pickled) throws Exception {
    Object convert = Reflect.call(Reflect.module("org.apache.spark.sql.execution.python.EvaluatePython"), "makeFromJava", Reflect.call(like, "schema"));
    Reflect.call(Reflect.module("org.apache.spark.api.python.SerDeUtil"), "initialize");
    List rows = new ArrayList(), columns = new ArrayList();
    for (Object row : (List) new net.razorvine.pickle.Unpickler().loads(pickled)) rows.add(((scala.Function1) convert).apply(row));
    for (Object column : list(like, "output")) columns.add(((Attribute) column).withNullability(true));
    return datasetFor(session, plan("LocalRelation", seq(columns), seq(rows)));
  }
}
