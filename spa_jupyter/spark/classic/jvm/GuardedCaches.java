import java.util.*;

/**
 * A cache in which a row fails can never be filled. While rows are ignored, a cache of the same plan
 * with its steps stands in for it, so the user's own keeps no loss.
 */
public class GuardedCaches extends Catalyst {
  private static final List ENTRIES = new ArrayList();

  static class Entry {
    /** Of the user's cache. Spark makes another when that is cached again, or its source is written to. */
    Object builder;
    boolean keepsRows;
    Object dataset;
    List steps;
  }

  static synchronized Entry find(Object builder, boolean keepsRows) {
    for (Object each : ENTRIES) if (((Entry) each).builder == builder && ((Entry) each).keepsRows == keepsRows) return (Entry) each;
    return null;
  }

  static synchronized Entry add(Object builder, DropStep.Rules rules, Object plan, List steps) throws Exception {
    Entry entry = new Entry();
    entry.builder = builder;
    entry.keepsRows = rules.keepsRows;
    entry.steps = new ArrayList(steps);
    entry.dataset = Reflect.call(datasetFor(rules.session, plan), "persist", Reflect.call(builder, "storageLevel"));
    ENTRIES.add(entry);
    return entry;
  }

  static synchronized boolean isEmpty() {
    return ENTRIES.isEmpty();
  }

  /** Whether the plan reads a cache that has a stand-in. */
  static boolean serve(Object plan, boolean keepsRows) throws Exception {
    if (kind(plan).equals("InMemoryRelation")) return find(Reflect.call(plan, "cacheBuilder"), keepsRows) != null;
    for (Object each : list(plan, "children")) if (serve(each, keepsRows)) return true;
    for (Object each : list(plan, "subqueries")) if (serve(each, keepsRows)) return true;
    return false;
  }

  /** Those whose user's cache is gone or, with `all`, every one. */
  static synchronized void release(boolean all) throws Exception {
    for (Object each : ENTRIES.toArray()) {
      Entry entry = (Entry) each;
      Object session = Reflect.call(entry.dataset, "sparkSession");
      boolean isStopped = Reflect.test(Reflect.call(session, "sparkContext"), "isStopped"), isWanted = false;
      for (Object cache : all || isStopped ? new ArrayList() : Job.cachesOf(session)) isWanted |= Job.builderOf(cache) == entry.builder;
      if (isWanted) continue;
      ENTRIES.remove(entry);
      if (!isStopped) Reflect.call(entry.dataset, "unpersist", Boolean.FALSE);
    }
  }
}
