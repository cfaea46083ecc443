import java.util.*;
import org.apache.spark.rdd.RDD;

/** One armed action. Doing its work here takes a few py4j calls in place of hundreds. */
public class Job {
  public static final String ACTION_PROPERTY = "mdc.spa";

  public final Object context;
  public final Graph graph = new Graph();
  public Object session;
  /** The `Metrics` of its latest query, from their reading until `release`. */
  public Object metrics;
  private final String action;
  private final Shell.Opener opener;
  public final Status status;
  private final List armed = new ArrayList();
  private Object latestRoot;
  private String outerAction;

  public Job(Object context, String action, Shell.Opener opener, Status status) throws Exception {
    this.opener = opener;
    this.context = context;
    this.action = action;
    this.status = status;
  }

  /** Marks the jobs that this thread starts from now on. A tag leaves the user's job group alone. */
  public void enter() throws Exception {
    Events.of(context); // it is off the bus after an unload
    outerAction = (String) Reflect.call(context, "getLocalProperty", ACTION_PROPERTY);
    Reflect.call(context, "setLocalProperty", ACTION_PROPERTY, action);
    Reflect.call(context, "addJobTag", action);
  }

  /** Says whether any Spark job has started since this action did. */
  public boolean leave() throws Exception {
    Reflect.call(context, "setLocalProperty", ACTION_PROPERTY, outerAction);
    Reflect.call(context, "removeJobTag", action);
    return status.anyJobStarted();
  }

  public String readStatus() throws Exception {
    return status.read();
  }

  public boolean anyTaskUnfinished() {
    return status.anyTaskUnfinished();
  }

  /** The queries that have run a job, until `release`. */
  public List queries() {
    return status.queries();
  }

  public boolean anyQueryShuffled() {
    return status.anyQueryShuffled;
  }

  public Object finishedResults() {
    return status.finishedResults();
  }

  public void forgetFinishedJobs() {
    status.forgetFinishedJobs();
  }

  public int runningTasks() throws Exception {
    return status.runningTasks();
  }

  /** Adds what a call's target or argument stands for. Returns its vertex, or -1 if it is no dataset. */
  public int add(Object value) throws Exception {
    Object dataset = Graph.datasetOf(value);
    if (dataset == null) return -1;
    if (!(dataset instanceof RDD)) session = Reflect.call(dataset, "sparkSession");
    latestRoot = dataset;
    return graph.add(dataset).number;
  }

  /** SQL text can name any registered function or temporary view. */
  public int addCatalog(Object session) throws Exception {
    this.session = session;
    return graph.add(catalogsOf(session)).number;
  }

  /** Each is a Scala map from names. */
  public static Object[] catalogsOf(Object session) throws Exception {
    Object state = Reflect.call(session, "sessionState");
    Object globalViews = Reflect.call(Reflect.call(session, "sharedState"), "globalTempViewManager");
    return new Object[] {
      Reflect.field(Reflect.call(state, "functionRegistry"), "functionBuilders"),
      Reflect.field(Reflect.call(state, "tableFunctionRegistry"), "functionBuilders"),
      Reflect.field(Reflect.call(state, "catalog"), "tempViews"),
      Reflect.field(globalViews, "viewDefinitions")};
  }

  public Object latestRoot() {
    return latestRoot;
  }

  public List cachedPlans() throws Exception {
    if (session == null && hasUdf()) session = defaultSession(); // an RDD can read a DataFrame's cache too
    return cachesOf(session);
  }

  /** Null if there is none. */
  public static Object defaultSession() throws Exception {
    Object found = Reflect.call(Reflect.module("org.apache.spark.sql.SparkSession"), "getDefaultSession");
    return Reflect.test(found, "isDefined") ? Reflect.call(found, "get") : null;
  }

  public static Object cacheManagerOf(Object session) throws Exception {
    return Reflect.call(Reflect.call(session, "sharedState"), "cacheManager");
  }

  public static List cachesOf(Object session) throws Exception {
    if (session == null) return new ArrayList();
    return Reflect.items(Reflect.field(cacheManagerOf(session), "cachedData"));
  }

  public static Object builderOf(Object cached) throws Exception {
    return Reflect.call(Reflect.call(cached, "cachedRepresentation"), "cacheBuilder");
  }

  private boolean hasUdf() {
    for (Object function : graph.functions.values()) {
      if (((Graph.Function) function).id.startsWith("udf-")) return true;
    }
    return false;
  }

  private List functionsAndTwins() throws Exception {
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
    return functions;
  }

  /** Puts a shell around every function found so far, and returns how many there are. */
  public int arm(byte[] config) throws Exception {
    List functions = functionsAndTwins();
    for (Object each : functions) {
      Graph.Function function = (Graph.Function) each;
      armed.add(function.value);
      Shell.arm(function.value, action, action + " " + function.id + " " + function.source, config, opener);
    }
    return functions.size();
  }

  public void release() throws Exception {
    for (Object function : armed) Shell.release(function, action);
    armed.clear();
    metrics = null;
    status.forgetQueries();
  }

  /** Returns the id that the function has from now on. */
  public String replace(String id, byte[] bytes, List broadcasts) throws Exception {
    String scope = Graph.scopeOf(originalBytes(id));
    if (scope != null) bytes = (new String(bytes, "ISO-8859-1") + Graph.SCOPE + scope).getBytes("ISO-8859-1");
    for (Object each : functionsAndTwins()) {
      Graph.Function function = (Graph.Function) each;
      if (!function.id.equals(id)) continue;
      if (function.formerBytes == null) function.formerBytes = Shell.originalBytes(function.value);
      Shell.replace(function.value, bytes, broadcasts);
    }
    return id.startsWith("udf-") ? Graph.udfId(bytes) : id;
  }

  /** The latest root, with each task's result kept on disk. Spark forgets those when a job fails. */
  public Object keepingResults() throws Exception {
    return Reflect.call(Reflect.view(latestRoot), "persist", org.apache.spark.storage.StorageLevel.DISK_ONLY());
  }

  public Object session() {
    return session;
  }

  public boolean mayHit() throws Exception {
    for (Object function : graph.functions.keySet()) {
      String text = new String(Shell.originalBytes(function), "ISO-8859-1");
      if (text.contains("breakpoint") || text.contains("_spa_watch")) return true;
    }
    return false;
  }

  /** Deflated, since a reply of over 8 KB from py4j waits 40 ms for TCP. */
  public byte[] describe() throws Exception {
    java.io.ByteArrayOutputStream bytes = new java.io.ByteArrayOutputStream();
    java.io.OutputStream deflating = new java.util.zip.DeflaterOutputStream(bytes);
    deflating.write(graph.describe().getBytes("UTF-8"));
    deflating.close();
    return bytes.toByteArray();
  }

  public Object value(int vertex) {
    return ((Graph.Vertex) graph.vertices.get(vertex)).value;
  }

  public Object function(String id) {
    for (Object each : graph.functions.values()) {
      if (((Graph.Function) each).id.equals(id)) return ((Graph.Function) each).value;
    }
    return null;
  }

  public String digest(String id) throws Exception {
    return UUID.nameUUIDFromBytes(originalBytes(id)).toString();
  }

  public byte[] originalBytes(String id) throws Exception {
    Graph.Function function = (Graph.Function) graph.functions.get(function(id));
    return function.formerBytes == null ? Shell.originalBytes(function.value) : function.formerBytes;
  }
}
