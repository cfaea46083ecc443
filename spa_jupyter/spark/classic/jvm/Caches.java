import java.util.*;

/** Notes what is cached, and later empties whatever has been added. Nothing loses its level. */
public class Caches {
  private Object context;
  private Set blocks;
  private final Set rdds = new HashSet();
  private final List unbuilt = new ArrayList();

  public void note(Object context) throws Exception {
    this.context = context;
    blocks = blocks();
    for (Object pair : Reflect.items(Reflect.call(context, "getPersistentRDDs"))) rdds.add(((scala.Tuple2) pair)._1());
    for (Object cached : Job.cachesOf(Job.defaultSession())) {
      if (isUnbuilt(cached)) unbuilt.add(Job.builderOf(cached));
    }
  }

  public boolean isEmpty(Object dataset) throws Exception {
    dataset = Graph.datasetOf(dataset);
    if (dataset instanceof org.apache.spark.rdd.RDD) {
      Object id = Reflect.call(dataset, "id");
      for (Object block : blocks) if (Reflect.call(block, "rddId").equals(id)) return false;
      return rdds.contains(id);
    }
    Object cached = Reflect.call(Job.cacheManagerOf(Reflect.call(dataset, "sparkSession")), "lookupCachedData", dataset);
    return Reflect.test(cached, "isDefined") && isUnbuilt(Reflect.call(cached, "get"));
  }

  public void restore() throws Exception {
    for (Object builder : unbuilt) Reflect.call(builder, "clearCache", Boolean.TRUE);
    for (Object block : added()) Reflect.call(master(), "removeBlock", block);
    // The master answers before the executors have acted.
    for (int tries = 0; tries < 1000 && !added().isEmpty(); tries++) Thread.sleep(10L);
  }

  private List added() throws Exception {
    List added = new ArrayList();
    for (Object block : blocks()) {
      Object id = Reflect.call(block, "rddId");
      if (blocks.contains(block) || !rdds.contains(id)) continue;
      Object rdd = Reflect.call(Reflect.call(context, "getPersistentRDDs"), "get", id);
      // A local checkpoint's blocks are the only copy.
      if (Reflect.test(rdd, "isDefined") && !Reflect.test(Reflect.call(rdd, "get"), "isCheckpointed")) added.add(block);
    }
    return added;
  }

  private Set blocks() throws Exception {
    Set found = new HashSet();
    Object[] statuses = (Object[]) Reflect.call(master(), "getStorageStatus");
    for (int i = 0; i < statuses.length; i++) {
      for (Object pair : Reflect.items(Reflect.call(statuses[i], "rddBlocks"))) found.add(((scala.Tuple2) pair)._1());
    }
    return found;
  }

  private Object master() throws Exception {
    return Reflect.field(Reflect.call(context, "dagScheduler"), "blockManagerMaster");
  }

  private static boolean isUnbuilt(Object cached) throws Exception {
    return Reflect.field(Job.builderOf(cached), "_cachedColumnBuffers") == null;
  }
}
