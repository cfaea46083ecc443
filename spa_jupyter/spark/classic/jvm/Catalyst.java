import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Reads and builds Catalyst's plans and expressions, for every rewrite and for `Nodes`. */
public class Catalyst {
  static final String EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions.";
  static final String PLANS = "org.apache.spark.sql.catalyst.plans.logical.";
  private static final Map TRAITS = new java.util.concurrent.ConcurrentHashMap();

  /** Replaces the expressions or plan nodes that it has an answer for. */
  abstract static class Substitution extends scala.runtime.AbstractPartialFunction {
    /** Null to leave the node as it is. */
    abstract Object of(Object node) throws Exception;

    public boolean isDefinedAt(Object node) {
      return true;
    }

    public Object applyOrElse(Object node, scala.Function1 otherwise) {
      try {
        Object replacement = of(node);
        return replacement == null ? node : replacement;
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    }
  }

  /** The name of its class, or of its Scala `object`. */
  public static String kind(Object node) {
    String name = node.getClass().getSimpleName();
    return name.endsWith("$") ? name.substring(0, name.length() - 1) : name;
  }

  /** The kind of each node of an expression, joined by spaces. A cast that cannot fail is "UpCast". */
  public static String kinds(Object node) throws Exception {
    StringBuilder kinds = new StringBuilder(ownKinds(node));
    for (Object child : list(node, "children")) kinds.append(' ').append(kinds(child));
    return kinds.toString();
  }

  static String ownKinds(Object node) throws Exception {
    String kind = kind(node);
    if (node instanceof Cast && cannotFail((Cast) node)) return "UpCast";
    return is(node, "Generator") ? kind + " Generator" : kind;
  }

  private static boolean cannotFail(Cast cast) {
    return !cast.evalMode().toString().equals("ANSI") || Cast.canUpCast(cast.child().dataType(), cast.dataType());
  }

  static boolean is(Object expression, String trait) throws Exception {
    if (!TRAITS.containsKey(trait)) TRAITS.put(trait, Class.forName(EXPRESSIONS + trait));
    return ((Class) TRAITS.get(trait)).isInstance(expression);
  }

  /** An expression's children. Those of `withField` and `dropFields` are changes, so the new values stand for them. */
  static List operands(Object expression) throws Exception {
    List found = new ArrayList();
    for (Object child : list(expression, "children")) {
      if (is(child, "StructFieldsOperation")) found.addAll(list(child, "children"));
      else found.add(child);
    }
    return found;
  }

  /** Such a join stores each column that passes it, and a restart must find the same ones there. */
  static boolean joinsStreams(Object plan) throws Exception {
    if (!kind(plan).equals("Join")) return false;
    return Reflect.test(Reflect.call(plan, "left"), "isStreaming") && Reflect.test(Reflect.call(plan, "right"), "isStreaming");
  }

  static List list(Object node, String name) throws Exception {
    return Reflect.items(Reflect.call(node, name));
  }

  static Object seq(List items) throws Exception {
    return seqOf(items.toArray());
  }

  static Object seqOf(Object... items) throws Exception {
    scala.collection.immutable.List list = (scala.collection.immutable.List) Reflect.module("scala.collection.immutable.Nil");
    for (int i = items.length - 1; i >= 0; i--) list = list.$colon$colon(items[i]);
    return list;
  }

  /** A case class, with its defaults for the arguments left out: Spark's versions add some. */
  static Object make(String name, Object... given) throws Exception {
    java.lang.reflect.Constructor widest = null;
    java.lang.reflect.Constructor[] all = Class.forName(name).getConstructors();
    for (int i = 0; i < all.length; i++) {
      if (widest == null || all[i].getParameterCount() > widest.getParameterCount()) widest = all[i];
    }
    Object[] arguments = Arrays.copyOf(given, widest.getParameterCount());
    for (int i = given.length; i < arguments.length; i++) {
      arguments[i] = Reflect.call(Reflect.module(name), "$lessinit$greater$default$" + (i + 1));
    }
    return widest.newInstance(arguments);
  }

  static Object expression(String name, Object... arguments) throws Exception {
    return make(EXPRESSIONS + name, arguments);
  }

  static Object plan(String name, Object... arguments) throws Exception {
    return make(PLANS + name, arguments);
  }

  /** `like`, if not null, lends its expression id. */
  public static Object alias(Object child, String name, Object like) throws Exception {
    Object id = like != null ? id(like) : Reflect.call(Reflect.module(EXPRESSIONS + "NamedExpression"), "newExprId");
    return expression("Alias", child, name, id, seqOf(), Reflect.module("scala.None"), seqOf());
  }

  static Object literal(Object value, Object type) {
    return new Literal(value, (DataType) type);
  }

  static Expression text(String value) {
    return new Literal(org.apache.spark.unsafe.types.UTF8String.fromString(value), DataTypes.StringType);
  }

  /** Always true. Spark moves no filter or projection across a filter with this. */
  static Object barrier() throws Exception {
    return expression("GreaterThanOrEqual", expression("SparkPartitionID"), literal(Integer.valueOf(0), DataTypes.IntegerType));
  }

  static List conjuncts(Object condition) throws Exception {
    return conjuncts(condition, new ArrayList());
  }

  static List conjuncts(Object condition, List found) throws Exception {
    if (!kind(condition).equals("And")) found.add(condition);
    else for (Object child : list(condition, "children")) conjuncts(child, found);
    return found;
  }

  /** Null of none. */
  static Object conjunction(List conditions) throws Exception {
    Object all = null;
    for (Object each : conditions) all = all == null ? each : expression("And", all, each);
    return all;
  }

  /** As a balanced tree, since a step can have hundreds. */
  static Object joined(String operator, List operands) throws Exception {
    int half = operands.size() / 2;
    if (half == 0) return operands.get(0);
    return expression(operator, joined(operator, operands.subList(0, half)), joined(operator, operands.subList(half, operands.size())));
  }

  /** A projection of the plan's columns, and then these. */
  static Object extended(Object plan, List columns) throws Exception {
    List all = list(plan, "output");
    all.addAll(columns);
    return plan("Project", seq(all), plan);
  }

  static Object withChildren(Object node, List children) throws Exception {
    return Reflect.call(node, "withNewChildren", seq(children));
  }

  /** A copy of a case class, with another value for one of its constructor's parameters. */
  public static Object withArgument(Object node, int index, Object value) throws Exception {
    Object[] arguments = list(node, "productIterator").toArray();
    arguments[index] = value;
    return Reflect.call(node, "makeCopy", new Object[] {arguments});
  }

  /** The same, for the parameter whose value is `before`. */
  static Object replacing(Object node, Object before, Object now) throws Exception {
    List arguments = list(node, "productIterator");
    for (int i = 0; i < arguments.size(); i++) if (arguments.get(i) == before) return withArgument(node, i, now);
    throw new NoSuchFieldException(kind(node) + " has no such argument");
  }

  /** Unless `always`, only those that the optimizer would inline. */
  public static Object withCtesInlined(Object plan, boolean always) throws Exception {
    try {
      return Reflect.call(make("org.apache.spark.sql.catalyst.optimizer.InlineCTE", Boolean.valueOf(always)), "apply", plan);
    } catch (NoSuchElementException readsAnOuterCte) {
      return plan;
    }
  }

  public static Object datasetFor(Object session, Object plan) throws Exception {
    String name = session.getClass().getPackage().getName() + ".Dataset";
    return Reflect.call(Reflect.module(name), "ofRows", session, plan);
  }

  /** The logical plan that a cache holds. Before Spark 4, only the cache manager has it. */
  public static Object cachedPlan(Object session, Object builder) throws Exception {
    try {
      return Reflect.call(builder, "logicalPlan");
    } catch (NoSuchMethodException older) {
      Object manager = Reflect.call(Reflect.call(session, "sharedState"), "cacheManager");
      for (Object cached : Reflect.items(Reflect.field(manager, "cachedData"))) {
        if (Reflect.call(Reflect.call(cached, "cachedRepresentation"), "cacheBuilder") == builder) return Reflect.call(cached, "plan");
      }
      throw older;
    }
  }

  /** Spark gives a stream no such plan, and it reads no cache. */
  static Object withCachedData(Object dataset) throws Exception {
    return Reflect.call(Reflect.call(dataset, "queryExecution"), Reflect.test(dataset, "isStreaming") ? "analyzed" : "withCachedData");
  }

  static Object withPlan(Object dataset, Object plan) throws Exception {
    return datasetFor(Reflect.call(dataset, "sparkSession"), plan);
  }

  /** Equal for the calls that Spark makes only once. */
  static Object keyOf(Object call) throws Exception {
    return Reflect.test(call, "deterministic") ? Reflect.call(call, "canonicalized") : call;
  }

  static Object id(Object named) throws Exception {
    return Reflect.call(named, "exprId");
  }

  static Set ids(List named) throws Exception {
    Set ids = new HashSet();
    for (Object each : named) ids.add(id(each));
    return ids;
  }

  /** The ids of the attributes that these expressions read. */
  static Set references(List expressions) throws Exception {
    Set ids = new HashSet();
    for (Object each : expressions) ids.addAll(ids(list(each, "references")));
    return ids;
  }
}
