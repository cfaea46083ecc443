import java.lang.ref.WeakReference;
import java.util.*;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.*;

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
      String[] tags = job.properties().getProperty("spark.job.tags", "").split(",");
      for (int i = 0; i < tags.length; i++) {
        WeakReference known = (WeakReference) statuses.get(tags[i]);
        Status status = known == null ? null : (Status) known.get();
        if (status != null) status.begin(job);
      }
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
  private final Map stages = new TreeMap();
  /** The stages of each job that is running. */
  private final Map jobs = new HashMap();
  private final List unread = new ArrayList();
  private int activeTasks;
  private boolean anyTaskUnfinished;

  Status(Object context, String tag, Events events) throws Exception {
    this.context = context;
    this.tag = tag;
    this.events = events;
    firstJob = jobsSoFar();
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
    return anyTaskUnfinished || events.fault != null;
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

  private synchronized StageProgress stageOf(int id) {
    return (StageProgress) stages.get(Integer.valueOf(id));
  }

  synchronized void begin(SparkListenerJobStart job) {
    List own = new ArrayList();
    for (Object each : Events.items(job.stageInfos())) {
      StageInfo info = (StageInfo) each;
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
