import java.util.*;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.api.python.WritableToJavaConverter;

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
    Object converter = new WritableToJavaConverter((org.apache.spark.broadcast.Broadcast) shared);
    String python = "org.apache.spark.api.python.";
    Object pairs = Reflect.call(Reflect.module(python + "PythonHadoopUtil"), "convertRDD", rdd, converter, converter);
    Object pickled = Reflect.call(Reflect.module(python + "SerDeUtil"), "pairRDDToPython", pairs, Integer.valueOf(1000));
    return Reflect.call(pickled, "toJavaRDD");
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
