import java.lang.reflect.*;
import java.util.*;
import org.apache.spark.sql.AnalysisException;

/** Gives a dataset, a writer or a SQL command a plan that can drop rows. The user's own keep theirs. */
public class DropRows {
  /**
   * Null if `holder` holds no DataFrame, or its plan stays as it is.
   * `columns` is a text that names those that the action reads, or null for all. One that `counts` needs no order.
   */
  public Object rewritten(Object holder, List functions, String columns, boolean counts, boolean readsUnused, Object bridge) throws Exception {
    Object dataset = Graph.datasetOf(holder);
    if (dataset == null || dataset instanceof org.apache.spark.rdd.RDD) return null;
    Object plan = Graph.planOf(dataset);
    Set evaluated = givingNull(dataset);
    if (functions != null) evaluated.retainAll(functions);
    if (evaluated.isEmpty()) return null;
    Set needed = ColumnUse.namedIn(columns, plan);
    Set pruned;
    try {
      Object read = asRead(dataset, needed, counts);
      // Only a running query can optimize a stream's plan.
      if (!Reflect.test(read, "isStreaming")) evaluated.retainAll(givingNull(Reflect.call(Reflect.call(read, "queryExecution"), "optimizedPlan")));
      if (evaluated.isEmpty()) return null;
      pruned = PrunedCalls.of(read);
    } catch (Exception theActionsOwn) {
      return null;
    }
    UdfRows rows = new UdfRows(evaluated, pruned, readsUnused, ((Bridge) bridge).opener, Reflect.call(dataset, "sparkSession"));
    Object rewritten = CheckpointLayout.withTotalsInOrder(dataset, rows.rewrite(Watermarks.withCallsBeneath(dataset), needed));
    Object replacement;
    try {
      // Also for the same plan: a DataFrame that is already planned would read a cache as it was.
      replacement = Catalyst.withPlan(dataset, rewritten);
    } catch (Exception error) {
      if (error instanceof AnalysisException) return null; // Spark allows no generator at that place
      throw error;
    }
    return holder == dataset ? replacement : copyWith(holder, dataset, replacement);
  }

  private static Set givingNull(Object root) throws Exception {
    Graph graph = new Graph();
    graph.add(root);
    return graph.givingNull();
  }

  /** What the action makes of the dataset, for the optimizer to say which functions are called. */
  private static Object asRead(Object dataset, Set needed, boolean counts) throws Exception {
    Object plan = Graph.planOf(dataset);
    if (counts) return Reflect.call(Reflect.call(dataset, "groupBy", Catalyst.seqOf()), "count");
    List all = Catalyst.list(plan, "output");
    List read = new ArrayList();
    for (Object column : all) if (needed.contains(Catalyst.id(column))) read.add(column);
    return Catalyst.withPlan(dataset, read.size() == all.size() ? plan : Catalyst.plan("Project", Catalyst.seq(read), plan));
  }

  /** The values of the parameters that name an MLlib estimator's or evaluator's input. Null if they do not say. */
  public String columnsOf(Object stage) throws Exception {
    if (!stage.getClass().getName().startsWith("org.apache.spark.ml.")) return null;
    StringBuilder names = new StringBuilder();
    for (Object pair : Catalyst.list(Reflect.call(stage, "extractParamMap"), "toSeq")) {
      String name = (String) Reflect.call(Reflect.call(pair, "param"), "name");
      Object value = Reflect.call(pair, "value");
      if (name.matches("stages|estimator|classifier") || (name.equals("formula") && value.toString().matches(".*(?<!\\w)\\.(?!\\w).*"))) return null;
      if (name.matches(".*Cols?|formula")) names.append(Arrays.deepToString(new Object[] {value}));
    }
    return names.length() == 0 ? null : names.toString();
  }

  /** A writer with all its options, for another DataFrame. */
  static Object copyWith(Object holder, Object dataset, Object replacement) throws Exception {
    Field single = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
    single.setAccessible(true);
    Object copy = Reflect.call(single.get(null), "allocateInstance", holder.getClass());
    for (Class type = holder.getClass(); type != Object.class; type = type.getSuperclass()) {
      Field[] fields = type.getDeclaredFields();
      for (int i = 0; i < fields.length; i++) {
        if (Modifier.isStatic(fields[i].getModifiers())) continue;
        fields[i].setAccessible(true);
        Object value = fields[i].get(holder);
        if (dataset.getClass().isInstance(value)) value = replacement;
        if (fields[i].getType().getSimpleName().equals("LogicalPlan")) value = Graph.planOf(replacement);
        fields[i].set(copy, value);
      }
    }
    return copy;
  }

  /** Those of the functions that would give a null for a dropped row, wherever the action calls them. */
  public List unmoved(Object job, List functions) throws Exception {
    Graph graph = new Graph();
    graph.add(((Job) job).latestRoot());
    Set found = graph.givingNull();
    found.retainAll(functions);
    graph.add(((Job) job).cachedPlans().toArray());
    for (Object each : graph.functions.values()) {
      if (Shell.isMarked(((Graph.Function) each).value)) found.remove(((Graph.Function) each).id);
    }
    return new ArrayList(found);
  }
}
