import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;

/** Reads Catalyst's trees, and evaluates an expression on the driver to learn how a row fails. */
public class Trees {
  private static final String EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions.";
  private static final ObjectMapper JSON = new ObjectMapper();

  /** What Python refers to by number: the n-th of `held` is n, and the n-th of `made` is -1 - n. */
  private final List held = new ArrayList();
  private final List made = new ArrayList();
  private final Map traits = new HashMap();

  public int hold(Object value) {
    held.add(value);
    return held.size() - 1;
  }

  public Object numbered(int number) {
    return number < 0 ? made.get(-1 - number) : held.get(number);
  }

  /** Carries out JSON commands, so that building on a thousand columns is one call from Python. */
  public void run(String commands) throws Exception {
    for (Object each : (List) JSON.readValue(commands, List.class)) {
      List command = (List) each;
      Object[] parts = decoded(command.subList(2, command.size()));
      Object target = command.get(0) == null ? this : decoded(command.subList(0, 1))[0];
      String name = (String) command.get(1);
      made.add(name.contains(".") ? make(name, parts) : Reflect.call(target, name, parts));
    }
  }

  private Object[] decoded(List arguments) throws Exception {
    Object[] values = arguments.toArray();
    for (int i = 0; i < values.length; i++) {
      if (values[i] instanceof Map) values[i] = numbered(((Integer) ((Map) values[i]).get("number")).intValue());
      else if (values[i] instanceof List) values[i] = sequence(decoded((List) values[i]));
    }
    return values;
  }

  /** JSON: the numbers of a collection's items, and the facts of each and, in expressions, of all its parts. */
  public String read(Object collection) throws Exception {
    List facts = new ArrayList();
    List numbers = describeAll(collection, facts);
    return Reflect.json(new Object[] {numbers, facts});
  }

  private List describeAll(Object collection, List facts) throws Exception {
    List numbers = new ArrayList();
    for (Object item : items(collection)) {
      Integer number = Integer.valueOf(hold(item));
      numbers.add(number);
      Map fact = new HashMap();
      fact.put("number", number);
      fact.put("kind", ((scala.Product) item).productPrefix());
      if (item instanceof Expression) {
        Expression expression = (Expression) item;
        fact.put("children", describeAll(expression.children(), facts));
        fact.put("kinds", ownKinds(item));
        fact.put("is_deterministic", Boolean.valueOf(expression.deterministic()));
        List references = new ArrayList();
        for (Object each : Events.items(expression.references())) references.add(idOf(each));
        fact.put("references", references);
        if (item instanceof Attribute || item instanceof Alias) fact.put("id", idOf(item));
      }
      facts.add(fact);
    }
    return numbers;
  }

  private static Long idOf(Object named) {
    boolean hasNone = named instanceof Attribute && !((Attribute) named).resolved();
    return hasNone ? null : Long.valueOf(((NamedExpression) named).exprId().id());
  }

  public List items(Object collection) throws Exception {
    return collection instanceof scala.collection.Iterable ? Events.items(collection) : Reflect.items(collection);
  }

  public Object sequence(Object... items) throws Exception {
    scala.collection.immutable.List list = (scala.collection.immutable.List) module("scala.collection.immutable.Nil");
    for (int i = items.length - 1; i >= 0; i--) list = list.$colon$colon(items[i]);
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

  /** The items at some places, which are given as JSON. */
  public List chosen(List items, String places) throws Exception {
    List chosen = new ArrayList();
    for (Object place : (List) JSON.readValue(places, List.class)) chosen.add(items.get(((Integer) place).intValue()));
    return chosen;
  }

  /** The logical plan that a cache holds. Before Spark 4, only the cache manager has it. */
  public Object cachedPlan(Object session, Object builder) throws Exception {
    try {
      return Reflect.call(builder, "logicalPlan");
    } catch (NoSuchMethodException older) {
      Object manager = Reflect.call(Reflect.call(session, "sharedState"), "cacheManager");
      for (Object cached : items(Reflect.field(manager, "cachedData"))) {
        if (Reflect.call(Reflect.call(cached, "cachedRepresentation"), "cacheBuilder") == builder) return Reflect.call(cached, "plan");
      }
      throw older;
    }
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
      found.add(new Object[] {idOf(each), ((NamedExpression) each).name()});
    }
    return Reflect.json(found);
  }

  /** The kind of each node of an expression, joined by spaces. A cast that cannot fail is "UpCast". */
  public String kinds(Object node) throws Exception {
    StringBuilder kinds = new StringBuilder(ownKinds(node));
    for (Object child : items(Reflect.call(node, "children"))) kinds.append(' ').append(kinds(child));
    return kinds.toString();
  }

  private String ownKinds(Object node) throws Exception {
    String kind = node.getClass().getSimpleName();
    if (node instanceof Cast && cannotFail((Cast) node)) return "UpCast";
    return is(node, "Generator") ? kind + " Generator" : kind;
  }

  private static boolean cannotFail(Cast cast) {
    return !cast.evalMode().toString().equals("ANSI") || Cast.canUpCast(cast.child().dataType(), cast.dataType());
  }

  public boolean is(Object node, String trait) throws Exception {
    if (!traits.containsKey(trait)) traits.put(trait, Class.forName(EXPRESSIONS + trait));
    return ((Class) traits.get(trait)).isInstance(node);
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
    Object[] children = items(((Expression) node).children()).toArray();
    boolean changed = false;
    for (int i = 0; i < children.length; i++) {
      Object child = children[i];
      children[i] = plain(child, shared);
      changed |= children[i] != child;
    }
    return changed ? Reflect.call(node, "withNewChildren", sequence(children)) : node;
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
      ((Expression) bound.get(expression)).eval((org.apache.spark.sql.catalyst.InternalRow) row);
      return null;
    } catch (Exception error) {
      return error.getMessage() == null ? error.toString() : error.getMessage();
    }
  }
}
