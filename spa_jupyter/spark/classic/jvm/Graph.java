import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.api.python.SimplePythonFunction;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.Literal;

/**
 * The RDDs and plan nodes behind an action, and the Python functions that each holds.
 *
 * Functions are found by following fields, not by knowing each operator, so that subqueries,
 * cached plans and the closures behind `df.rdd` need no rule of their own.
 */
public class Graph {
  public static class Vertex {
    public int number;
    public Object value;
    public final List edges = new ArrayList();
    public final List functions = new ArrayList();
    public final Set uses = new HashSet();
    public final List columns = new ArrayList();
    public final List existenceTests = new ArrayList();
    public final Set rowDrops = new LinkedHashSet();
    public String unconfinable;
  }

  /** A step of a plan that drops the rows on which an expression fails. */
  public interface RowDrop {
    String stepId();
  }

  public static class Function {
    public String id;
    public String source = "-";
    public Object value;
    /** What it was when the action ran, if it has been replaced since. */
    public byte[] formerBytes;
    public boolean givesNull;
  }

  /** What the walk needs to know of a class. A wide plan has thousands of objects of a few. */
  private static class Traits {
    boolean mayHoldFunction, isUdf, isExists, mayBeUnconfinable;
    volatile Field[] followed;
  }

  public static final String FOREACH_SINK = "PythonForeachWriter";
  public static final String SCOPE = "\nspa-scope:";
  /** The eval types for which `EvalType.gives_null` holds. Python fills it in. */
  public static final Set GIVING_NULL = new java.util.concurrent.CopyOnWriteArraySet();
  private static final Set DATA_FIELDS = new HashSet(Arrays.asList(new String[] {
    "data", "rows", "hset", "partitions_", "filePartitions", "inputPartitions", "metrics", "tags",
    "_tags", "origin", "value"}));
  private static final Set CALLS_JVM_CODE = new HashSet(Arrays.asList(new String[] {
    "ScalaUDAF", "ScalaAggregator", "HiveSimpleUDF", "HiveGenericUDF", "HiveGenericUDTF", "HiveUDAFFunction",
    "CallMethodViaReflection", "ApplyFunctionExpression", "V2Aggregator", "TypedFilter", "MapElements",
    "MapElementsExec", "MapPartitions", "MapPartitionsExec", "MapGroups", "MapGroupsExec", "CoGroup", "CoGroupExec"}));
  private static final String SCRIPTS = ".*ScriptTransformation(Exec)?", SOURCES = "DataSource.*|BatchScanExec";
  private static final Map TRAITS = new java.util.concurrent.ConcurrentHashMap();
  private static final Class TREE = type("org.apache.spark.sql.catalyst.trees.TreeNode");
  private static final Class PLAN = type("org.apache.spark.sql.catalyst.plans.QueryPlan");
  private static final Class DATASET = type("org.apache.spark.sql.Dataset");
  private static final Class JAVA_RDD = type("org.apache.spark.api.java.JavaRDDLike");

  public final List vertices = new ArrayList();
  public final Map functions = new IdentityHashMap();
  private final Map known = new IdentityHashMap();
  private int expanded = 0;

  private static Class type(String name) {
    try {
      return Class.forName(name);
    } catch (ClassNotFoundException error) {
      throw new IllegalStateException(error);
    }
  }

  /** The RDD or Dataset that a py4j target or argument stands for, or null. */
  public static Object datasetOf(Object value) throws Exception {
    if (value instanceof RDD || DATASET.isInstance(value)) return value;
    if (JAVA_RDD.isInstance(value)) return Reflect.call(value, "rdd");
    if (!value.getClass().getName().startsWith("org.apache.spark.sql.")) return null;
    Field[] fields = Reflect.fields(value.getClass()); // a writer, or `df.stat`
    for (int i = 0; i < fields.length; i++) {
      if (DATASET.isInstance(fields[i].get(value))) return fields[i].get(value);
    }
    return null;
  }

  /** For a command such as INSERT, only its result: a Dataset of its own plan would run it again. */
  public static Object planOf(Object dataset) throws Exception {
    return Reflect.call(Reflect.call(dataset, "queryExecution"), "commandExecuted");
  }

  public Vertex add(Object root) throws Exception {
    if (DATASET.isInstance(root)) root = planOf(root);
    Vertex vertex = vertexOf(root);
    while (expanded < vertices.size()) expand((Vertex) vertices.get(expanded++));
    return vertex;
  }

  private Vertex vertexOf(Object value) {
    Vertex vertex = (Vertex) known.get(value);
    if (vertex == null) {
      vertex = new Vertex();
      vertex.number = vertices.size();
      vertex.value = value;
      vertices.add(vertex);
      known.put(value, vertex);
    }
    return vertex;
  }

  private void expand(Vertex vertex) throws Exception {
    if (vertex.value.getClass().getSimpleName().equals("CommandResult")) return;
    Map seen = new IdentityHashMap();
    seen.put(vertex.value, null);
    if (vertex.value instanceof RDD) {
      Object dependencies = unlessUnreadable(vertex.value, "dependencies");
      for (Object dependency : dependencies == null ? new ArrayList() : Reflect.items(dependencies)) {
        Object parent = Reflect.call(dependency, "rdd");
        if (parent == null) continue;
        seen.put(parent, null);
        vertex.edges.add(new Object[] {vertexOf(parent), dependency});
      }
    }
    ArrayDeque pending = new ArrayDeque();
    vertex.unconfinable = unconfinable(vertex.value);
    pushContents(vertex.value, pending);
    while (!pending.isEmpty()) {
      Object value = pending.pop();
      if (seen.containsKey(value)) continue;
      seen.put(value, null);
      Object drop = rowDropIn(value instanceof Literal ? ((Literal) value).value() : value);
      if (drop != null) {
        vertex.rowDrops.add(drop);
      } else if (value instanceof SimplePythonFunction) {
        vertex.functions.add(functionOf(value, vertex));
      } else if (value instanceof RDD || PLAN.isInstance(value)) {
        vertex.edges.add(new Object[] {vertexOf(value), null});
      } else {
        Traits traits = traitsOf(value.getClass());
        if (vertex.unconfinable == null && traits.mayBeUnconfinable) vertex.unconfinable = unconfinable(value);
        if (traits.isUdf) {
          Function function = functionOf(Reflect.call(value, "func"), vertex);
          function.givesNull |= givesNull(value);
          int use = Reflect.number(Reflect.call(value, "resultId"), "id");
          if (use >= 0) vertex.uses.add(function.id + " " + use); // canonical copies have no id
          vertex.columns.add(new Object[] {function.id, columnsOf(value)});
        } else if (traits.isExists) {
          if (Reflect.test(Reflect.call(value, "children"), "isEmpty")) vertex.existenceTests.add(Reflect.call(value, "plan"));
        }
        pushContents(value, pending);
      }
    }
  }

  /** The `RowDrop` whose state this is, in a literal or among the references of generated code; or null. */
  public static Object rowDropIn(Object value) {
    Object first = value instanceof AtomicReferenceArray && ((AtomicReferenceArray) value).length() > 0 ? ((AtomicReferenceArray) value).get(0) : null;
    return first instanceof RowDrop ? first : null;
  }

  /** The ids of all its functions and steps. */
  public Set places() {
    Set ids = new HashSet();
    for (Object function : functions.values()) ids.add(((Function) function).id);
    for (Object vertex : vertices) for (Object drop : ((Vertex) vertex).rowDrops) ids.add(((RowDrop) drop).stepId());
    return ids;
  }

  /** The kind of the user's code that an RDD, plan node or expression runs outside an armed worker, or null. */
  public static String unconfinable(Object node) throws Exception {
    if (node == null || !traitsOf(node.getClass()).mayBeUnconfinable) return null;
    String name = node.getClass().getName();
    String kind = name.substring(name.lastIndexOf('.') + 1);
    if (kind.equals("ScalaUDF")) {
      return Reflect.call(node, "function").getClass().getName().matches("org\\.apache\\.spark\\.(sql\\.)?ml.*") ? null : "jvm";
    }
    if (CALLS_JVM_CODE.contains(kind)) return "jvm";
    if (kind.matches(SCRIPTS)) return "script";
    Field[] fields = Reflect.fields(node.getClass());
    for (int i = 0; i < fields.length; i++) {
      Object part = fields[i].get(node);
      if (part != null && part.getClass().getName().contains(".datasources.v2.python.")) return "source";
    }
    return null;
  }

  /** Whether this is a call that has one result for each row or group, and so cannot leave one out. */
  public static boolean givesNull(Object expression) throws Exception {
    return expression.getClass().getSimpleName().matches("PythonUDA?F") && GIVING_NULL.contains(Reflect.call(expression, "evalType"));
  }

  /** The ids of the functions that have such a call outside any `RowFilter`. */
  public Set givingNull() throws Exception {
    Set ids = new HashSet();
    for (Object each : functions.values()) {
      Function function = (Function) each;
      if (function.givesNull && !Shell.isMarked(function.value)) ids.add(function.id);
    }
    return ids;
  }

  /** For each argument of a UDF, the name of the column that it is, or "". */
  private static List columnsOf(Object udf) throws Exception {
    List names = new ArrayList();
    for (Object argument : Reflect.items(Reflect.call(udf, "children"))) {
      List read = Reflect.items(Reflect.call(argument, "references"));
      names.add(read.size() == 1 ? Reflect.call(read.get(0), "name") : "");
    }
    return names;
  }

  /** Null if the input is missing, say. The action is about to raise that error itself. */
  public static Object unlessUnreadable(Object rdd, String name) {
    try {
      return Reflect.call(rdd, name);
    } catch (Exception error) {
      return null;
    }
  }

  private static void pushContents(Object holder, ArrayDeque pending) throws Exception {
    if (holder instanceof Object[]) {
      Object[] items = (Object[]) holder;
      for (int i = 0; i < items.length; i++) if (mayHoldFunction(items[i])) pending.push(items[i]);
      return;
    }
    Traits traits = traitsOf(holder.getClass());
    if (traits.followed == null) traits.followed = followedIn(holder.getClass());
    Field[] fields = traits.followed;
    for (int i = 0; i < fields.length; i++) {
      Object value = fields[i].get(holder);
      if (mayHoldFunction(value)) pending.push(value);
    }
  }

  private static Field[] followedIn(Class type) {
    boolean ofScala = type.getName().startsWith("scala.");
    List followed = new ArrayList();
    for (Field field : Reflect.fields(type)) if (ofScala || !DATA_FIELDS.contains(field.getName())) followed.add(field);
    return (Field[]) followed.toArray(new Field[0]);
  }

  private static boolean mayHoldFunction(Object value) {
    return value != null && (traitsOf(value.getClass()).mayHoldFunction || rowDropIn(value) != null);
  }

  private static Traits traitsOf(Class type) {
    Traits traits = (Traits) TRAITS.get(type);
    if (traits != null) return traits;
    traits = new Traits();
    String name = type.getName(), kind = name.substring(name.lastIndexOf('.') + 1);
    boolean isNode = RDD.class.isAssignableFrom(type) || TREE.isAssignableFrom(type);
    traits.mayHoldFunction = isNode ? type != AttributeReference.class : isContainer(type);
    traits.isUdf = kind.matches("PythonUD(F|AF|TF)");
    traits.isExists = kind.equals("Exists");
    traits.mayBeUnconfinable = isNode && (kind.equals("ScalaUDF") || CALLS_JVM_CODE.contains(kind) || kind.matches(SCRIPTS) || kind.matches(SOURCES));
    TRAITS.put(type, traits);
    return traits;
  }

  /** An allow-list: through the session or the context, everything in the JVM is in reach. */
  private static boolean isContainer(Class type) {
    if (Object[].class.isAssignableFrom(type)) return true;
    String name = type.getName();
    if (name.startsWith("scala.")) {
      return name.startsWith("scala.collection.") && !name.endsWith(".Nil$") || name.startsWith("scala.Tuple") || name.equals("scala.Some");
    }
    return name.startsWith("org.apache.spark.")
        && (name.contains("$$Lambda")
            || name.endsWith("EvaluatorFactory")
            || name.endsWith(".CachedRDDBuilder")
            || name.endsWith(".CachedData")
            || (name.contains(".python.") && scala.Product.class.isAssignableFrom(type)));
  }

  private Function functionOf(Object value, Vertex holder) throws Exception {
    Function function = (Function) functions.get(value);
    if (function != null) return function;
    function = new Function();
    function.value = value;
    if (holder.value instanceof PythonRDD) {
      function.id = "rdd-" + Reflect.number(holder.value, "id");
      function.source = "" + Reflect.number(((Vertex) ((Object[]) holder.edges.get(0))[0]).value, "id");
    } else if (holder.value.getClass().getSimpleName().equals(FOREACH_SINK)) {
      function.id = "foreach";
    } else {
      // By content: Spark treats equal UDFs as one, and may run either.
      function.id = udfId(Shell.originalBytes(value));
    }
    functions.put(value, function);
    return function;
  }

  public static String udfId(byte[] bytes) throws Exception {
    String id = "udf-" + UUID.nameUUIDFromBytes(bytes).toString().substring(0, 13);
    return scopeOf(bytes) == null ? id : id + "@" + scopeOf(bytes);
  }

  /** The `ignore_exceptions` scope that follows a UDF's pickle, or null. */
  public static String scopeOf(byte[] bytes) throws Exception {
    int length = Math.min(bytes.length, 32);
    String tail = new String(bytes, bytes.length - length, length, "ISO-8859-1");
    // A pickle ends in a full stop.
    return tail.endsWith(".") || !tail.contains(SCOPE) ? null : tail.substring(tail.indexOf(SCOPE) + SCOPE.length());
  }

  /** The graph as JSON; `graph.py` reads it. */
  public String describe() throws Exception {
    List described = new ArrayList();
    for (Object each : vertices) {
      Vertex vertex = (Vertex) each;
      Map entry = new HashMap();
      entry.put("kind", vertex.value.getClass().getSimpleName());
      entry.put("uses", vertex.uses);
      if (vertex.unconfinable != null) entry.put("unconfinable", vertex.unconfinable);
      entry.put("columns", vertex.columns);
      Set ids = new TreeSet();
      for (Object function : vertex.functions) ids.add(((Function) function).id);
      entry.put("functions", ids);
      List drops = new ArrayList();
      for (Object drop : vertex.rowDrops) drops.add(((RowDrop) drop).stepId());
      if (!drops.isEmpty()) entry.put("row_drops", drops);
      List edges = new ArrayList();
      for (Object edge : vertex.edges) edges.add(describe((Vertex) ((Object[]) edge)[0], ((Object[]) edge)[1]));
      entry.put("edges", edges);
      if (PLAN.isInstance(vertex.value) && edges.isEmpty()) entry.put("leaf", leafHash(vertex.value));
      if (vertex.value instanceof RDD) {
        entry.put("rdd", Reflect.call(vertex.value, "id"));
        if (vertex.value instanceof PythonRDD) entry.put("partitions", unlessUnreadable(vertex.value, "getNumPartitions"));
        entry.put("cached", Boolean.valueOf(Reflect.test(Reflect.call(vertex.value, "getStorageLevel"), "isValid")));
        boolean marked = Reflect.test(Reflect.call(vertex.value, "checkpointData"), "isDefined");
        entry.put("checkpointing", Boolean.valueOf(marked && !Reflect.test(vertex.value, "isCheckpointed")));
      }
      described.add(entry);
    }
    return Reflect.json(described);
  }

  /** Equal for two readings of the same data. */
  public static Object leafHash(Object plan) throws Exception {
    // Hashing local rows would read them all.
    boolean local = plan.getClass().getSimpleName().startsWith("Local");
    try {
      return local ? Integer.valueOf(Reflect.call(plan, "output").hashCode()) : Reflect.call(plan, "semanticHash");
    } catch (RuntimeException unresolved) {
      return Integer.valueOf(System.identityHashCode(plan));
    }
  }

  private static Object[] describe(Vertex parent, Object dependency) throws Exception {
    String kind = "other";
    if (dependency instanceof org.apache.spark.ShuffleDependency) {
      kind = "shuffle";
    } else if (dependency instanceof org.apache.spark.OneToOneDependency) {
      kind = "aligned";
    }
    return new Object[] {Integer.valueOf(parent.number), kind};
  }
}
