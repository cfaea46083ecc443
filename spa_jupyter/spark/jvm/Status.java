import java.util.*;
import org.apache.spark.status.api.v1.TaskStatus;

/** Reads the progress and the failed tasks of one action's jobs. It works with the UI off. */
public class Status {
  private static final int MOST_FAILURES_PER_STAGE = 400;

  private final Object context;
  private final String tag;
  private final int firstJob;
  private final Set reported = new HashSet();

  public Status(Object context, String tag) throws Exception {
    this.context = context;
    this.tag = tag;
    firstJob = jobsSoFar();
  }

  private int jobsSoFar() throws Exception {
    return Reflect.number(Reflect.call(context, "dagScheduler"), "numTotalJobs");
  }

  /** May count another thread's job. */
  public boolean anyJobStarted() throws Exception {
    return jobsSoFar() > firstJob;
  }

  /** JSON: every stage, and the errors that no earlier call gave. */
  public synchronized String read(boolean settled) throws Exception {
    if (settled) {
      try {
        Reflect.call(Reflect.call(context, "listenerBus"), "waitUntilEmpty", Long.valueOf(2000L));
      } catch (java.util.concurrent.TimeoutException busy) {
        // Other jobs can keep the bus busy for good.
      }
    }
    Object store = Reflect.call(context, "statusStore");
    List stages = new ArrayList();
    List errors = new ArrayList();
    for (Object id : stageIds(store)) {
      try {
        Object stage = Reflect.call(store, "lastStageAttempt", id);
        stages.add(progress(stage));
        int last = Reflect.number(stage, "attemptId");
        if (last == 0 && Reflect.number(stage, "numFailedTasks") == 0) continue;
        for (int attempt = 0; attempt <= last; attempt++) addErrors(store, id, attempt, errors);
      } catch (NoSuchElementException notKept) {
        continue;
      }
    }
    return Reflect.json(new Object[] {stages, errors});
  }

  /** From the scheduler: the status store gives a stage's tasks up for dead when it fails. */
  public int runningTasks() throws Exception {
    Set stages = stageIds(Reflect.call(context, "statusStore"));
    Object tasks = Reflect.call(Reflect.call(context, "taskScheduler"), "taskIdToTaskSetManager");
    int running = 0;
    for (Object manager : ((Map) tasks).values()) {
      if (stages.contains(Reflect.call(manager, "stageId"))) running++;
    }
    return running;
  }

  private Set stageIds(Object store) throws Exception {
    Set ids = new TreeSet();
    for (int id = firstJob, end = jobsSoFar(); id < end; id++) {
      try {
        Object job = Reflect.call(store, "job", Integer.valueOf(id));
        if (Reflect.items(Reflect.call(job, "jobTags")).contains(tag)) {
          ids.addAll(Reflect.items(Reflect.call(job, "stageIds")));
        }
      } catch (NoSuchElementException notKept) {
        continue;
      }
    }
    return ids;
  }

  private static List progress(Object stage) throws Exception {
    List figures = new ArrayList();
    String[] names = {"stageId", "name", "numTasks", "numCompletedIndices", "numActiveTasks", "numFailedTasks"};
    for (int i = 0; i < names.length; i++) figures.add(Reflect.call(stage, names[i]));
    figures.add(Boolean.valueOf(Reflect.call(stage, "status").toString().equals("SKIPPED")));
    return figures;
  }

  // Only FAILED tasks: the KILLED ones repeat the message of the task that stopped the job.
  private void addErrors(Object store, Object stage, int attempt, List errors) throws Exception {
    Object failed = Reflect.call(store, "taskList", new Object[] {
      stage, Integer.valueOf(attempt), Integer.valueOf(0), Integer.valueOf(MOST_FAILURES_PER_STAGE),
      Reflect.module("scala.None"), Boolean.TRUE, Collections.singletonList(TaskStatus.FAILED)});
    for (Object task : Reflect.items(failed)) {
      Object message = Reflect.call(task, "errorMessage");
      if (Reflect.test(message, "isDefined") && reported.add(Reflect.call(task, "taskId"))) {
        errors.add(Reflect.call(message, "get"));
      }
    }
  }
}
