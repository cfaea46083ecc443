import java.util.*;
import java.util.concurrent.*;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.*;

/**
 * Lets Python count a micro-batch's dropped rows after its last task, and before its commit.
 *
 * The scheduler tells of that task before it tells the sink. It waits here for the answer, and on a
 * no the job fails, so that the sink aborts as it would after any failure.
 */
public class BatchGate extends SparkListener {
  private static final long SECONDS_TO_ANSWER = 120L;

  private final BlockingQueue questions = new LinkedBlockingQueue(), answers = new LinkedBlockingQueue();
  /** By the id of a job's last stage: the job, and its batch. */
  private final Map jobs = new HashMap();
  private SparkContext context;
  private String action;
  private String batch;
  private volatile boolean isBroken;

  public void open(SparkContext context, String action) throws Exception {
    this.context = context;
    this.action = action;
    Events.of(context).subscribe(this);
  }

  public void close() throws Exception {
    Events.of(context).unsubscribe(this);
  }

  /** "begin" or "end", and a batch's id; null if neither has come in this time. Each needs an `answer`. */
  public Object next(long millis) throws Exception {
    return questions.poll(millis, TimeUnit.MILLISECONDS);
  }

  public void answer(boolean goesOn) {
    answers.add(Boolean.valueOf(goesOn));
  }

  private boolean ask(String question) {
    if (isBroken) return false;
    questions.add(question);
    try {
      isBroken = !Boolean.TRUE.equals(answers.poll(SECONDS_TO_ANSWER, TimeUnit.SECONDS));
    } catch (InterruptedException stopping) {
      isBroken = true;
    }
    return !isBroken;
  }

  public void onJobStart(SparkListenerJobStart start) {
    Properties properties = start.properties();
    if (properties == null || !action.equals(properties.getProperty(Job.ACTION_PROPERTY))) return;
    String id = properties.getProperty("streaming.sql.batchId");
    // A job of no partitions never reaches the scheduler. It has no stage, and drops no row.
    if (id == null || start.stageInfos().isEmpty()) return;
    if (!id.equals(batch)) ask("begin " + id);
    batch = id;
    ActiveJob job = (ActiveJob) context.dagScheduler().jobIdToActiveJob().apply(Integer.valueOf(start.jobId()));
    // The rows of a broadcast table are held to the limit with the rest.
    boolean broadcasts = properties.getProperty("spark.job.tags", "").contains("broadcast exchange");
    if (job.finalStage() instanceof ResultStage && !broadcasts) jobs.put(Integer.valueOf(job.finalStage().id()), job);
  }

  public void onTaskEnd(SparkListenerTaskEnd end) {
    ActiveJob job = (ActiveJob) jobs.get(Integer.valueOf(end.stageId()));
    if (job == null || !end.taskInfo().successful() || job.numFinished() + 1 < job.numPartitions()) return;
    if (!ask("end " + batch)) job.listener().jobFailed(new IllegalStateException("Spa kept batch " + batch + " from being committed."));
  }

  public void onStageCompleted(SparkListenerStageCompleted stage) {
    if (stage.stageInfo().failureReason().isEmpty()) jobs.remove(Integer.valueOf(stage.stageInfo().stageId()));
  }
}
