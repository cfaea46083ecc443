import java.util.*;
import org.apache.spark.scheduler.*;
import org.apache.spark.util.AccumulatorV2;

/**
 * Takes out of a count what its tasks added a second time.
 *
 * Spark adds a map task's figures each time that it succeeds: again after an executor is lost, and
 * for a speculative twin. It tells of the additions to named accumulators only.
 */
public class RepeatedTasks extends SparkListener {
  /** By shuffle, since a later job makes a lost output again in a stage of its own. */
  private final Map finished = new HashMap(), shuffleOfStage = new HashMap();
  /** By the accumulator's id. */
  private final Map surplus = new HashMap();

  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    StageInfo stage = event.stageInfo();
    if (stage.shuffleDepId().isEmpty()) return;
    Object shuffle = stage.shuffleDepId().get();
    shuffleOfStage.put(Integer.valueOf(stage.stageId()), shuffle);
    if (!finished.containsKey(shuffle)) finished.put(shuffle, new BitSet());
  }

  public synchronized void onTaskEnd(SparkListenerTaskEnd event) {
    BitSet partitions = (BitSet) finished.get(shuffleOfStage.get(Integer.valueOf(event.stageId())));
    if (partitions == null || !event.reason().getClass().getSimpleName().equals("Success$")) return;
    TaskInfo task = event.taskInfo();
    if (partitions.get(task.partitionId())) {
      for (Object each : Events.items(task.accumulables())) add((AccumulableInfo) each);
    }
    partitions.set(task.partitionId());
  }

  private void add(AccumulableInfo addition) {
    if (addition.update().isEmpty() || !(addition.update().get() instanceof Long)) return;
    surplus.put(Long.valueOf(addition.id()), Long.valueOf(surplusOf(addition.id()) + ((Long) addition.update().get()).longValue()));
  }

  private long surplusOf(long id) {
    Long known = (Long) surplus.get(Long.valueOf(id));
    return known == null ? 0L : known.longValue();
  }

  /** Its value, had each task run once. */
  public synchronized Object valueOf(AccumulatorV2 accumulator) {
    Object value = accumulator.value();
    return value instanceof Long ? (Object) Long.valueOf(((Long) value).longValue() - surplusOf(accumulator.id())) : value;
  }

  public synchronized void clear() {
    finished.clear();
    shuffleOfStage.clear();
    surplus.clear();
  }
}
