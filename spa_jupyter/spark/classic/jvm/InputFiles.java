import java.lang.reflect.Field;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.spark.rdd.RDD;

/** Notes the size and time of the files that a failed action read, and later finds those that changed. */
public class InputFiles {
  private static final int MOST_ASKED_SINGLY = 8;

  private final Map noted = new IdentityHashMap();

  /** `source` is an RDD that reads files, or a plan's relation. */
  public void note(Object source, boolean mayBeCached) throws Exception {
    Map stamps = new HashMap();
    if (source instanceof RDD) {
      Object[] partitions = (Object[]) Graph.unlessUnreadable(source, "partitions");
      List paths = new ArrayList();
      for (int i = 0; partitions != null && i < partitions.length; i++) addPaths(partitions[i], paths, stamps);
      stamps.putAll(stampsNow(paths, confOf(source)));
    } else {
      Object index = indexOf(source);
      // Listing all of a partitioned table is slow, and only a cache would outlast its refresh.
      if (isOfCatalog(index) && mayBeCached) {
        index = Reflect.call(index, "filterPartitions", Reflect.module("scala.collection.immutable.Nil"));
      }
      if (index instanceof org.apache.spark.sql.execution.datasources.PartitioningAwareFileIndex) {
        for (Object file : Reflect.items(Reflect.call(index, "allFiles"))) {
          stamps.put(((FileStatus) file).getPath(), stamp((FileStatus) file));
        }
      }
    }
    noted.put(source, stamps);
  }

  /** One of its files that has changed or gone since, or null. */
  public String changedFile(Object source) throws Exception {
    Map before = (Map) noted.get(source);
    if (before.isEmpty()) return null;
    Map now = stampsNow(before.keySet(), confOf(source));
    for (Object path : before.keySet()) {
      if (!before.get(path).equals(now.get(path))) return path.toString();
    }
    return null;
  }

  /** Whether `listAgain` can make it read what a new definition would. */
  public boolean canListAgain(Object source) throws Exception {
    if (!(source instanceof RDD)) {
      Object index = indexOf(source);
      Configuration conf = confOf(source);
      for (Object root : Reflect.items(Reflect.call(index, "rootPaths"))) {
        if (((Path) root).getFileSystem(conf).exists((Path) root)) return true;
      }
      return false;
    }
    if (source.getClass().getSimpleName().equals("FileScanRDD")) return false; // it holds its list
    // Shuffles, unions and zips were sized by the number of partitions.
    Object[] fresh = (Object[]) Graph.unlessUnreadable(source, "getPartitions");
    return fresh != null && fresh.length == Reflect.number(source, "getNumPartitions");
  }

  /** `readers` are the RDDs whose partitions were made from the source's. */
  public void listAgain(Object source, List readers, Object session) throws Exception {
    if (source instanceof RDD) {
      Object[] fresh = (Object[]) Reflect.call(source, "getPartitions");
      System.arraycopy(fresh, 0, Reflect.call(source, "partitions"), 0, fresh.length);
      for (Object reader : readers) forgetPartitions(reader);
      return;
    }
    Object index = indexOf(source);
    Reflect.call(index, "refresh");
    Object caches = Job.cacheManagerOf(session);
    for (Object root : Reflect.items(Reflect.call(index, "rootPaths"))) {
      Reflect.call(caches, "recacheByPath", session, root, ((Path) root).getFileSystem(confOf(source)));
    }
  }

  /** A partitioned table is listed for each query, but through a cache of the files' sizes. */
  public void refreshIfOfCatalog(Object source) throws Exception {
    if (!(source instanceof RDD) && isOfCatalog(indexOf(source))) Reflect.call(indexOf(source), "refresh");
  }

  private static boolean isOfCatalog(Object index) {
    return index instanceof org.apache.spark.sql.execution.datasources.CatalogFileIndex;
  }

  private static void forgetPartitions(Object rdd) throws Exception {
    Field[] fields = Reflect.fields(rdd.getClass());
    for (int i = 0; i < fields.length; i++) {
      if (fields[i].getName().endsWith("partitions_")) fields[i].set(rdd, null);
    }
  }

  /** Null if the relation reads no files. */
  private static Object indexOf(Object plan) throws Exception {
    if (plan.getClass().getSimpleName().equals("LogicalRelation")) {
      Object relation = Reflect.call(plan, "relation");
      return relation instanceof org.apache.spark.sql.execution.datasources.HadoopFsRelation ? Reflect.call(relation, "location") : null;
    }
    Object table = Reflect.call(plan, "table");
    return table instanceof org.apache.spark.sql.execution.datasources.v2.FileTable ? Reflect.call(table, "fileIndex") : null;
  }

  private static Configuration confOf(Object source) throws Exception {
    if (!(source instanceof RDD)) return (Configuration) Reflect.call(indexOf(source), "hadoopConf");
    if (!source.getClass().getSimpleName().equals("FileScanRDD")) return (Configuration) Reflect.call(source, "getConf");
    return (Configuration) Reflect.call(Reflect.call(Reflect.field(source, "sparkSession"), "sessionState"), "newHadoopConf");
  }

  static void addPaths(Object partition, List paths, Map stamps) throws Exception {
    String kind = partition.getClass().getSimpleName();
    if (kind.equals("FilePartition")) {
      for (Object file : Arrays.asList((Object[]) Reflect.call(partition, "files"))) {
        stamps.put(Reflect.call(file, "toPath"), Reflect.call(file, "fileSize") + " " + Reflect.call(file, "modificationTime"));
      }
      return;
    }
    Object split = Reflect.call(Reflect.call(partition, kind.equals("HadoopPartition") ? "inputSplit" : "serializableHadoopSplit"), "value");
    if (split instanceof org.apache.hadoop.mapreduce.lib.input.FileSplit || split instanceof org.apache.hadoop.mapred.FileSplit) {
      paths.add(Reflect.call(split, "getPath"));
    } else if (split instanceof org.apache.hadoop.mapreduce.lib.input.CombineFileSplit) {
      paths.addAll(Arrays.asList((Object[]) Reflect.call(split, "getPaths")));
    }
  }

  /** An object store answers for a whole folder as fast as for one file. */
  private static Map stampsNow(Collection paths, Configuration conf) throws Exception {
    Map folders = new HashMap();
    for (Object path : paths) {
      Path folder = ((Path) path).getParent();
      if (!folders.containsKey(folder)) folders.put(folder, new HashSet());
      ((Set) folders.get(folder)).add(path);
    }
    Map stamps = new HashMap();
    for (Object folder : folders.keySet()) {
      Set wanted = (Set) folders.get(folder);
      Map byName = new HashMap();
      for (Object place : wanted.size() > MOST_ASKED_SINGLY ? Collections.singleton(folder) : wanted) {
        try {
          FileStatus[] files = ((Path) place).getFileSystem(conf).listStatus((Path) place);
          for (int i = 0; i < files.length; i++) byName.put(files[i].getPath().getName(), stamp(files[i]));
        } catch (java.io.FileNotFoundException gone) {
          continue;
        }
      }
      for (Object path : wanted) {
        Object stamp = byName.get(((Path) path).getName());
        stamps.put(path, stamp == null ? "gone" : stamp);
      }
    }
    return stamps;
  }

  private static String stamp(FileStatus file) {
    return file.getLen() + " " + file.getModificationTime();
  }
}
