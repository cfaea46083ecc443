import java.lang.ref.SoftReference;
import java.lang.reflect.Field;
import java.util.*;
import org.apache.spark.scheduler.ActiveJob;
import org.apache.spark.scheduler.ResultStage;

/** Hands what the last stage of a failed `collect` had sent to the driver to the job that resumes it. */
public class FinishedResults extends Catalyst {
  /** With these a query runs other jobs of the same look, reads only a part, or would miss the kept rows. */
  private static final String UNCERTAIN = ".*(Subquery|Limit|TakeOrdered|CollectTail|CollectMetrics).*";

  /**
   * Marks the tasks of the `job` that is about to start as done, and returns the old plan if there were any.
   * `failed` holds the old query and its job.
   */
  static Object handOver(SoftReference failed, Object query, ActiveJob job) throws Exception {
    Object[] held = (Object[]) failed.get();
    if (held == null) return null;
    ActiveJob old = (ActiveJob) held[1];
    Object before = Reflect.call(held[0], "executedPlan"), now = Reflect.call(query, "executedPlan");
    Object[] results = resultsOf(old);
    if (results == null || resultsOf(job) == null || old.numPartitions() != job.numPartitions()) return null;
    for (Object node : StageMatch.nodes(now)) if (kind(node).matches(UNCERTAIN)) return null;
    if (!StageMatch.isMendedResult(before, now) || !StageMatch.hasSteadySideInputs(before)) return null;
    if (!StageMatch.haveSamePartitions(old.finalStage().rdd(), job.finalStage().rdd(), false)) return null;
    if (old.numFinished() >= job.numPartitions()) return null; // a job with no task left would never end
    for (int i = 0; i < results.length; i++) {
      if (!old.finished()[i] || results[i] == null) continue;
      job.finished()[i] = true;
      job.numFinished_$eq(job.numFinished() + 1);
      job.listener().taskSucceeded(i, results[i]);
    }
    return before;
  }

  /** The array in which `runJob` gathers a query's encoded rows. Null for any other job. */
  private static Object[] resultsOf(ActiveJob job) throws Exception {
    if (!(job.finalStage() instanceof ResultStage) || job.numPartitions() != job.finalStage().rdd().getNumPartitions()) return null;
    if (job.properties().getProperty("spark.job.tags", "").contains("broadcast exchange") || job.finalStage().rdd().isBarrier()) return null;
    if (!kind(job.listener()).equals("JobWaiter")) return null;
    Object handler = Reflect.field(job.listener(), "resultHandler");
    Field[] captured = Reflect.fields(handler.getClass());
    Object results = captured.length == 1 ? captured[0].get(handler) : null;
    return results instanceof scala.Tuple2[][] ? (Object[]) results : null;
  }
}
