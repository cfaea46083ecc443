import java.util.*;
import org.apache.spark.sql.types.StructType;

/** Reads and changes the options of a plan's readers of files. */
public class FileReaders extends Fallible {
  /** The `HadoopFsRelation` that a node reads, or null. */
  static Object filesOf(Object plan) throws Exception {
    if (!kind(plan).equals("LogicalRelation")) return null;
    return kind(Reflect.call(plan, "relation")).equals("HadoopFsRelation") ? Reflect.call(plan, "relation") : null;
  }

  static Map optionsOf(Object files) throws Exception {
    Map options = new HashMap();
    for (Object pair : Reflect.items(Reflect.call(files, "options"))) {
      options.put(((String) ((scala.Tuple2) pair)._1()).toLowerCase(Locale.ROOT), ((scala.Tuple2) pair)._2());
    }
    return options;
  }

  static boolean isStrict(Object plan) throws Exception {
    return filesOf(plan) != null && "FAILFAST".equalsIgnoreCase((String) optionsOf(filesOf(plan)).get("mode"));
  }

  /** Also in the Dataset's subqueries. */
  public boolean holdsStrict(Object dataset) throws Exception {
    return holdsStrictIn(Graph.planOf(dataset));
  }

  private static boolean holdsStrictIn(Object plan) throws Exception {
    for (Object each : list(plan, "subqueries")) if (holdsStrictIn(each)) return true;
    for (Object each : list(plan, "children")) if (holdsStrictIn(each)) return true;
    return isStrict(plan);
  }

  /** The same plan, in a copy of its session that has these settings too. */
  public Object withSettings(Object dataset, String settings) throws Exception {
    Object session = Reflect.call(Reflect.call(dataset, "sparkSession"), "cloneSession");
    Map own = (Map) Reflect.call(Reflect.call(Reflect.call(session, "sessionState"), "conf"), "settings");
    own.putAll((Map) Reflect.fromJson(settings, Map.class));
    return datasetFor(session, Graph.planOf(dataset));
  }

  static Object droppingMalformed(Object leaf) throws Exception {
    Object files = filesOf(leaf);
    Map options = optionsOf(files);
    options.put("mode", "DROPMALFORMED");
    return withArgument(leaf, 0, copy(files, (StructType) Reflect.call(files, "dataSchema"), options));
  }

  static Object copy(Object files, StructType schema, Map options) throws Exception {
    Object all = Reflect.call(Reflect.module("scala.collection.immutable.Map"), "empty");
    for (Object name : options.keySet()) all = ((scala.collection.immutable.Map) all).$plus(new scala.Tuple2(name, options.get(name)));
    List arguments = list(files, "productIterator");
    arguments.set(2, schema);
    arguments.set(5, all);
    arguments.add(Reflect.call(files, "sparkSession"));
    return make(files.getClass().getName(), arguments.toArray());
  }
}
