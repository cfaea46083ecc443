import java.io.*;
import java.util.*;

/** Rewrites plans for `spa.ignore_exceptions` and `spa.watch`. */
public class Marks {
  /** An equal dataset whose Python functions belong to `scope`. Adds the marking RDDs' ids to `marks`. */
  public Object scoped(Object dataset, final int scope, final List marks) throws Exception {
    // The scope is appended to a UDF's pickle, where Python does not read, and Spark tells it apart.
    Object plan = Reflect.call(Graph.planOf(dataset), "transformAllExpressionsWithSubqueries", new Catalyst.Substitution() {
      Object of(Object udf) throws Exception {
        if (!Catalyst.kind(udf).equals("PythonUDF")) return null;
        Object function = Reflect.call(udf, "func");
        byte[] original = Shell.originalBytes(function);
        if (Graph.scopeOf(original) != null) return null; // the nearer handler wins
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        bytes.write(original);
        bytes.write((Graph.SCOPE + scope).getBytes("UTF-8"));
        return Catalyst.replacing(udf, function, Shell.function(bytes.toByteArray(), function));
      }
    });
    // An RDD is read through a new one, whose id marks where the scope begins.
    return Catalyst.withPlan(dataset, Reflect.call(plan, "transformUpWithSubqueries", new Catalyst.Substitution() {
      Object of(Object leaf) throws Exception {
        if (!Catalyst.kind(leaf).equals("LogicalRDD")) return null;
        Object rdd = Reflect.call(leaf, "rdd"), view = Reflect.view(rdd);
        marks.add(Reflect.call(view, "id"));
        return Catalyst.replacing(leaf, rdd, view);
      }
    }));
  }

  /** The projection at the top, changed so that an error in the watched condition cannot fail the job. */
  public Object harmless(Object dataset) throws Exception {
    return Catalyst.withPlan(dataset, Reflect.call(Graph.planOf(dataset), "transformExpressionsUp", new Catalyst.Substitution() {
      Object of(Object udf) throws Exception {
        if (!Catalyst.kind(udf).equals("PythonUDF") || !Reflect.call(udf, "name").equals("spa_watch")) return null;
        Object tried = Catalyst.expression("TryEval", new Object[] {Catalyst.list(udf, "children").get(0)});
        return Catalyst.withChildren(udf, Collections.singletonList(tried));
      }
    }));
  }
}
