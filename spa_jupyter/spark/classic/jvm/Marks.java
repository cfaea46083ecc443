import java.io.*;
import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.TryEval;

/** Rewrites plans for `spa.ignore_exceptions` and `spa.watch`. */
public class Marks {
  abstract static class Rule extends scala.runtime.AbstractPartialFunction {
    String kind;

    abstract Object rewrite(Object node, Object[] arguments) throws Exception;

    public boolean isDefinedAt(Object node) {
      return node.getClass().getSimpleName().equals(kind);
    }

    public Object applyOrElse(Object node, scala.Function1 otherwise) {
      if (!isDefinedAt(node)) return otherwise.apply(node);
      try {
        return rewrite(node, Reflect.items(Reflect.call(node, "productIterator")).toArray());
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    }
  }

  static Object copy(Object node, Object[] arguments) throws Exception {
    return Reflect.call(node, "makeCopy", new Object[] {arguments});
  }

  /** Appends the scope to a UDF's pickle, where Python does not read, and Spark tells it apart. */
  static class ScopeUdf extends Rule {
    int scope;

    Object rewrite(Object udf, Object[] arguments) throws Exception {
      byte[] original = Shell.originalBytes(arguments[1]);
      if (Graph.scopeOf(original) != null) return udf; // the nearer handler wins
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      bytes.write(original);
      bytes.write((Graph.SCOPE + scope).getBytes("UTF-8"));
      arguments[1] = Shell.function(bytes.toByteArray(), arguments[1]);
      return copy(udf, arguments);
    }
  }

  /** Reads an RDD through a new one, whose id marks where the scope begins. */
  static class ScopeRdd extends Rule {
    List marks;

    Object rewrite(Object leaf, Object[] arguments) throws Exception {
      arguments[1] = Reflect.view(arguments[1]);
      marks.add(Reflect.call(arguments[1], "id"));
      return copy(leaf, arguments);
    }
  }

  /** An equal dataset whose Python functions belong to `scope`. Adds the marking RDDs' ids to `marks`. */
  public Object scoped(Object dataset, int scope, List marks) throws Exception {
    ScopeUdf udfs = new ScopeUdf();
    udfs.kind = "PythonUDF";
    udfs.scope = scope;
    ScopeRdd rdds = new ScopeRdd();
    rdds.kind = "LogicalRDD";
    rdds.marks = marks;
    Object plan = Reflect.call(Graph.planOf(dataset), "transformAllExpressionsWithSubqueries", udfs);
    return Plans.withPlan(dataset, Reflect.call(plan, "transformUpWithSubqueries", rdds));
  }

  static class TryArgument extends Rule {
    Object rewrite(Object udf, Object[] arguments) throws Exception {
      if (!arguments[0].equals("spa_watch")) return udf;
      Object tried = new TryEval((Expression) Reflect.call(Reflect.call(udf, "children"), "head"));
      Object children = Reflect.call(Reflect.module("scala.collection.immutable.Nil"), "$colon$colon", tried);
      return Reflect.call(udf, "withNewChildren", children);
    }
  }

  /** The projection at the top, changed so that an error in the watched condition cannot fail the job. */
  public Object harmless(Object dataset) throws Exception {
    TryArgument rule = new TryArgument();
    rule.kind = "PythonUDF";
    return Plans.withPlan(dataset, Reflect.call(Graph.planOf(dataset), "transformExpressionsUp", rule));
  }
}
