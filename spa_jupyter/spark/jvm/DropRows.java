import java.lang.reflect.*;
import java.util.*;
import org.apache.spark.sql.AnalysisException;

/** Gives a dataset, a writer or a SQL command a plan that can drop rows. The user's own keep theirs. */
public class DropRows {
  /**
   * Null if `holder` holds no DataFrame, or its plan stays as it is.
   * Without `readsColumns`, the action only counts rows.
   */
  public Object rewritten(Object holder, List functions, boolean readsColumns, Object bridge) throws Exception {
    Object dataset = Graph.datasetOf(holder);
    if (dataset == null || dataset instanceof org.apache.spark.rdd.RDD) return null;
    Object plan = Graph.planOf(dataset);
    Set evaluated = evaluatedAmong(functions, dataset, readsColumns);
    if (evaluated.isEmpty()) return null;
    UdfRows rows = new UdfRows(evaluated, ((Bridge) bridge).opener, Reflect.call(dataset, "sparkSession"));
    Object rewritten = readsColumns ? rows.rewrite(plan) : rows.rewrite(plan, new HashSet());
    Object replacement;
    try {
      // Also for the same plan: a DataFrame that is already planned would read a cache as it was.
      replacement = Plans.withPlan(dataset, rewritten);
    } catch (Exception error) {
      if (error instanceof AnalysisException) return null; // Spark allows no generator at that place
      throw error;
    }
    return holder == dataset ? replacement : copyWith(holder, dataset, replacement);
  }

  /** The optimizer may find that a function is never called. */
  private static Set evaluatedAmong(List functions, Object dataset, boolean readsColumns) throws Exception {
    Graph graph = new Graph();
    graph.add(dataset);
    Set found = graph.givingNull();
    if (functions != null) found.retainAll(functions);
    if (found.isEmpty()) return found;
    Object plan = Graph.planOf(dataset);
    if (!readsColumns) plan = Catalyst.plan("Project", Catalyst.seqOf(), plan);
    Object optimized;
    try {
      optimized = Reflect.call(Reflect.call(Plans.withPlan(dataset, plan), "queryExecution"), "optimizedPlan");
    } catch (Exception theActionsOwn) {
      return new HashSet();
    }
    graph = new Graph();
    graph.add(optimized);
    found.retainAll(graph.givingNull());
    return found;
  }

  /** A writer with all its options, for another DataFrame. */
  private static Object copyWith(Object holder, Object dataset, Object replacement) throws Exception {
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
