import java.util.*;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.scheduler.*;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.adaptive.*;
import org.apache.spark.sql.execution.ui.*;

/**
 * Holds the shuffles of a failed query, and hands them to the query that resumes it.
 *
 * That query is planned afresh. Adaptive execution announces each stage just before it runs it. If
 * the stage computes what an old one did, it is given the old shuffle, and the scheduler then runs
 * only the map tasks whose output is missing.
 */
public class FinishedStages extends SparkListener {
  /** The shuffles that hold rows from before an expression was mended. */
  private static final Map OF_OLD_EXPRESSIONS = Collections.synchronizedMap(new WeakHashMap());

  private final List held = new ArrayList();
  private final List oldExchanges = new ArrayList();
  private final Map offered = new IdentityHashMap();
  private Job job;
  private Object settings;
  private String action;
  private List oldCode = new ArrayList();
  private boolean acrossEdits;
  private java.lang.ref.SoftReference results;
  private int keptResults;
  private int keptTasks;
  private int keptOldTasks;
  private volatile Throwable fault;

  static class Held {
    ShuffleQueryStageExec stage;
    ShuffleDependency shuffle;
    /** Of all that feeds it. */
    Graph graph = new Graph();
    boolean isOld;
  }

  /** `queries` and `settings` are the job's as they were when it failed. */
  public void hold(Object failed, List queries, Object settings, Object earlier) throws Exception {
    job = (Job) failed;
    for (Object query : queries) {
      if (removesShuffles(query)) continue;
      Object plan = Reflect.call(query, "executedPlan");
      oldExchanges.addAll(StageMatch.exchanges(plan));
      for (Object node : StageMatch.nodes(plan)) if (node instanceof ShuffleQueryStageExec) add((ShuffleQueryStageExec) node);
    }
    this.settings = settings;
    // A resume may fail before it gets to a stage.
    if (earlier != null && settings.equals(((FinishedStages) earlier).settings)) {
      for (Object each : ((FinishedStages) earlier).held) add(((Held) each).stage);
    }
  }

  private static boolean removesShuffles(Object query) throws Exception {
    try {
      return Catalyst.kind(Reflect.call(query, "shuffleCleanupMode")).equals("RemoveShuffleFiles");
    } catch (NoSuchMethodException beforeSpark4) {
      return false;
    }
  }

  private void add(ShuffleQueryStageExec stage) throws Exception {
    Held one = new Held();
    one.stage = stage;
    one.shuffle = shuffleOf(stage.shuffle());
    if (one.shuffle == null) return;
    for (Object each : held) if (((Held) each).shuffle == one.shuffle) return;
    for (Object node : StageMatch.nodes(stage)) {
      if (Catalyst.kind(node).equals("CollectMetricsExec")) return; // `observe` would miss the kept rows
      one.isOld |= OF_OLD_EXPRESSIONS.containsKey(shuffleOf(node));
    }
    one.graph.add(stage);
    held.add(one);
  }

  /** Null for any other node, and for an exchange that has not started. */
  private static ShuffleDependency shuffleOf(Object node) throws Exception {
    return Catalyst.kind(node).equals("ShuffleExchangeExec") ? (ShuffleDependency) Reflect.field(node, "shuffleDependency") : null;
  }

  private int finishedTasks(Held one) throws Exception {
    Object tracker = Reflect.call(Reflect.call(job.context, "taskScheduler"), "mapOutputTracker");
    return ((Number) Reflect.call(tracker, "getNumAvailableOutputs", Integer.valueOf(one.shuffle.shuffleId()))).intValue();
  }

  private static boolean calls(Held one, List functionIds) {
    for (Object function : one.graph.functions.values()) if (functionIds.contains(((Graph.Function) function).id)) return true;
    return false;
  }

  /** Whether these functions, or these expressions, or one that was mended before, fed it. */
  private static boolean hasOldCode(Held one, List functionIds, List expressions) throws Exception {
    return one.isOld || calls(one, functionIds) || StageMatch.evaluates(one.stage, expressions);
  }

  /** JSON: how many finished tasks the old code had a part in, and about how many seconds they took. */
  public String oldWork(List functionIds, List expressions) throws Exception {
    Map tasks = new HashMap();
    int count = 0;
    for (Object each : held) {
      Held one = (Held) each;
      if (!hasOldCode(one, functionIds, expressions)) continue;
      tasks.put(one.shuffle.rdd(), Integer.valueOf(finishedTasks(one)));
      count += finishedTasks(one);
    }
    return Reflect.json(new Object[] {Integer.valueOf(count), Integer.valueOf(0), Double.valueOf(new Outputs(job).secondsFor(tasks))});
  }

  public void forget(List functionIds) {
    for (Object each : held.toArray()) if (calls((Held) each, functionIds)) held.remove(each);
  }

  /** Forgets all that a fresh run might compute otherwise, though its plan is the same. */
  public void forgetDoubtful(Object settingsNow) throws Exception {
    if (!settings.equals(settingsNow)) held.clear();
    for (Object each : held.toArray()) {
      if (((Held) each).isOld || !StageMatch.readsOnlyWatchedSources(((Held) each).graph)) held.remove(each);
    }
  }

  /** Forgets what may have read these sources of the job. */
  public void forgetReadersOf(List vertices) throws Exception {
    Map changed = new IdentityHashMap();
    Map unchanged = new IdentityHashMap();
    for (Object each : job.graph.vertices) {
      Graph.Vertex vertex = (Graph.Vertex) each;
      Map side = vertices.contains(Integer.valueOf(vertex.number)) ? changed : unchanged;
      side.put(vertex.value, null);
      if (Catalyst.kind(vertex.value).equals("LogicalRelation")) side.put(Reflect.call(vertex.value, "relation"), null);
    }
    for (Object each : held.toArray()) {
      for (Object vertex : ((Held) each).graph.vertices) {
        Object node = ((Graph.Vertex) vertex).value;
        boolean scans = Catalyst.kind(node).equals("FileSourceScanExec");
        if (changed.containsKey(node) || Catalyst.kind(node).equals("BatchScanExec")
            || (scans && (changed.containsKey(Reflect.call(node, "relation")) || !unchanged.containsKey(Reflect.call(node, "relation"))))) {
          held.remove(each);
        }
      }
    }
  }

  /** The work of these changed functions is to be kept and, `acrossEdits`, that of mended expressions. */
  public void accept(List functionIds, boolean acrossEdits) {
    this.acrossEdits = acrossEdits;
    oldCode = new ArrayList(functionIds);
  }

  /** The last stage's finished tasks are to be kept too. It takes `Status.finishedResults`, or null. */
  public void acceptResults(java.lang.ref.SoftReference results) {
    this.results = results;
  }

  /** Until `withdraw`, the queries of the action with this tag take over what they can. */
  public synchronized void offer(String action) throws Exception {
    this.action = action;
    keptTasks = keptOldTasks = keptResults = 0;
    Events.of(job.context).subscribe(this);
  }

  /** Returns what went wrong in a handover, or null. That stage has run in full. */
  public synchronized String withdraw() throws Exception {
    Events.of(job.context).unsubscribe(this);
    // Those that were taken over are the other query's now.
    for (Object each : held.toArray()) if (offered.containsKey(each)) held.remove(each);
    offered.clear();
    String said = fault == null ? null : fault.toString();
    fault = null;
    return said;
  }

  public synchronized int keptTasks() {
    return keptTasks;
  }

  public synchronized int keptOldTasks() {
    return keptOldTasks;
  }

  public synchronized int keptResults() {
    return keptResults;
  }

  /** The scheduler tells of a job before it looks for its missing tasks. */
  public void onJobStart(SparkListenerJobStart start) {
    if (results == null || start.properties() == null || !action.equals(start.properties().getProperty("mdc.spa"))) return;
    String execution = start.properties().getProperty("spark.sql.execution.id");
    Object query = execution == null ? null : SQLExecution.getQueryExecution(Long.parseLong(execution));
    try {
      ActiveJob now = (ActiveJob) ((org.apache.spark.SparkContext) job.context).dagScheduler().jobIdToActiveJob().apply(Integer.valueOf(start.jobId()));
      Object old = query == null ? null : FinishedResults.handOver(results, query, now);
      if (old == null) return;
      carryMetrics((SparkPlan) StageMatch.lastStage(old), (SparkPlan) StageMatch.lastStage(Reflect.call(query, "executedPlan")));
      synchronized (this) {
        keptResults = now.numFinished();
        keptTasks += keptResults;
        if (acrossEdits || !oldCode.isEmpty()) keptOldTasks += keptResults;
      }
    } catch (Exception error) {
      fault = error;
    }
  }

  public void onOtherEvent(SparkListenerEvent event) {
    long execution;
    if (event instanceof SparkListenerSQLAdaptiveExecutionUpdate) {
      execution = ((SparkListenerSQLAdaptiveExecutionUpdate) event).executionId();
    } else if (event instanceof SparkListenerSQLAdaptiveSQLMetricUpdates) {
      execution = ((SparkListenerSQLAdaptiveSQLMetricUpdates) event).executionId();
    } else {
      return;
    }
    try {
      Object query = SQLExecution.getQueryExecution(execution);
      if (query == null || !action.equals(Reflect.call(job.context, "getLocalProperty", "mdc.spa"))) return;
      Object plan = Reflect.call(query, "executedPlan");
      for (Object node : StageMatch.nodes(plan)) {
        // Only this thread's own stages. A subquery's are announced by the thread that runs it.
        if (node instanceof AdaptiveSparkPlanExec && Thread.holdsLock(Reflect.field(node, "lock"))) {
          for (Object stage : StageMatch.latestStages(((AdaptiveSparkPlanExec) node).executedPlan())) {
            offerTo((ShuffleQueryStageExec) stage, plan);
          }
        }
      }
    } catch (Exception error) {
      fault = error;
    }
  }

  private void offerTo(ShuffleQueryStageExec stage, Object plan) throws Exception {
    Object exchange = stage.shuffle();
    boolean[] done;
    synchronized (this) {
      if (!offered.containsKey(exchange)) offered.put(exchange, new boolean[1]);
      done = (boolean[]) offered.get(exchange);
    }
    synchronized (done) { // a subquery that reuses the stage must not start it meanwhile
      if (done[0] || !Catalyst.kind(exchange).equals("ShuffleExchangeExec") || shuffleOf(exchange) != null) return;
      done[0] = true;
      for (Object each : held.toArray()) {
        Held one = (Held) each;
        if (one.stage._canonicalized().equals(stage._canonicalized()) && handOver(one, exchange, false)) return;
      }
      if (!acrossEdits) return;
      for (Object each : held.toArray()) {
        Held one = (Held) each;
        if (StageMatch.isMendedForm(one.stage, oldExchanges, stage, StageMatch.exchanges(plan)) && handOver(one, exchange, true)) return;
      }
    }
  }

  private boolean handOver(Held one, Object exchange, boolean isMended) throws Exception {
    int finished = finishedTasks(one);
    boolean isWhole = finished == one.shuffle.rdd().getNumPartitions();
    Object oldExchange = one.stage.shuffle();
    Object partitioning = Reflect.call(exchange, "outputPartitioning");
    // A sort draws its bounds from a new sample, so its new tasks would not agree with the old.
    boolean sorts = Catalyst.kind(partitioning).equals("RangePartitioning");
    if (finished == 0 || isRunning(one) || !(isWhole || (!sorts && StageMatch.hasSteadySideInputs(one.stage)))) return false;
    Object input;
    try {
      input = Reflect.call(exchange, "inputRDD");
    } catch (Exception theQuerysOwn) { // Spark is about to meet it too
      return false;
    }
    if (!StageMatch.filesOf(oldExchange).equals(StageMatch.filesOf(exchange))) return false;
    if (!StageMatch.haveSamePartitions(Reflect.call(oldExchange, "inputRDD"), input, isWhole)) return false;
    synchronized (this) {
      if (offered.put(one, new boolean[1]) != null) return false; // an equal stage, where Spark reuses none
    }
    // The statistics decide, among other things, whether Spark takes the stage to be empty.
    carryMetrics((SparkPlan) oldExchange, (SparkPlan) exchange);
    if (sorts) Reflect.set(exchange, "outputPartitioning", Reflect.module("org.apache.spark.sql.catalyst.plans.physical.SinglePartition"));
    ShuffleDependency fresh;
    try {
      fresh = (ShuffleDependency) Reflect.call(exchange, "shuffleDependency");
    } finally {
      Reflect.set(exchange, "outputPartitioning", partitioning);
    }
    Reflect.set(exchange, "shuffleDependency", one.shuffle);
    if (!sorts) {
      Reflect.set(one.shuffle, "_rdd", fresh.rdd());
      Reflect.set(one.shuffle, "serializer", fresh.serializer());
      Reflect.set(one.shuffle, "shuffleWriterProcessor", fresh.shuffleWriterProcessor());
    }
    if (isMended) OF_OLD_EXPRESSIONS.put(one.shuffle, "");
    synchronized (this) {
      keptTasks += finished;
      if (isMended || one.isOld || calls(one, oldCode)) keptOldTasks += finished;
    }
    return true;
  }

  private boolean isRunning(Held one) throws Exception {
    Object stages = Reflect.call(Reflect.call(job.context, "dagScheduler"), "shuffleIdToMapStage");
    return ((Boolean) Reflect.call(stages, "contains", Integer.valueOf(one.shuffle.shuffleId()))).booleanValue();
  }

  private static void carryMetrics(SparkPlan old, SparkPlan now) throws Exception {
    if (old.getClass() != now.getClass()) return;
    for (Object each : Reflect.items(old.metrics())) {
      scala.Tuple2 named = (scala.Tuple2) each;
      long value = ((Long) Reflect.call(named._2(), "value")).longValue();
      scala.Option metric = now.metrics().get(named._1());
      if (value > 0 && metric.isDefined()) Reflect.call(metric.get(), "add", Long.valueOf(value));
    }
    List before = Catalyst.list(old, "children");
    List after = Catalyst.list(now, "children");
    for (int i = 0; i < Math.min(before.size(), after.size()); i++) carryMetrics((SparkPlan) before.get(i), (SparkPlan) after.get(i));
  }
}
