import java.util.*;
import org.apache.spark.Dependency;
import org.apache.spark.Partition;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.execution.adaptive.*;
import org.apache.spark.sql.execution.exchange.*;

/** Tells whether a stage of a resumed query may go on from the map output of a failed one. */
public class StageMatch extends Catalyst {
  /** Spa sees a change in these. A database, say, may have been corrected since the failure. */
  private static final String WATCHED = "FileSourceScanExec|RangeExec|LocalTableScanExec|RDDScanExec|OneRowRelationExec"
      + "|EmptyRelationExec|InMemoryTableScanExec|AdaptiveSparkPlanExec|.*QueryStageExec|Reused.*|SubqueryAdaptiveBroadcastExec";
  /** An edit can add or remove these, and they leave each row in its task. */
  private static final String IN_PASSING = "ProjectExec|FilterExec|WholeStageCodegenExec|InputAdapter|ColumnarToRowExec"
      + "|AQEShuffleReadExec|ReusedExchangeExec|.*QueryStageExec";

  private static List inputsOf(Object node) throws Exception {
    if (node instanceof AdaptiveSparkPlanExec) return Collections.singletonList(((AdaptiveSparkPlanExec) node).executedPlan());
    if (node instanceof QueryStageExec) return Collections.singletonList(((QueryStageExec) node).plan());
    if (kind(node).startsWith("Reused")) return Collections.singletonList(Reflect.call(node, "child"));
    return list(node, "children");
  }

  /** Each node of a physical plan once, with those of its stages and subqueries. */
  static List nodes(Object plan) throws Exception {
    List found = new ArrayList(Collections.singletonList(plan));
    Map seen = new IdentityHashMap();
    for (int i = 0; i < found.size(); i++) {
      List next = new ArrayList(inputsOf(found.get(i)));
      next.addAll(list(found.get(i), "subqueries"));
      for (Object node : next) if (seen.put(node, node) == null) found.add(node);
    }
    return found;
  }

  /** The operators of its last stage. */
  static Object lastStage(Object plan) throws Exception {
    return kind(plan).matches("AdaptiveSparkPlanExec|ResultQueryStageExec") ? lastStage(inputsOf(plan).get(0)) : plan;
  }

  static List exchanges(Object plan) throws Exception {
    List found = new ArrayList();
    for (Object node : nodes(plan)) if (node instanceof ShuffleExchangeExec) found.add(node);
    return found;
  }

  /** The shuffle stages that no other stage of this plan reads yet. */
  static List latestStages(Object node) throws Exception {
    List found = new ArrayList();
    if (node instanceof ShuffleQueryStageExec) found.add(node);
    for (Object child : list(node, "children")) found.addAll(latestStages(child));
    return found;
  }

  static boolean readsOnlyWatchedSources(Graph graph) throws Exception {
    for (Object vertex : graph.vertices) {
      Object node = ((Graph.Vertex) vertex).value;
      if (node instanceof org.apache.spark.sql.execution.LeafExecNode && !kind(node).matches(WATCHED)) return false;
      if (kind(node).matches("JDBCRDD|DataSourceRDD")) return false;
    }
    return true;
  }

  /** Broadcasts and subqueries are computed again. All tasks of a stage must see the same ones. */
  static boolean hasSteadySideInputs(Object stage) throws Exception {
    for (Object side : nodes(stage)) {
      if (!kind(side).matches("BroadcastExchangeExec|SubqueryExec")) continue;
      for (Object node : nodes(side)) {
        if (kind(node).matches(".*LimitExec|TakeOrderedAndProjectExec")) return false;
        for (Object expression : list(node, "expressions")) {
          if (!Reflect.test(expression, "deterministic") || kinds(expression).matches(".*\\b(First|Last|Collect(List|Set))\\b.*")) return false;
        }
      }
    }
    return true;
  }

  /** Whether a stage, or one before it, seems to evaluate any of these expressions. It is only for a figure that is shown. */
  static boolean evaluates(Object stage, List expressions) throws Exception {
    for (Object wanted : expressions) {
      for (Object node : nodes(stage)) {
        for (Object expression : list(node, "expressions")) if (holds(expression, wanted)) return true;
      }
    }
    return false;
  }

  private static boolean holds(Object expression, Object wanted) throws Exception {
    if (expression.getClass() == wanted.getClass() && Reflect.call(expression, "origin") == Reflect.call(wanted, "origin")) return true;
    for (Object child : list(expression, "children")) if (holds(child, wanted)) return true;
    return false;
  }

  /**
   * Whether `now` is `old` with other expressions. Each must be the only exchange of its shape in its
   * query, or the two sides of a union, say, could be mistaken for each other.
   */
  static boolean isMendedForm(ShuffleQueryStageExec old, List oldExchanges, ShuffleQueryStageExec now, List exchanges) throws Exception {
    // The columns that are read tell two scans of one source apart, unless the edit reads more of them.
    if (!isOnlyOfShape(old.shuffle(), oldExchanges, now.shuffle(), exchanges, true)
        && !isOnlyOfShape(old.shuffle(), oldExchanges, now.shuffle(), exchanges, false)) return false;
    List before = list(old.shuffle(), "output");
    List after = list(now.shuffle(), "output");
    for (int i = 0; i < before.size(); i++) {
      if (Reflect.test(before.get(i), "nullable") && !Reflect.test(after.get(i), "nullable")) return false;
      if (!Reflect.call(before.get(i), "dataType").equals(Reflect.call(after.get(i), "dataType"))) return false;
    }
    return Reflect.call(old._canonicalized(), "outputPartitioning").equals(Reflect.call(now._canonicalized(), "outputPartitioning"));
  }

  /** The same for two whole queries. Their rows go straight to Python, which sees each null. */
  static boolean isMendedResult(Object old, Object now) throws Exception {
    Object types = Reflect.call(Reflect.call(old, "schema"), "catalogString");
    return types.equals(Reflect.call(Reflect.call(now, "schema"), "catalogString"))
        && shapeOf(old, false).equals(shapeOf(now, false)) && filesOf(old).equals(filesOf(now));
  }

  private static boolean isOnlyOfShape(Object old, List oldExchanges, Object now, List exchanges, boolean byColumnsRead) throws Exception {
    List shape = shapeOf(now, byColumnsRead);
    return shape.equals(shapeOf(old, byColumnsRead)) && count(oldExchanges, shape, byColumnsRead) == 1 && count(exchanges, shape, byColumnsRead) == 1;
  }

  private static int count(List exchanges, List shape, boolean byColumnsRead) throws Exception {
    int count = 0;
    for (Object exchange : exchanges) if (shapeOf(exchange, byColumnsRead).equals(shape)) count++;
    return count;
  }

  /** The operators, their sources, and the columns that leave each source and each exchange. */
  private static List shapeOf(Object node, boolean byColumnsRead) throws Exception {
    List inputs = inputsOf(node);
    if (kind(node).matches(IN_PASSING)) return shapeOf(inputs.get(0), byColumnsRead);
    List shape = new ArrayList();
    shape.add(kind(node));
    if (kind(node).endsWith("JoinExec")) shape.add(kind(Reflect.call(node, "joinType")));
    if (kind(node).equals("FileSourceScanExec")) shape.add(Reflect.call(Reflect.call(Reflect.call(node, "relation"), "location"), "rootPaths"));
    if (kind(node).equals("LocalTableScanExec")) shape.add(Reflect.call(node, "rows"));
    if (kind(node).equals("RDDScanExec")) shape.add(Reflect.call(node, "rdd"));
    if (kind(node).equals("RangeExec")) shape.add(Reflect.call(Reflect.call(node, "range"), "canonicalized"));
    if ((inputs.isEmpty() && byColumnsRead) || node instanceof Exchange) {
      for (Object column : list(node, "output")) {
        // A grouping expression is named after its id.
        shape.add(((String) Reflect.call(column, "name")).replaceAll("#\\d+", ""));
        shape.add(Reflect.call(Reflect.call(column, "dataType"), "catalogString"));
      }
    }
    for (Object input : inputs) shape.add(shapeOf(input, byColumnsRead));
    return shape;
  }

  /** Whether each task of two alike stages reads the same rows. Of a stage that `isWhole`, less is asked. */
  static boolean haveSamePartitions(Object old, Object now, boolean isWhole) throws Exception {
    if (old == now) return true;
    RDD before = (RDD) old;
    RDD after = (RDD) now;
    // A projection or a filter more, or less.
    if (passesOn(before)) return haveSamePartitions(((Dependency) before.dependencies().head()).rdd(), after, isWhole);
    if (passesOn(after)) return haveSamePartitions(before, ((Dependency) after.dependencies().head()).rdd(), isWhole);
    List oldInputs = list(before, "dependencies");
    List inputs = list(after, "dependencies");
    if (old.getClass() != now.getClass() || oldInputs.size() != inputs.size()) return false;
    if (!isWhole && !partitionsOf(before).equals(partitionsOf(after))) return false;
    for (int i = 0; i < inputs.size(); i++) {
      Dependency input = (Dependency) inputs.get(i);
      Dependency oldInput = (Dependency) oldInputs.get(i);
      if (input instanceof ShuffleDependency ? input != oldInput : !haveSamePartitions(oldInput.rdd(), input.rdd(), isWhole)) return false;
    }
    return true;
  }

  /** All that a stage reads, through broadcasts and subqueries too. A table may have been listed again. */
  static Set filesOf(Object stage) throws Exception {
    Set files = new HashSet();
    for (Object node : nodes(stage)) {
      Object scanned = kind(node).equals("FileSourceScanExec") ? Reflect.field(node, "inputRDD") : null;
      if (scanned != null) files.addAll(partitionsOf((RDD) scanned));
    }
    return files;
  }

  private static boolean passesOn(RDD rdd) {
    return kind(rdd).matches("MapPartitions(WithEvaluator)?RDD");
  }

  private static List partitionsOf(RDD rdd) throws Exception {
    List described = new ArrayList();
    Partition[] partitions = rdd.partitions();
    for (int i = 0; i < partitions.length; i++) {
      Object partition = partitions[i];
      String kind = kind(partition);
      if (kind.equals("FilePartition")) {
        Object[] files = (Object[]) Reflect.call(partition, "files");
        for (int n = 0; n < files.length; n++) described.add(files[n] + " " + Reflect.call(files[n], "modificationTime"));
      } else if (kind.equals("ShuffledRowRDDPartition")) {
        described.add(Reflect.call(partition, "spec"));
      } else if (kind.equals("CoalescedRDDPartition")) {
        described.add(Arrays.toString((int[]) Reflect.call(partition, "parentsIndices")));
      } else if (!kind.matches("(ParallelCollection|ZippedPartitions|Union|Cartesian|.*UnionRDD)Partition")) {
        described.add(rdd); // of a kind that is not known, so it equals no other
      }
      described.add(Integer.valueOf(i));
    }
    return described;
  }
}
