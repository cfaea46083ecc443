import java.util.*;

/** Takes apart the SQL commands that write the result of one query, such as INSERT. */
public class Commands {
  /** Analyzed, and not run. Null for any other statement, and for one that Spark is about to refuse. */
  public Object analyzed(Object session, String sql) {
    try {
      Object state = Reflect.call(session, "sessionState");
      Object parsed = Reflect.call(Reflect.call(state, "sqlParser"), "parsePlan", sql);
      Object statement = parsed;
      while (Catalyst.kind(statement).equals("UnresolvedWith")) statement = Reflect.call(statement, "child");
      // To analyze a script, or a call of a procedure, is to run it.
      if (!Catalyst.kind(statement).matches("InsertInto.*|Overwrite.*|(Create|Replace)TableAsSelect")) return null;
      Object skip = Reflect.call(Reflect.module("org.apache.spark.sql.execution.CommandExecutionMode"), "SKIP");
      Object command = Reflect.call(Reflect.call(state, "executePlan", parsed, skip), "analyzed");
      return Reflect.call(command, "query") == null ? null : command;
    } catch (Exception anotherStatement) {
      return null;
    }
  }

  public Object queryOf(Object session, Object command) throws Exception {
    return Catalyst.datasetFor(session, Reflect.call(command, "query"));
  }

  /** Runs the command on this DataFrame, in place of its own query. */
  public Object run(Object command, Object query) throws Exception {
    return Catalyst.withPlan(query, Catalyst.replacing(command, Reflect.call(command, "query"), Graph.planOf(query)));
  }

  /** The names, in lower case, of the registered functions and temporary views that hold Python code. */
  public List namesWithPython(Object session) throws Exception {
    List found = new ArrayList();
    Object[] catalogs = Job.catalogsOf(session);
    for (int i = 0; i < catalogs.length; i++) {
      for (Object entry : Reflect.items(catalogs[i])) {
        Graph graph = new Graph();
        graph.add(new Object[] {((scala.Tuple2) entry)._2()});
        Object name = ((scala.Tuple2) entry)._1();
        if (!graph.functions.isEmpty()) found.add((name instanceof String ? name : Reflect.call(name, "funcName")).toString().toLowerCase());
      }
    }
    return found;
  }
}
