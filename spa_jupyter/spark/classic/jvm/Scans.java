import java.util.*;

/** Describes the files and Python data sources that a job reads, and reads some of an RDD's files again. */
public class Scans {
  /** JSON: each scan of a Dataset, with the files of the partitions that its filters leave. */
  public String ofDataset(Object dataset) throws Exception {
    Graph graph = new Graph();
    graph.add(Reflect.call(Reflect.call(Catalyst.withPlan(dataset, Graph.planOf(dataset)), "queryExecution"), "executedPlan"));
    List scans = new ArrayList();
    for (Object vertex : graph.vertices) {
      Object scan = ((Graph.Vertex) vertex).value;
      if (!Catalyst.kind(scan).equals("FileSourceScanExec")) continue;
      Object relation = Reflect.call(scan, "relation");
      List all = Catalyst.list(scan, "partitionFilters");
      List known = new ArrayList();
      for (Object filter : all) if (!Catalyst.kinds(filter).matches(".*(Subquery|DynamicPruning).*")) known.add(filter);
      List files = new ArrayList();
      Object parts = Reflect.call(Reflect.call(relation, "location"), "listFiles", Catalyst.seq(known), Reflect.call(scan, "dataFilters"));
      for (Object part : Reflect.items(parts)) {
        for (Object file : Catalyst.list(part, "files")) files.add(Reflect.call(file, "getPath").toString());
      }
      Map entry = entry(Reflect.call(relation, "fileFormat").getClass().getName(), files, Reflect.call(scan, "requiredSchema"));
      entry.put("all_columns", Reflect.call(Reflect.call(relation, "dataSchema"), "json"));
      entry.put("options", Writers.optionsIn(Reflect.call(relation, "options")));
      entry.put("is_exact", Boolean.valueOf(known.size() == all.size()));
      if (!scans.contains(entry)) scans.add(entry);
    }
    return Reflect.json(scans);
  }

  /** JSON: the same for the `FileScanRDD` beneath `df.rdd`, which has its format in a closure. */
  public String ofFileScanRdd(Object rdd) throws Exception {
    Object read = Reflect.field(rdd, "readFunction");
    String classes = read.getClass().getName();
    java.lang.reflect.Field[] captured = Reflect.fields(read.getClass());
    for (int i = 0; i < captured.length; i++) {
      if (captured[i].get(read) != null) classes += " " + captured[i].get(read).getClass().getName();
    }
    return Reflect.json(entry(classes, filesIn(rdd), Reflect.field(rdd, "readSchema")));
  }

  private static Map entry(String format, List files, Object schema) throws Exception {
    Map entry = new HashMap();
    entry.put("format", format);
    entry.put("files", files);
    entry.put("schema", Reflect.call(schema, "json"));
    return entry;
  }

  /** JSON: the files of an RDD that reads some. */
  public String filesOf(Object rdd) throws Exception {
    return Reflect.json(filesIn(rdd));
  }

  private static List filesIn(Object rdd) throws Exception {
    Set files = new LinkedHashSet();
    for (Object partition : Arrays.asList((Object[]) Reflect.call(rdd, "partitions"))) files.addAll(filesAt(partition));
    return new ArrayList(files);
  }

  private static List filesAt(Object partition) throws Exception {
    List paths = new ArrayList();
    Map stamps = new LinkedHashMap();
    InputFiles.addPaths(partition, paths, stamps);
    paths.addAll(stamps.keySet());
    List files = new ArrayList();
    for (Object path : paths) files.add(path.toString());
    return files;
  }

  /** Reads the partitions of these files to their ends. */
  public void read(Object rdd, List files) throws Exception {
    Set wanted = new HashSet(files);
    Object[] partitions = (Object[]) Reflect.call(rdd, "partitions");
    List chosen = new ArrayList();
    for (int i = 0; i < partitions.length; i++) {
      if (!Collections.disjoint(wanted, filesAt(partitions[i]))) chosen.add(Integer.valueOf(i));
    }
    Object isChosen = Reflect.call(Catalyst.seq(chosen), "toSet");
    Object pruned = Reflect.call(Reflect.module("org.apache.spark.rdd.PartitionPruningRDD"), "create", rdd, isChosen);
    Reflect.call(Reflect.withoutCheckpoints(pruned), "count");
  }

  /** The name, pickled class, options and schema of a relation that is a Python data source's, or null. */
  public List pythonSource(Object relation) throws Exception {
    Object table = Reflect.call(relation, "table");
    if (!Catalyst.kind(table).equals("PythonTable")) return null;
    Object function = Reflect.call(Reflect.call(Reflect.field(table, "ds"), "source"), "dataSourceCls");
    Object options = Reflect.json(Reflect.call(Reflect.call(relation, "options"), "asCaseSensitiveMap"));
    Object schema = Reflect.call(Reflect.call(table, "schema"), "json");
    return Arrays.asList(new Object[] {Reflect.call(table, "name"), Shell.originalBytes(function), options, schema});
  }
}
