import java.util.*;
import org.apache.spark.Dependency;
import org.apache.spark.NarrowDependency;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.*;

/**
 * The other end of `planned_once.py`. Each table is filtered by a bit set that the plan holds, and
 * that every job sends to its task anew.
 */
public class PlannedOnce extends Catalyst {
  private final List chosen = new ArrayList();
  private RDD result;

  /** The table's last column numbers its rows. */
  public Object subset(Object table) throws Exception {
    Object plan = Graph.planOf(table);
    List output = list(plan, "output");
    BitSet bits = new BitSet();
    chosen.add(bits);
    Object held = new Literal(bits, new ObjectType(BitSet.class)), number = output.remove(output.size() - 1);
    // As it is not deterministic, the optimizer does not evaluate it.
    Object isChosen = expression("objects.Invoke", held, "get", DataTypes.BooleanType, seqOf(number), seqOf(), Boolean.TRUE, Boolean.FALSE, Boolean.FALSE);
    return withPlan(table, plan("Project", seq(output), plan("Filter", isChosen, plan)));
  }

  /** False if Spark would keep a part of one run for the next: a shuffle, a broadcast or a subquery. */
  public boolean prepare(Object query) throws Exception {
    Object session = Reflect.call(Reflect.call(query, "sparkSession"), "cloneSession"), conf = Reflect.call(session, "conf");
    Reflect.call(conf, "set", "spark.sql.adaptive.enabled", "false");
    Reflect.call(conf, "set", "spark.sql.autoBroadcastJoinThreshold", "-1");
    Reflect.call(conf, "set", "spark.sql.maxSinglePartitionBytes", String.valueOf(Long.MAX_VALUE));
    Object execution = Reflect.call(datasetFor(session, Graph.planOf(query)), "queryExecution");
    if (keepsResults((SparkPlan) Reflect.call(execution, "executedPlan"))) return false;
    result = (RDD) Reflect.call(execution, "toRdd");
    return isNarrow(result);
  }

  private static boolean keepsResults(SparkPlan plan) throws Exception {
    if (kind(plan).matches(".*Exchange.*|InMemory.*|UnionLoop.*") || !plan.subqueries().isEmpty()) return true;
    for (Object child : Reflect.items(plan.children())) if (keepsResults((SparkPlan) child)) return true;
    return false;
  }

  private static boolean isNarrow(RDD rdd) throws Exception {
    for (Object each : Reflect.items(rdd.dependencies())) {
      if (!(each instanceof NarrowDependency && isNarrow(((Dependency) each).rdd()))) return false;
    }
    return true;
  }

  /** `ranges` is JSON: for each table, the first of each run of chosen rows and the one past its last. */
  public boolean givesRows(String ranges) throws Exception {
    int[][][] tables = (int[][][]) new com.fasterxml.jackson.databind.ObjectMapper().readValue(ranges, int[][][].class);
    for (int table = 0; table < tables.length; table++) {
      BitSet bits = (BitSet) chosen.get(table);
      bits.clear();
      for (int i = 0; i < tables[table].length; i++) bits.set(tables[table][i][0], tables[table][i][1]);
    }
    return result.count() > 0L;
  }
}
