import java.util.*;

/** Gives a DataFrame's writer the casts and checks that Spark would add for its table, so that a step can cover them. */
public class TableTypes extends Fallible {
  /** A writer like this one. Null if none of them can fail, or Spark is about to refuse the write. */
  public Object applied(Object writer, String table, boolean byName) throws Exception {
    Object dataset = Graph.datasetOf(writer), session = Reflect.call(dataset, "sparkSession"), plan = Graph.planOf(dataset), query;
    try {
      Object state = Reflect.call(session, "sessionState");
      Object insert = Reflect.call(Reflect.call(state, "sqlParser"), "parsePlan", "INSERT INTO " + table + (byName ? " BY NAME" : "") + " SELECT 1");
      insert = replacing(insert, Reflect.call(insert, "query"), plan);
      Object skip = Reflect.call(Reflect.module("org.apache.spark.sql.execution.CommandExecutionMode"), "SKIP");
      query = Reflect.call(Reflect.call(Reflect.call(state, "executePlan", insert, skip), "analyzed"), "query");
    } catch (Exception theWritesOwn) {
      return null;
    }
    // SQL would fill in a column that the writer finds missing.
    if (query == plan || !kind(query).equals("Project") || list(query, "output").size() != list(plan, "output").size()) return null;
    for (Object column : list(query, "projectList")) if (canFail(column)) return DropRows.copyWith(writer, dataset, withPlan(dataset, query));
    return null;
  }
}
