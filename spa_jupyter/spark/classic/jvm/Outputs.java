import java.util.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.RDDBlockId;

/** Takes back cached blocks and shuffle files that an action added, and none that it found. */
public class Outputs {
  private static final int MOST_STAGES_TIMED = 1000;

  private final Map before = new IdentityHashMap();
  private final Job job;
  private final Object context;

  public Outputs(Job job) {
    this.job = job;
    this.context = job.context;
  }

  // Not through SparkEnv: reflection on it needs classes that some PySpark packages lack.
  private Object tracker() throws Exception {
    return Reflect.call(Reflect.call(context, "taskScheduler"), "mapOutputTracker");
  }

  private Object blocks() throws Exception {
    return Reflect.field(Reflect.call(context, "dagScheduler"), "blockManagerMaster");
  }

  /** Where each finished map task's output is, by partition. */
  private Map mapOutputs(Object shuffle) throws Exception {
    Map found = new HashMap();
    Object statuses = Reflect.call(tracker(), "shuffleStatuses");
    Object status = Reflect.call(statuses, "get", Reflect.call(shuffle, "shuffleId"));
    if (!Reflect.test(status, "isDefined")) return found;
    Object[] maps = (Object[]) Reflect.call(Reflect.call(status, "get"), "mapStatuses");
    for (int i = 0; i < maps.length; i++) {
      if (maps[i] != null) found.put(Integer.valueOf(i), Reflect.call(maps[i], "location"));
    }
    return found;
  }

  private Map cachedBlocks(Object rdd) throws Exception {
    Map found = new HashMap();
    if (!Reflect.test(Reflect.call(rdd, "getStorageLevel"), "isValid")) return found;
    Integer partitions = (Integer) Graph.unlessUnreadable(rdd, "getNumPartitions");
    BlockId[] ids = new BlockId[partitions == null ? 0 : partitions.intValue()];
    for (int i = 0; i < ids.length; i++) ids[i] = new RDDBlockId(Reflect.number(rdd, "id"), i);
    List locations = Reflect.items(Reflect.call(blocks(), "getLocations", new Object[] {ids}));
    for (int i = 0; i < ids.length; i++) {
      if (!Reflect.test(locations.get(i), "isEmpty")) found.put(Integer.valueOf(i), ids[i]);
    }
    return found;
  }

  public void remember() throws Exception {
    for (Object each : job.graph.vertices) {
      Graph.Vertex vertex = (Graph.Vertex) each;
      if (!(vertex.value instanceof RDD) || before.containsKey(vertex.value)) continue;
      before.put(vertex.value, cachedBlocks(vertex.value).keySet());
      for (Object shuffle : shufflesInto(vertex, null)) before.put(shuffle, mapOutputs(shuffle).keySet());
    }
    for (Object cached : job.cachedPlans()) {
      Object builder = Job.builderOf(cached);
      if (!before.containsKey(builder)) before.put(builder, Reflect.call(builder, "isCachedColumnBuffersLoaded"));
    }
  }

  private Map added(Object owner, Map now) {
    if (before.containsKey(owner)) now.keySet().removeAll((Set) before.get(owner));
    return now;
  }

  /** Forgets what these vertices cached, and what was shuffled out of them. */
  public void forget(List numbers) throws Exception {
    Set chosen = new HashSet(numbers);
    for (Object each : job.graph.vertices) {
      Graph.Vertex vertex = (Graph.Vertex) each;
      if (vertex.value instanceof RDD && chosen.contains(Integer.valueOf(vertex.number))) forgetBlocks(vertex.value);
      for (Object shuffle : shufflesInto(vertex, chosen)) forgetMapOutputs(shuffle);
    }
  }

  /** Those that come from the chosen vertices or, with null, from any. */
  private static List shufflesInto(Graph.Vertex reader, Set chosen) {
    List shuffles = new ArrayList();
    for (Object edge : reader.edges) {
      Object dependency = ((Object[]) edge)[1];
      boolean fromChosen = chosen == null || chosen.contains(Integer.valueOf(((Graph.Vertex) ((Object[]) edge)[0]).number));
      if (fromChosen && dependency instanceof org.apache.spark.ShuffleDependency) shuffles.add(dependency);
    }
    return shuffles;
  }

  /** How many tasks' outputs are at hand: those of the shuffles, and those in `results` if any. */
  public int finishedTasks(Object results) throws Exception {
    int finished = results == null ? 0 : cachedBlocks(results).size();
    for (Object vertex : job.graph.vertices) {
      for (Object shuffle : shufflesInto((Graph.Vertex) vertex, null)) finished += mapOutputs(shuffle).size();
    }
    return finished;
  }

  /**
   * JSON: how many finished tasks and cached partitions passed through these vertices or functions,
   * and about how many seconds it would take to compute them again.
   */
  public String workThrough(List numbers, List functionIds, Object results) throws Exception {
    Set chosen = new HashSet(numbers);
    Map tasks = new HashMap();
    Map cached = new HashMap();
    if (results != null) tasks.put(results, Integer.valueOf(cachedBlocks(results).size()));
    for (Object each : job.graph.vertices) {
      Graph.Vertex vertex = (Graph.Vertex) each;
      if (vertex.value instanceof RDD && chosen.contains(Integer.valueOf(vertex.number))) {
        cached.put(vertex.value, Integer.valueOf(cachedBlocks(vertex.value).size()));
      }
      for (Object shuffle : shufflesInto(vertex, chosen)) {
        tasks.put(Reflect.call(shuffle, "rdd"), Integer.valueOf(mapOutputs(shuffle).size()));
      }
    }
    for (Object plan : cachedPlansWith(functionIds)) {
      Object buffers = Reflect.field(Job.builderOf(plan), "_cachedColumnBuffers");
      if (buffers != null) cached.put(buffers, Integer.valueOf(cachedBlocks(buffers).size()));
    }
    Map all = new HashMap(cached);
    all.putAll(tasks);
    return Reflect.json(new Object[] {sum(tasks), sum(cached), Double.valueOf(secondsFor(all))});
  }

  private static Integer sum(Map counts) {
    int sum = 0;
    for (Object count : counts.values()) sum += ((Integer) count).intValue();
    return Integer.valueOf(sum);
  }

  /** Each RDD's partitions are taken to cost what a task of the slowest stage that made any did. */
  public double secondsFor(Map partitionsByRdd) throws Exception {
    List stages = latestStages();
    Map secondsByStage = new IdentityHashMap();
    int cores = Reflect.number(context, "defaultParallelism");
    for (Object rdd : partitionsByRdd.keySet()) {
      Object slowest = null;
      for (Object stage : stages) {
        boolean madeIt = Reflect.items(Reflect.call(stage, "rddIds")).contains(Reflect.call(rdd, "id"));
        if (madeIt && (slowest == null || secondsPerTask(stage) > secondsPerTask(slowest))) slowest = stage;
      }
      if (slowest == null) continue;
      int partitions = ((Integer) partitionsByRdd.get(rdd)).intValue();
      double seconds = secondsPerTask(slowest) * partitions / Math.min(cores, Reflect.number(slowest, "numTasks"));
      Double known = (Double) secondsByStage.get(slowest);
      secondsByStage.put(slowest, Double.valueOf(known == null ? seconds : Math.max(seconds, known.doubleValue())));
    }
    double total = 0;
    for (Object seconds : secondsByStage.values()) total += ((Double) seconds).doubleValue();
    return total;
  }

  private List latestStages() throws Exception {
    Object store = Reflect.call(context, "statusStore");
    int end = ((Number) Reflect.field(Reflect.call(context, "dagScheduler"), "nextStageId")).intValue();
    List stages = new ArrayList();
    for (int id = Math.max(0, end - MOST_STAGES_TIMED); id < end; id++) {
      try {
        Object stage = Reflect.call(store, "lastStageAttempt", Integer.valueOf(id));
        if (Reflect.number(stage, "numCompleteTasks") > 0) stages.add(stage);
      } catch (NoSuchElementException notKept) {
        continue;
      }
    }
    return stages;
  }

  private static double secondsPerTask(Object stage) throws Exception {
    int tasks = Reflect.number(stage, "numCompleteTasks") + Reflect.number(stage, "numFailedTasks");
    return ((Number) Reflect.call(stage, "executorRunTime")).longValue() / 1000.0 / tasks;
  }

  public int blocksOf(Object rdd) throws Exception {
    return cachedBlocks(rdd).size();
  }

  /** A barrier stage's tasks wait for each other, so none may be spared by what an earlier try left. */
  public void forgetUnfinishedBarrierStages() throws Exception {
    for (Object each : job.graph.vertices) {
      Object rdd = ((Graph.Vertex) each).value;
      if (!(rdd instanceof RDD)) continue;
      if (isUnfinishedBarrier(rdd, cachedBlocks(rdd))) forgetBlocks(rdd);
      for (Object shuffle : shufflesInto((Graph.Vertex) each, null)) {
        if (isUnfinishedBarrier(Reflect.call(shuffle, "rdd"), mapOutputs(shuffle))) forgetMapOutputs(shuffle);
      }
    }
  }

  private static boolean isUnfinishedBarrier(Object rdd, Map finished) throws Exception {
    return !finished.isEmpty() && Reflect.test(rdd, "isBarrier") && finished.size() < Reflect.number(rdd, "getNumPartitions");
  }

  public void keepOnly(Object results, List partitions) throws Exception {
    before.put(results, new HashSet(partitions));
    forgetBlocks(results);
  }

  private void forgetBlocks(Object rdd) throws Exception {
    if (Reflect.test(rdd, "isCheckpointed")) return; // its blocks may be the only copy
    for (Object id : added(rdd, cachedBlocks(rdd)).values()) Reflect.call(blocks(), "removeBlock", id);
    // The master answers before the executors have acted.
    for (int tries = 0; tries < 1000; tries++) {
      if (added(rdd, cachedBlocks(rdd)).isEmpty()) return;
      Thread.sleep(10L);
    }
    throw new IllegalStateException("cached blocks were not removed in time");
  }

  private void forgetMapOutputs(Object shuffle) throws Exception {
    Map added = added(shuffle, mapOutputs(shuffle));
    for (Object partition : added.keySet()) {
      Reflect.call(tracker(), "unregisterMapOutput", Reflect.call(shuffle, "shuffleId"), partition, added.get(partition));
    }
  }

  /** The DataFrame caches whose plans hold any of these functions. */
  public List cachedPlansWith(List functionIds) throws Exception {
    Set ids = new HashSet(functionIds);
    List found = new ArrayList();
    for (Object cached : job.cachedPlans()) {
      Graph plan = new Graph();
      plan.add(Reflect.call(cached, "plan"));
      if (!Collections.disjoint(plan.places(), ids)) found.add(cached);
    }
    return found;
  }

  /** Empties the DataFrame caches that were computed from any of these RDDs. */
  public void forgetCachedPlansOver(List numbers) throws Exception {
    List plans = new ArrayList();
    for (Object cached : job.cachedPlans()) {
      Graph plan = new Graph();
      plan.add(Reflect.call(cached, "plan"));
      boolean reads = false;
      for (Object vertex : plan.vertices) {
        for (Object number : numbers) reads |= ((Graph.Vertex) vertex).value == job.value(((Integer) number).intValue());
      }
      if (reads) plans.add(Reflect.call(cached, "plan"));
    }
    for (Object plan : plans) replan(plan);
  }

  /** A cache whose shuffle failed would answer every later action with that same error. */
  public void replanUnbuiltCaches(List functionIds) throws Exception {
    for (Object cached : cachedPlansWith(functionIds)) {
      if (Reflect.field(Job.builderOf(cached), "_cachedColumnBuffers") == null) replan(Reflect.call(cached, "plan"));
    }
  }

  private void replan(Object plan) throws Exception {
    Reflect.call(Job.cacheManagerOf(job.session), "recacheByPlan", job.session, plan);
  }

  /** Empties the DataFrame caches that were filled meanwhile through any of these functions. */
  public void forgetCachedPlans(List functionIds) throws Exception {
    List filled = new ArrayList();
    for (Object cached : cachedPlansWith(functionIds)) {
      Object builder = Job.builderOf(cached);
      Object buffers = Reflect.field(builder, "_cachedColumnBuffers");
      if (buffers == null || Boolean.TRUE.equals(before.get(builder))) continue;
      // A DataFrame that is already planned keeps this builder, and the shuffles beneath it.
      Graph rdds = new Graph();
      rdds.add(buffers);
      for (Object vertex : rdds.vertices) {
        for (Object shuffle : shufflesInto((Graph.Vertex) vertex, null)) forgetMapOutputs(shuffle);
      }
      Reflect.call(builder, "clearCache", Boolean.TRUE);
      filled.add(Reflect.call(cached, "plan"));
    }
    for (Object plan : filled) replan(plan);
  }
}
