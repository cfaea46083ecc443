import java.util.*;

/** Short names for what every rewrite does to Catalyst's plans and expressions. */
public class Catalyst {
  private static final Trees TREES = new Trees();
  private static final String EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions.";
  private static final String PLANS = "org.apache.spark.sql.catalyst.plans.logical.";

  /** Replaces the expressions that it has an answer for. */
  abstract static class Substitution extends scala.runtime.AbstractPartialFunction {
    /** Null to leave the expression as it is. */
    abstract Object of(Object expression) throws Exception;

    public boolean isDefinedAt(Object expression) {
      return true;
    }

    public Object applyOrElse(Object expression, scala.Function1 otherwise) {
      try {
        Object replacement = of(expression);
        return replacement == null ? expression : replacement;
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    }
  }

  static String kind(Object node) {
    return node.getClass().getSimpleName();
  }

  static boolean is(Object expression, String trait) throws Exception {
    return TREES.is(expression, trait);
  }

  static List list(Object node, String name) throws Exception {
    return Reflect.items(Reflect.call(node, name));
  }

  static Object seq(List items) throws Exception {
    return TREES.sequence(items.toArray());
  }

  static Object seqOf(Object... items) throws Exception {
    return TREES.sequence(items);
  }

  static Object expression(String name, Object... arguments) throws Exception {
    return TREES.make(EXPRESSIONS + name, arguments);
  }

  static Object plan(String name, Object... arguments) throws Exception {
    return TREES.make(PLANS + name, arguments);
  }

  /** `like`, if not null, lends its expression id. */
  static Object alias(Object child, String name, Object like) throws Exception {
    return TREES.alias(child, name, like);
  }

  static Object withChildren(Object node, List children) throws Exception {
    return Reflect.call(node, "withNewChildren", seq(children));
  }

  /** A copy of a case class, with `now` in the place of the argument `before`. */
  static Object replacing(Object node, Object before, Object now) throws Exception {
    Object[] arguments = list(node, "productIterator").toArray();
    for (int i = 0; i < arguments.length; i++) {
      if (arguments[i] == before) {
        arguments[i] = now;
        return Marks.copy(node, arguments);
      }
    }
    throw new NoSuchFieldException(kind(node) + " has no such argument");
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
