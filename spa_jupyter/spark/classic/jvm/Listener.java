import java.util.*;
import org.apache.spark.executor.*;
import org.apache.spark.scheduler.*;
import org.apache.spark.sql.execution.SparkPlanInfo;
import org.apache.spark.sql.execution.ui.*;
import org.apache.spark.storage.RDDInfo;

/**
 * Keeps the events of one run's jobs, in the form that `events.py` declares.
 *
 * Spark's status store has the same figures, but may miss some, and forgets old jobs.
 */
public class Listener extends SparkListener {
  private static final String PROPERTY = "spa.timed";
  private static final int NO_ACTION = -1;
  private static final int KEPT_QUERIES = 3;

  private final String run = UUID.randomUUID().toString();
  private final List events = new ArrayList();
  private final Set jobs = new HashSet();
  private final Set stages = new HashSet();
  /** The start of each query that has not ended. */
  private final Map started = new HashMap();
  private final Set ownQueries = new HashSet();
  /** By duration. */
  private final TreeMap longestQueries = new TreeMap();
  private Object context;
  private Events bus;

  public void attach(Object context) throws Exception {
    this.context = context;
    bus = Events.of(context);
    bus.subscribe(this);
    for (Object each : Reflect.items(Reflect.call(Reflect.call(context, "statusStore"), "executorList", Boolean.TRUE))) {
      add(new Object[] {"ExecutorChange", Reflect.call(each, "id"), 0, Reflect.call(each, "totalCores")});
    }
  }

  /** Marks the jobs that this thread starts from now on. */
  public void enter(int action) throws Exception {
    Reflect.call(context, "setLocalProperty", PROPERTY, run + " " + action + " " + System.currentTimeMillis());
  }

  /** Returns the events so far. */
  public String leave(boolean stays) throws Exception {
    if (stays) enter(NO_ACTION); else unmark();
    return take();
  }

  private void unmark() throws Exception {
    Reflect.call(context, "setLocalProperty", new Object[] {PROPERTY, null});
  }

  /** Returns the last events. */
  public String detach() throws Exception {
    unmark();
    bus.unsubscribe(this);
    return take();
  }

  /** The `QueryExecution`s that took longest. */
  public synchronized List queries() {
    return new ArrayList(longestQueries.values());
  }

  private synchronized String take() throws Exception {
    String json = Reflect.json(events);
    events.clear();
    return json;
  }

  private synchronized void add(Object[] event) {
    events.add(event);
  }

  private static Object seconds(long millis) {
    return Double.valueOf(millis / 1e3);
  }

  public synchronized void onJobStart(SparkListenerJobStart job) {
    String mark = job.properties() == null ? "" : job.properties().getProperty(PROPERTY, "");
    // A stream's thread inherits the mark of the one that started it.
    if (!mark.startsWith(run) || job.properties().getProperty("sql.streaming.queryId") != null) return;
    String[] parts = mark.split(" ");
    Integer action = Integer.valueOf(parts[1]);
    String query = job.properties().getProperty("spark.sql.execution.id");
    SparkListenerSQLExecutionStart start = (SparkListenerSQLExecutionStart) started.get(query);
    List ids = Events.items(job.stageIds());
    jobs.add(Integer.valueOf(job.jobId()));
    stages.addAll(ids);
    Object planned = null;
    // Planning begins before Spark tells of the query.
    if (start != null) planned = seconds(action.intValue() == NO_ACTION ? start.time() : Long.parseLong(parts[2]));
    add(new Object[] {"JobStart", job.jobId(), seconds(job.time()), ids, planned, action});
    if (start != null && ownQueries.add(query)) {
      List operators = new ArrayList();
      addOperators(start.sparkPlanInfo(), operators);
      add(new Object[] {"Plan", operators, action});
    }
  }

  public synchronized void onJobEnd(SparkListenerJobEnd job) {
    if (jobs.remove(Integer.valueOf(job.jobId()))) add(new Object[] {"JobEnd", job.jobId(), seconds(job.time())});
    if (jobs.isEmpty()) stages.clear();
  }

  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    StageInfo stage = event.stageInfo();
    if (!stages.contains(Integer.valueOf(stage.stageId()))) return;
    List operations = new ArrayList();
    List rdds = new ArrayList();
    for (Object each : Events.items(stage.rddInfos())) {
      RDDInfo rdd = (RDDInfo) each;
      rdds.add(Integer.valueOf(rdd.id()));
      if (rdd.name().equals("PythonRDD")) {
        operations.add(rdd.name());
      } else if (rdd.scope().isDefined()) {
        operations.add(((org.apache.spark.rdd.RDDOperationScope) rdd.scope().get()).name());
      }
    }
    Object at = seconds(stage.submissionTime().isDefined() ? ((Long) stage.submissionTime().get()).longValue() : 0L);
    add(new Object[] {"StageStart", stage.stageId(), stage.attemptNumber(), at, stage.name(), operations, rdds});
  }

  public synchronized void onStageCompleted(SparkListenerStageCompleted event) {
    StageInfo stage = event.stageInfo();
    if (stages.contains(Integer.valueOf(stage.stageId()))) add(new Object[] {"StageEnd", stage.stageId(), stage.attemptNumber()});
  }

  public synchronized void onTaskEnd(SparkListenerTaskEnd event) {
    if (!stages.contains(Integer.valueOf(event.stageId()))) return;
    TaskInfo task = event.taskInfo();
    List row = new ArrayList(Arrays.asList(new Object[] {
      "TaskEnd", event.stageId(), event.stageAttemptId(), task.partitionId(),
      event.reason().getClass().getSimpleName().replace("$", ""), seconds(task.launchTime()), seconds(task.finishTime())}));
    if (event.taskMetrics() != null) row.addAll(Arrays.asList(figures(task, event.taskMetrics())));
    add(row.toArray());
  }

  private static Object[] figures(TaskInfo task, TaskMetrics all) {
    long scanning = 0L, committing = 0L, rows = 0L;
    for (Object each : Events.items(task.accumulables())) {
      AccumulableInfo metric = (AccumulableInfo) each;
      if (metric.name().isEmpty() || metric.update().isEmpty() || !(metric.update().get() instanceof Long)) continue;
      long value = ((Long) metric.update().get()).longValue();
      Object name = metric.name().get();
      if (name.equals("scan time")) scanning += value;
      if (name.equals("task commit time")) committing += value;
      if (name.equals("number of output rows")) rows = Math.max(rows, value);
    }
    ShuffleReadMetrics read = all.shuffleReadMetrics();
    ShuffleWriteMetrics written = all.shuffleWriteMetrics();
    return new Object[] {
      seconds(all.executorDeserializeTime()), seconds(all.executorRunTime()), all.executorCpuTime() / 1e9,
      seconds(all.jvmGCTime()), seconds(all.resultSerializationTime()), seconds(read.fetchWaitTime()),
      written.writeTime() / 1e9, seconds(scanning), seconds(committing),
      all.inputMetrics().recordsRead(), all.inputMetrics().bytesRead(),
      all.outputMetrics().recordsWritten(), all.outputMetrics().bytesWritten(),
      read.recordsRead(), read.localBytesRead(), read.remoteBytesRead(),
      written.recordsWritten(), written.bytesWritten(),
      all.memoryBytesSpilled(), all.diskBytesSpilled(), all.resultSize(), all.peakExecutionMemory(), rows};
  }

  public synchronized void onExecutorAdded(SparkListenerExecutorAdded event) {
    add(new Object[] {"ExecutorChange", event.executorId(), seconds(event.time()), event.executorInfo().totalCores()});
  }

  public synchronized void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    add(new Object[] {"ExecutorChange", event.executorId(), seconds(event.time()), 0});
  }

  public synchronized void onOtherEvent(SparkListenerEvent event) {
    if (event instanceof SparkListenerSQLExecutionStart) {
      SparkListenerSQLExecutionStart start = (SparkListenerSQLExecutionStart) event;
      started.put(String.valueOf(start.executionId()), start);
    } else if (event instanceof SparkListenerSQLExecutionEnd) {
      ended((SparkListenerSQLExecutionEnd) event);
    }
  }

  private void ended(SparkListenerSQLExecutionEnd end) {
    String query = String.valueOf(end.executionId());
    started.remove(query);
    if (!ownQueries.remove(query) || end.qe() == null) return;
    longestQueries.put(Long.valueOf(end.duration()), end.qe());
    if (longestQueries.size() > KEPT_QUERIES) longestQueries.pollFirstEntry();
  }

  private static void addOperators(SparkPlanInfo plan, List operators) {
    List children = Events.items(plan.children());
    operators.add(new Object[] {plan.nodeName(), children.isEmpty() ? "" : plan.simpleString()});
    for (Object child : children) addOperators((SparkPlanInfo) child, operators);
  }
}
