import java.util.*;
import org.apache.spark.rdd.RDD;

/** One armed action. Doing its work here takes a few py4j calls in place of hundreds. */
public class Job {
  private static final String ACTION_PROPERTY = "mdc.spa";

  private final Object context;
  private final String action;
  private final Graph graph = new Graph();
  private final Outputs outputs;
  private final Shell.Opener opener;
  private final List armed = new ArrayList();
  private final List roots = new ArrayList();
  private Object session;
  private String outerAction;

  public Job(Object context, String action, Shell.Opener opener) {
    this.opener = opener;
    this.outputs = new Outputs(context);
    this.context = context;
    this.action = action;
  }

  /** Marks the jobs that this thread starts from now on. A tag leaves the user's job group alone. */
  public void enter() throws Exception {
    outerAction = (String) Reflect.call(context, "getLocalProperty", ACTION_PROPERTY);
    Reflect.call(context, "setLocalProperty", ACTION_PROPERTY, action);
    Reflect.call(context, "addJobTag", action);
  }

  public void leave() throws Exception {
    Reflect.call(context, "setLocalProperty", ACTION_PROPERTY, outerAction);
    Reflect.call(context, "removeJobTag", action);
  }

  /** Adds what a call's target or argument stands for. Returns its vertex, or -1 if it is no dataset. */
  public int add(Object value) throws Exception {
    Object dataset = Graph.datasetOf(value);
    if (dataset == null) return -1;
    if (!(dataset instanceof RDD)) session = Reflect.call(dataset, "sparkSession");
    roots.add(dataset);
    return graph.add(dataset).number;
  }

  /** SQL text can name any registered function or temporary view. */
  public int addCatalog(Object session) throws Exception {
    this.session = session;
    Object state = Reflect.call(session, "sessionState");
    Object catalog = Reflect.call(state, "catalog");
    Object globalViews = Reflect.call(Reflect.call(session, "sharedState"), "globalTempViewManager");
    return graph.add(new Object[] {
      Reflect.field(Reflect.call(state, "functionRegistry"), "functionBuilders"),
      Reflect.field(Reflect.call(state, "tableFunctionRegistry"), "functionBuilders"),
      Reflect.field(catalog, "tempViews"),
      Reflect.field(globalViews, "viewDefinitions")}).number;
  }

  public Object latestRoot() {
    return roots.get(roots.size() - 1);
  }

  private List cachedPlans() throws Exception {
    Object owner = session;
    if (owner == null) { // an RDD can read a DataFrame's cache too
      String classic = "org.apache.spark.sql.SparkSession";
      Object found = Reflect.call(Reflect.module(classic), "getDefaultSession");
      if (!Reflect.test(found, "isDefined") || !hasUdf()) return new ArrayList();
      owner = session = Reflect.call(found, "get");
    }
    return Reflect.items(Reflect.field(Reflect.call(Reflect.call(owner, "sharedState"), "cacheManager"), "cachedData"));
  }

  private boolean hasUdf() {
    for (Object function : graph.functions.values()) {
      if (((Graph.Function) function).id.startsWith("udf-")) return true;
    }
    return false;
  }

  /** Puts a shell around every function found so far, and returns how many there are. */
  public int arm(byte[] orders) throws Exception {
    List functions = new ArrayList(graph.functions.values());
    if (hasUdf()) {
      // A cache that this plan matches holds equal functions of its own.
      Set ids = new HashSet();
      for (Object function : functions) ids.add(((Graph.Function) function).id);
      Graph caches = new Graph();
      caches.add(cachedPlans().toArray());
      for (Object function : caches.functions.values()) {
        if (ids.contains(((Graph.Function) function).id)) functions.add(function);
      }
    }
    for (Object each : functions) {
      Graph.Function function = (Graph.Function) each;
      armed.add(function.value);
      Shell.arm(function.value, action, action + " " + function.id + " " + function.source, orders, opener);
    }
    return functions.size();
  }

  public void release() throws Exception {
    for (Object function : armed) Shell.release(function, action);
    armed.clear();
  }

  public String describe() throws Exception {
    return graph.describe();
  }

  private Graph.Vertex vertex(int number) {
    return (Graph.Vertex) graph.vertices.get(number);
  }

  public Object value(int vertex) {
    return vertex(vertex).value;
  }

  public Object function(String id) {
    for (Object each : graph.functions.values()) {
      if (((Graph.Function) each).id.equals(id)) return ((Graph.Function) each).value;
    }
    return null;
  }

  public byte[] originalBytes(String id) throws Exception {
    return Shell.originalBytes(function(id));
  }

  public void rememberOutputs() throws Exception {
    outputs.remember(graph, cachedPlans());
  }

  public void forgetBlocks(int vertex, List partitions) throws Exception {
    outputs.forgetBlocks(vertex(vertex), partitions);
  }

  public void forgetMapOutputs(int vertex, int edge, List partitions) throws Exception {
    outputs.forgetMapOutputs(((Object[]) vertex(vertex).edges.get(edge))[1], partitions);
  }

  public void forgetCachedPlans(List functionIds) throws Exception {
    List cached = cachedPlans();
    outputs.forgetCachedPlans(session, cached, functionIds);
  }
}
