import java.util.*;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.api.python.WritableToJavaConverter;
import org.apache.spark.broadcast.Broadcast;

/** Follows a partition back to what it was read from, and reads single partitions again. */
public class Inputs {
  /**
   * The source RDD, its partition, and whether Python code came between; or null if the partition
   * is made of several.
   */
  public List sourceOf(Object rdd, int partition) throws Exception {
    boolean throughPython = false;
    for (boolean first = true; ; first = false) {
      List dependencies = Reflect.items(Reflect.call(rdd, "dependencies"));
      if (dependencies.isEmpty()) {
        return Arrays.asList(new Object[] {rdd, Integer.valueOf(partition), Boolean.valueOf(throughPython)});
      }
      throughPython |= !first && rdd instanceof PythonRDD;
      List parents = new ArrayList();
      for (Object dependency : dependencies) {
        if (!(dependency instanceof org.apache.spark.NarrowDependency)) return null;
        for (Object parent : Reflect.items(Reflect.call(dependency, "getParents", Integer.valueOf(partition)))) {
          parents.add(new Object[] {Reflect.call(dependency, "rdd"), parent});
        }
      }
      if (parents.size() != 1) return null;
      rdd = ((Object[]) parents.get(0))[0];
      partition = ((Integer) ((Object[]) parents.get(0))[1]).intValue();
    }
  }

  /** JSON: the file and first byte of each partition of a HadoopRDD. */
  public String splits(Object rdd) throws Exception {
    List splits = new ArrayList();
    for (Object partition : Arrays.asList((Object[]) Reflect.call(rdd, "partitions"))) {
      FileSplit split = (FileSplit) Reflect.call(Reflect.call(partition, "inputSplit"), "value");
      splits.add(new Object[] {split.getPath().toString(), Long.valueOf(split.getStart())});
    }
    return Reflect.json(splits);
  }

  /** A HadoopRDD of text as pickled (offset, line) pairs, in the same partitions. */
  public Object withOffsets(Object rdd) throws Exception {
    Object context = Reflect.call(rdd, "context");
    Object conf = new org.apache.spark.util.SerializableConfiguration(
        (org.apache.hadoop.conf.Configuration) Reflect.call(context, "hadoopConfiguration"));
    Object shared = Reflect.call(context, "broadcast", conf, Reflect.call(Reflect.module("scala.reflect.ClassTag"), "AnyRef"));
    Object converter = new WritableToJavaConverter((Broadcast) shared);
    String python = "org.apache.spark.api.python.";
    Object pairs = Reflect.call(Reflect.module(python + "PythonHadoopUtil"), "convertRDD", rdd, converter, converter);
    Object pickled = Reflect.call(Reflect.module(python + "SerDeUtil"), "pairRDDToPython", pairs, Integer.valueOf(1000));
    return Reflect.call(pickled, "toJavaRDD");
  }

  /** Whether a batch of the records given to `parallelize` holds `marker`, and one of the names. */
  public boolean pickles(Object rdd, List names, String marker) throws Exception {
    for (Object batch : Reflect.items(Reflect.field(rdd, "data"))) {
      if (!(batch instanceof byte[])) return false;
      String text = new String((byte[]) batch, "UTF-8");
      for (Object name : names) if (text.contains((String) name) && text.contains(marker)) return true;
    }
    return false;
  }

  /** JSON: for each UDF of the job that has a registered one's name, the type and kind of that. */
  public String registeredTypes(Object action) throws Exception {
    Job job = (Job) action;
    Map types = new HashMap();
    if (job.session == null) return "{}";
    Object registry = Reflect.call(Reflect.call(job.session, "sessionState"), "functionRegistry");
    Set called = new HashSet();
    for (Object each : job.graph.vertices) {
      Object plan = ((Graph.Vertex) each).value;
      if (((Graph.Vertex) each).uses.isEmpty() || plan instanceof org.apache.spark.rdd.RDD) continue;
      for (Object expression : Reflect.items(Reflect.call(plan, "expressions"))) addUdfNames(expression, called);
    }
    for (Object entry : Reflect.items(Reflect.field(registry, "functionBuilders"))) {
      Object builder = ((scala.Tuple2) ((scala.Tuple2) entry)._2())._2();
      String name = (String) Reflect.call(((scala.Tuple2) entry)._1(), "funcName");
      if (!called.contains(name.toLowerCase(Locale.ROOT))) continue;
      java.lang.reflect.Field[] captured = Reflect.fields(builder.getClass());
      for (int i = 0; i < captured.length; i++) {
        Object udf = captured[i].get(builder);
        if (udf == null || !udf.getClass().getSimpleName().equals("UserDefinedPythonFunction")) continue;
        types.put(name, Reflect.call(Reflect.call(udf, "dataType"), "catalogString") + " " + Reflect.call(udf, "pythonEvalType"));
      }
    }
    return Reflect.json(types);
  }

  private static void addUdfNames(Object expression, Set names) throws Exception {
    if (expression.getClass().getSimpleName().matches("PythonUDA?F")) {
      names.add(((String) Reflect.call(expression, "name")).toLowerCase(Locale.ROOT));
    }
    for (Object child : Reflect.items(Reflect.call(expression, "children"))) addUdfNames(child, names);
  }

  /** The `PythonBroadcast` of this id, if one of the job's functions reads it, or null. */
  public Object broadcast(Object job, long id) throws Exception {
    for (Object function : ((Job) job).graph.functions.keySet()) {
      for (Object each : (List) Reflect.call(function, "broadcastVars")) {
        if (((Broadcast) each).id() == id) return ((Broadcast) each).value();
      }
    }
    return null;
  }

  /** Runs a PythonRDD's function, on these partitions or all, without filling that RDD's cache. */
  public void probe(Object rdd, Object function, List partitions) throws Exception {
    Object parent = Reflect.call(Reflect.items(Reflect.call(rdd, "dependencies")).get(0), "rdd");
    PythonRDD twin = new PythonRDD((org.apache.spark.rdd.RDD) parent,
        (org.apache.spark.api.python.PythonFunction) function, false, Reflect.test(rdd, "isBarrier"));
    Reflect.withoutCheckpoints(twin);
    if (partitions == null) {
      Reflect.call(twin, "count");
      return;
    }
    int[] chosen = new int[partitions.size()];
    for (int i = 0; i < chosen.length; i++) chosen[i] = ((Number) partitions.get(i)).intValue();
    Reflect.call(Reflect.call(twin, "toJavaRDD"), "collectPartitions", new Object[] {chosen});
  }
}
