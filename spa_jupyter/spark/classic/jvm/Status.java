import java.lang.ref.WeakReference;
import java.util.*;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.*;
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart;

/** Follows the progress and the failed tasks of one action's jobs. */
public class Status extends SparkListener {
  private static final int MOST_FAILURES_PER_STAGE = 400;

  /** Subscribes each action's status when a job of it starts, which an iterator's do much later. */
  public static class Registry extends SparkListener {
    private final Events events;
    /** By tag. Each status holds its own key. */
    private final Map statuses = Collections.synchronizedMap(new WeakHashMap());

    public Registry(Object context) throws Exception {
      events = Events.of(context);
      events.subscribe(this);
    }

    public Status follow(Object context, String tag) throws Exception {
      Status status = new Status(context, tag, events);
      statuses.put(tag, new WeakReference(status));
      return status;
    }

    public void onJobStart(SparkListenerJobStart job) {
      if (job.properties() == null) return;
      List tags = Arrays.asList(job.properties().getProperty("spark.job.tags", "").split(","));
      for (Object status : tagged(tags)) ((Status) status).begin(job);
    }

    public void onOtherEvent(SparkListenerEvent event) {
      if (!(event instanceof SparkListenerSQLExecutionStart)) return;
      SparkListenerSQLExecutionStart start = (SparkListenerSQLExecutionStart) event;
      for (Object status : tagged(Events.items(start.jobTags()))) {
        ((Status) status).ranBefore = start.sparkPlanInfo().simpleString().endsWith("isFinalPlan=true");
      }
    }

    public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
      List tags;
      synchronized (statuses) {
        tags = new ArrayList(statuses.keySet());
      }
      for (Object status : tagged(tags)) ((Status) status).lostExecutor = true;
    }

    private List tagged(List tags) {
      List found = new ArrayList();
      for (Object tag : tags) {
        WeakReference known = (WeakReference) statuses.get(tag);
        Object status = known == null ? null : known.get();
        if (status != null) found.add(status);
      }
      return found;
    }
  }

  static class StageProgress {
    String name;
    int tasks;
    int attempt = -1;
    int failed;
    boolean skipped;
    BitSet finished = new BitSet();
    Set active = new HashSet();
  }

  private final Object context;
  private final String tag;
  private final Events events;
  private final int firstJob;
  /** A listener's fault before this action began has cost it no event. */
  private final int earlierFaults;
  private final Map stages = new TreeMap();
  /** The stages of each job that is running. */
  private final Map jobs = new HashMap();
  private final List unread = new ArrayList();
  private final Set queries = new LinkedHashSet();
  /** The query of the latest job, and that job. */
  private Object[] latest;
  public volatile boolean anyQueryShuffled;
  /** Whether its latest query had been run before, and so has both runs in its metrics. */
  public volatile boolean ranBefore;
  public volatile boolean lostExecutor;
  public final RepeatedTasks repeated = new RepeatedTasks();
  private int activeTasks;
  private boolean anyTaskUnfinished;

  Status(Object context, String tag, Events events) throws Exception {
    this.context = context;
    this.tag = tag;
    this.events = events;
    firstJob = jobsSoFar();
    earlierFaults = events.faults.get();
  }

  private int jobsSoFar() throws Exception {
    return Reflect.number(Reflect.call(context, "dagScheduler"), "numTotalJobs");
  }

  /** May count another thread's job. */
  public boolean anyJobStarted() throws Exception {
    return jobsSoFar() > firstJob;
  }

  /** Whether a task has failed or was given a speculative twin, so that an attempt may not report. */
  public synchronized boolean anyTaskUnfinished() {
    return anyTaskUnfinished || events.faults.get() != earlierFaults;
  }

  /** JSON: every stage, and the errors that no earlier call gave. */
  public String read() throws Exception {
    List figures = new ArrayList();
    List errors = new ArrayList();
    synchronized (this) {
      for (Object id : stages.keySet()) {
        StageProgress stage = (StageProgress) stages.get(id);
        figures.add(new Object[] {
          id, stage.name, stage.tasks, stage.finished.cardinality(), stage.active.size(), stage.failed, stage.skipped});
      }
      for (Object reason : unread) errors.add(((TaskFailedReason) reason).toErrorString());
      unread.clear();
    }
    return Reflect.json(new Object[] {figures, errors});
  }

  /** From the scheduler, which knows of a task a moment before its start is posted. */
  public int runningTasks() throws Exception {
    Object tasks = Reflect.call(Reflect.call(context, "taskScheduler"), "taskIdToTaskSetManager");
    int running = 0;
    for (Object manager : ((Map) tasks).values()) {
      if (stageOf(Reflect.number(manager, "stageId")) != null) running++;
    }
    return running;
  }

  /** The `QueryExecution` behind each job since `forgetQueries`. A write's is to be had nowhere else. */
  public synchronized List queries() {
    return new ArrayList(queries);
  }

  /** `latest`, if tasks of its last stage have finished. Their results give way when the heap is full. */
  public synchronized Object finishedResults() {
    ActiveJob job = latest == null ? null : (ActiveJob) latest[1];
    return job != null && job.finalStage() instanceof ResultStage && job.numFinished() > 0 ? new java.lang.ref.SoftReference(latest) : null;
  }

  /** They keep their shuffle files from being collected. */
  public synchronized void forgetQueries() {
    queries.clear();
    latest = null;
  }

  /** A stream runs jobs without end. */
  public synchronized void forgetFinishedJobs() {
    List running = new ArrayList();
    for (Object own : jobs.values()) running.addAll((List) own);
    for (Object stage : stages.values()) if (!((StageProgress) stage).active.isEmpty()) running.add(stage);
    stages.values().retainAll(running);
    if (running.isEmpty()) repeated.clear();
    queries.clear();
    latest = null;
    unread.clear();
  }

  private synchronized StageProgress stageOf(int id) {
    return (StageProgress) stages.get(Integer.valueOf(id));
  }

  synchronized void begin(SparkListenerJobStart job) {
    String execution = job.properties().getProperty("spark.sql.execution.id");
    Object query = execution == null ? null : org.apache.spark.sql.execution.SQLExecution.getQueryExecution(Long.parseLong(execution));
    if (query != null) queries.add(query);
    scala.Option active = ((org.apache.spark.SparkContext) context).dagScheduler().jobIdToActiveJob().get(Integer.valueOf(job.jobId()));
    latest = query == null || active.isEmpty() ? null : new Object[] {query, active.get()};
    List own = new ArrayList();
    for (Object each : Events.items(job.stageInfos())) {
      StageInfo info = (StageInfo) each;
      anyQueryShuffled |= query != null && info.shuffleDepId().isDefined();
      StageProgress stage = stageOf(info.stageId());
      if (stage == null) {
        stage = new StageProgress();
        stage.name = info.name();
        stage.tasks = info.numTasks();
        stages.put(Integer.valueOf(info.stageId()), stage);
      }
      own.add(stage);
    }
    jobs.put(Integer.valueOf(job.jobId()), own);
    events.subscribe(this);
  }

  public synchronized void onJobEnd(SparkListenerJobEnd job) {
    List own = (List) jobs.remove(Integer.valueOf(job.jobId()));
    if (own == null) return;
    for (Object stage : own) ((StageProgress) stage).skipped = ((StageProgress) stage).attempt < 0;
    unsubscribeIfIdle();
  }

  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    StageProgress stage = stageOf(event.stageInfo().stageId());
    if (stage == null) return;
    repeated.onStageSubmitted(event);
    stage.attempt = event.stageInfo().attemptNumber();
    stage.tasks = event.stageInfo().numTasks();
    stage.skipped = false;
    stage.finished.clear();
  }

  public synchronized void onTaskStart(SparkListenerTaskStart event) {
    StageProgress stage = stageOf(event.stageId());
    if (stage == null) return;
    if (stage.active.add(Long.valueOf(event.taskInfo().taskId()))) activeTasks++;
    anyTaskUnfinished |= event.taskInfo().attemptNumber() > 0; // the twin that loses may end after the job
  }

  public synchronized void onTaskEnd(SparkListenerTaskEnd event) {
    StageProgress stage = stageOf(event.stageId());
    if (stage == null) return;
    repeated.onTaskEnd(event);
    if (stage.active.remove(Long.valueOf(event.taskInfo().taskId()))) activeTasks--;
    String outcome = event.reason().getClass().getSimpleName();
    if (outcome.equals("Success$")) {
      if (event.stageAttemptId() == stage.attempt) stage.finished.set(event.taskInfo().index());
    } else if (!outcome.matches("TaskKilled|TaskCommitDenied|Resubmitted.")) { // these repeat another's error
      anyTaskUnfinished = true;
      if (++stage.failed <= MOST_FAILURES_PER_STAGE) unread.add(event.reason());
    }
    unsubscribeIfIdle();
  }

  private void unsubscribeIfIdle() {
    if (jobs.isEmpty() && activeTasks == 0) events.unsubscribe(this);
  }
}
