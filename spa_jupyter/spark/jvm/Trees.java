import java.util.*;

/** Reads Catalyst's trees, and evaluates an expression on the driver to learn how a row fails. */
public class Trees {
  private static final String EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions.";

  public List items(Object collection) throws Exception {
    return Reflect.items(collection);
  }

  public Object sequence(Object... items) throws Exception {
    Object list = Reflect.module("scala.collection.immutable.Nil");
    for (int i = items.length - 1; i >= 0; i--) list = Reflect.call(list, "$colon$colon", items[i]);
    return list;
  }

  /** A case class, with its defaults for the arguments left out: Spark's versions add some. */
  public Object make(String name, Object... given) throws Exception {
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

  public byte[] bytes(Object sequence) throws Exception {
    return (byte[]) Reflect.call(sequence, "toArray", Reflect.call(module("scala.reflect.ClassTag"), "Byte"));
  }

  public Object module(String name) throws Exception {
    return Reflect.module(name);
  }

  public Object alias(Object child, String name, Object like) throws Exception {
    Object id = like != null ? Reflect.call(like, "exprId") : Reflect.call(module(EXPRESSIONS + "NamedExpression"), "newExprId");
    Object none = module("scala.None");
    return make(EXPRESSIONS + "Alias", child, name, id, sequence(), none, sequence());
  }

  /** JSON: the id and name of each attribute. */
  public String attributes(Object attributes) throws Exception {
    List found = new ArrayList();
    for (Object each : items(attributes)) {
      found.add(new Object[] {Reflect.call(Reflect.call(each, "exprId"), "id"), Reflect.call(each, "name")});
    }
    return Reflect.json(found);
  }

  /** The kind of each node of an expression, joined by spaces. A cast that cannot fail is "UpCast". */
  public String kinds(Object node) throws Exception {
    String kind = node.getClass().getSimpleName();
    if (kind.equals("Cast") && cannotFail(node)) kind = "UpCast";
    if (is(node, "Generator")) kind += " Generator";
    StringBuilder kinds = new StringBuilder(kind);
    for (Object child : items(Reflect.call(node, "children"))) kinds.append(' ').append(kinds(child));
    return kinds.toString();
  }

  private static boolean cannotFail(Object cast) throws Exception {
    Object from = Reflect.call(Reflect.call(cast, "child"), "dataType");
    return !Reflect.call(cast, "evalMode").toString().equals("ANSI")
        || ((Boolean) Reflect.call(Reflect.module(EXPRESSIONS + "Cast"), "canUpCast", from, Reflect.call(cast, "dataType"))).booleanValue();
  }

  public boolean is(Object node, String trait) throws Exception {
    return Class.forName(EXPRESSIONS + trait).isInstance(node);
  }

  /** The expression as Spark evaluates it, with no part that the optimizer could lift out of a `try`. */
  public Object plain(Object expression) throws Exception {
    return plain(expression, new HashMap());
  }

  private Object plain(Object node, Map shared) throws Exception {
    String kind = node.getClass().getSimpleName();
    if (is(node, "RuntimeReplaceable")) return plain(Reflect.call(node, "replacement"), shared);
    if (kind.equals("CommonExpressionRef")) return shared.get(Reflect.call(node, "id"));
    if (kind.equals("With")) {
      for (Object each : items(Reflect.call(node, "defs"))) {
        shared.put(Reflect.call(each, "id"), plain(Reflect.call(each, "child"), shared));
      }
      return plain(Reflect.call(node, "child"), shared);
    }
    Object[] children = items(Reflect.call(node, "children")).toArray();
    for (int i = 0; i < children.length; i++) children[i] = plain(children[i], shared);
    return Reflect.call(node, "withNewChildren", sequence(children));
  }

  /**
   * JSON: for each row, whose first field numbers one of the expressions: that number, then the
   * error's text and the SQL and name of the innermost part that raises it, if the row fails here.
   */
  public String failures(Object expressions, Object attributes, Object rows) throws Exception {
    List sites = items(expressions);
    Object input = Reflect.call(module(EXPRESSIONS + "package"), "AttributeSeq", attributes);
    Map bound = new IdentityHashMap();
    List found = new ArrayList();
    for (Object row : items(rows)) {
      Integer number = (Integer) Reflect.call(row, "getInt", Integer.valueOf(0));
      Object culprit = sites.get(number.intValue());
      String message = failure(culprit, input, row, bound);
      for (Object part = culprit; message != null && part != null; ) {
        culprit = part;
        part = null;
        for (Object child : items(Reflect.call(culprit, is(culprit, "InheritAnalysisRules") ? "parameters" : "children"))) {
          if (part == null && message.equals(failure(child, input, row, bound))) part = child;
        }
      }
      found.add(new Object[] {number, message, Reflect.call(culprit, "sql"), Reflect.call(culprit, "prettyName")});
    }
    return Reflect.json(found);
  }

  private String failure(Object expression, Object input, Object row, Map bound) {
    try {
      if (!bound.containsKey(expression)) {
        bound.put(expression, Reflect.call(module(EXPRESSIONS + "BindReferences"), "bindReference", plain(expression), input, Boolean.FALSE));
      }
    } catch (Exception notEvaluable) {
      return null;
    }
    try {
      Reflect.call(bound.get(expression), "eval", row);
      return null;
    } catch (Exception error) {
      return error.getMessage() == null ? error.toString() : error.getMessage();
    }
  }
}
