import java.util.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.StorageLevel;

/** Derives datasets from an action's own, runs them for their reports, and holds them for a while. */
public class Plans extends Catalyst {
  private static final String ADAPTIVE_CACHE = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning";

  /** A Dataset remembers its finished and failed stages. This one has none. */
  public Object fresh(Object dataset) throws Exception {
    return withPlan(dataset, Graph.planOf(dataset));
  }

  /** What a DataFrameReader would read, had it been given this schema; null unless that is JSON. */
  public Object jsonWithSchema(Object reader, Object paths, String schema) throws Exception {
    if (!"json".equalsIgnoreCase((String) Reflect.field(reader, "source"))) return null;
    Object copy = Reflect.call(Reflect.field(reader, "sparkSession"), "read");
    Reflect.call(copy, "options", Reflect.field(reader, "extraOptions"));
    Reflect.call(Reflect.call(copy, "schema", schema), "format", "json");
    if (paths == null) return Reflect.call(copy, "load");
    return Reflect.call(copy, "load", paths);
  }

  /**
   * The parts of a plan that must be held for every worker to report, and under its own partition;
   * innermost first. Each comes with whether it must be computed before the action.
   */
  public List obstacles(Object dataset) throws Exception {
    Graph graph = new Graph();
    graph.add(dataset);
    List found = new ArrayList();
    for (int i = graph.vertices.size() - 1; i >= 0; i--) {
      Graph.Vertex vertex = (Graph.Vertex) graph.vertices.get(i);
      // Spark 3.5 keeps a canonical copy in each node that it has compared with a cache.
      if (vertex.value instanceof RDD || Reflect.test(vertex.value, "isCanonicalizedPlan")) continue;
      String kind = kind(vertex.value);
      for (Object plan : vertex.existenceTests) if (holdsPython(plan)) note(found, dataset, plan, false);
      boolean coalesces = kind.equals("Repartition") && !Reflect.test(vertex.value, "shuffle");
      if (coalesces || kind.equals("LocalLimit")) {
        Object child = Reflect.call(vertex.value, "child");
        if (holdsPython(child)) note(found, dataset, child, coalesces);
      } else if (kind.equals("GlobalLimit") && i > 0) {
        note(found, dataset, vertex.value, false); // or Spark would move a later UDF beneath it
      }
    }
    return found;
  }

  private static void note(List found, Object dataset, Object plan, boolean first) throws Exception {
    found.add(Arrays.asList(new Object[] {withPlan(dataset, plan), Boolean.valueOf(first)}));
  }

  private static boolean holdsPython(Object plan) throws Exception {
    Graph graph = new Graph();
    graph.add(plan);
    return !graph.functions.isEmpty();
  }

  public Object withoutLimit(Object dataset) throws Exception {
    Object plan = Graph.planOf(dataset);
    while (kind(plan).matches("(Global|Local)Limit")) plan = Reflect.call(plan, "child");
    return withPlan(dataset, plan);
  }

  /** Persists what is not yet persisted, and says whether it did. Nothing is computed yet. */
  public boolean hold(Object dataset) throws Exception {
    boolean isRdd = dataset instanceof RDD;
    if (Reflect.test(Reflect.call(dataset, isRdd ? "getStorageLevel" : "storageLevel"), "isValid")) return false;
    if (isRdd) {
      Reflect.call(dataset, "persist", StorageLevel.DISK_ONLY());
      return true;
    }
    // Without this a held plan keeps all its shuffle partitions, and a write makes more files.
    // It is set in a copy of the session, which shares the user's caches.
    Object copy = Reflect.call(Reflect.call(dataset, "sparkSession"), "cloneSession");
    Reflect.call(Reflect.call(copy, "conf"), "set", ADAPTIVE_CACHE, "true");
    Reflect.call(datasetFor(copy, Graph.planOf(dataset)), "persist", StorageLevel.DISK_ONLY());
    return true;
  }

  public void letGo(Object dataset) throws Exception {
    Reflect.call(dataset, "unpersist", Boolean.FALSE);
  }

  /** Computes every record, and with `allColumns` every column, and keeps none. */
  public void drain(Object dataset, boolean allColumns) throws Exception {
    if (dataset instanceof RDD) dataset = Reflect.withoutCheckpoints(Reflect.view(dataset));
    if (dataset instanceof RDD || !allColumns) {
      Reflect.call(dataset, "count");
      return;
    }
    Object writer = Reflect.call(Reflect.call(dataset, "write"), "format", "noop");
    Reflect.call(Reflect.call(writer, "mode", "overwrite"), "save");
  }
}
