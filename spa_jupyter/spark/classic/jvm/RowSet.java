import java.util.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;

/** A few rows on the driver. A filter for them costs no job, as a join would, and reaches the scans. */
public class RowSet extends Catalyst {
  private Object[] rows;

  /** Of a checkpointed DataFrame, whose rows are an RDD already. Says how many it took. */
  public int take(Object dataset, int most) throws Exception {
    rows = (Object[]) Reflect.call(Reflect.call(Graph.planOf(dataset), "rdd"), "take", Integer.valueOf(most));
    return rows.length;
  }

  /** `pairs` is JSON: for each column compared, its place in the dataset and in these rows. */
  public Object keep(Object dataset, String pairs) throws Exception {
    int[][] places = (int[][]) Reflect.fromJson(pairs, int[][].class);
    Object plan = Graph.planOf(dataset);
    List output = list(plan, "output"), fields = new ArrayList(), tuples = new ArrayList();
    for (int i = 0; i < rows.length; i++) {
      Object[] values = new Object[places.length];
      boolean any = false;
      for (int c = 0; c < places.length; c++) {
        values[c] = ((InternalRow) rows[i]).get(places[c][1], ((Expression) output.get(places[c][0])).dataType());
        any |= values[c] != null;
      }
      // After a union or an outer join, some rows owe nothing to this side.
      if (any) tuples.add(new GenericInternalRow(values));
    }
    int varying = 0;
    for (int c = 0; c < places.length; c++) {
      Expression column = (Expression) output.get(places[c][0]);
      fields.add(Reflect.call(Reflect.module(EXPRESSIONS + "Literal"), "apply", "c" + c));
      fields.add(column);
      Set values = new HashSet();
      for (Object tuple : tuples) values.add(((GenericInternalRow) tuple).values()[c]);
      if (!column.dataType().typeName().matches("long|integer|boolean|date|string")) varying += 2;
      else {
        varying += values.size() > 1 ? 1 : 0;
        boolean nulls = values.remove(null);
        Object among = among(column, values);
        plan = plan("Filter", nulls ? expression("Or", expression("IsNull", column), among) : among, plan);
      }
    }
    // This is slower, as it compares whole structs, so it comes last and only if it adds something.
    if (varying > 1) plan = plan("Filter", among(expression("CreateNamedStruct", seq(fields)), tuples), plan);
    return withPlan(dataset, plan);
  }

  private static Object among(Object value, Collection values) throws Exception {
    if (values.isEmpty()) return Reflect.call(Reflect.module(EXPRESSIONS + "Literal"), "apply", Boolean.FALSE);
    return expression("InSet", value, Reflect.call(seq(new ArrayList(values)), "toSet"));
  }
}
