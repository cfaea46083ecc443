import java.util.*;
import org.apache.spark.Dependency;
import org.apache.spark.NarrowDependency;
import org.apache.spark.rdd.RDD;
import org.apache.spark.serializer.JavaSerializer;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.*;

/**
 * The other end of `planned_once.py`. Each table is filtered by a bit set that the plan holds, and
 * that each run reads anew. A job takes far longer to schedule than a few rows do to compute, so
 * once one has shown that the query is quick, a query of Spark's own code runs in the driver.
 */
public class PlannedOnce extends Catalyst {
  private static final long MOST_NANOSECONDS_IN_DRIVER = 2000000000L;

  private final List chosen = new ArrayList();
  private Object session;
  private RDD result;
  private boolean mayRunInDriver, runsInDriver;
  /** Of `result` and `chosen`. An error can leave an expression in a state that would spoil the next run. */
  private Object[] copy;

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
  public boolean prepare(Object query, boolean isLocal) throws Exception {
    session = Reflect.call(Reflect.call(query, "sparkSession"), "cloneSession");
    Object conf = Reflect.call(session, "conf");
    Reflect.call(conf, "set", "spark.sql.adaptive.enabled", "false");
    Reflect.call(conf, "set", "spark.sql.autoBroadcastJoinThreshold", "-1");
    Reflect.call(conf, "set", "spark.sql.maxSinglePartitionBytes", String.valueOf(Long.MAX_VALUE));
    Object execution = Reflect.call(datasetFor(session, Graph.planOf(query)), "queryExecution");
    if (keepsResults((SparkPlan) Reflect.call(execution, "executedPlan"))) return false;
    result = (RDD) Reflect.call(execution, "toRdd");
    mayRunInDriver = isLocal && !hasUsersCode(query);
    return isNarrow(result);
  }

  private static boolean hasUsersCode(Object query) throws Exception {
    Graph graph = new Graph();
    graph.add(query);
    for (Object each : graph.vertices) if (((Graph.Vertex) each).unconfinable != null) return true;
    return !graph.functions.isEmpty();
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
    final int[][][] tables = (int[][][]) Reflect.fromJson(ranges, int[][][].class);
    Object run = new scala.runtime.AbstractFunction0() {
      public Object apply() {
        try {
          return Boolean.valueOf(runsInDriver ? inDriver(tables) : inJob(tables));
        } catch (Exception error) {
          return error;
        }
      }
    };
    Object outcome = Reflect.call(Reflect.module("org.apache.spark.sql.execution.SQLExecution"), "withSQLConfPropagated", session, run);
    if (outcome instanceof Exception) throw (Exception) outcome;
    return ((Boolean) outcome).booleanValue();
  }

  boolean inJob(int[][][] tables) {
    choose(chosen, tables);
    long began = System.nanoTime(), rows = result.count();
    runsInDriver = mayRunInDriver && System.nanoTime() - began < MOST_NANOSECONDS_IN_DRIVER; // no interrupt could end it there
    return rows > 0L;
  }

  boolean inDriver(int[][][] tables) throws Exception {
    Object[] own = copy != null ? copy : (Object[]) copied(new Object[] {result, chosen});
    copy = null;
    choose((List) own[1], tables);
    try {
      boolean any = DriverTasks.givesRows(result.context(), (RDD) own[0], result.partitions());
      copy = own;
      return any;
    } catch (Exception error) { // a job says whether it is the query's, or comes of running here
      boolean any = inJob(tables);
      mayRunInDriver = runsInDriver = false;
      return any;
    }
  }

  private Object copied(Object value) throws Exception {
    Object tag = Reflect.call(Reflect.module("scala.reflect.ClassTag"), "AnyRef");
    Object serializer = new JavaSerializer(result.context().getConf()).newInstance();
    return Reflect.call(serializer, "deserialize", Reflect.call(serializer, "serialize", value, tag), tag);
  }

  private static void choose(List chosen, int[][][] tables) {
    for (int table = 0; table < tables.length; table++) {
      BitSet bits = (BitSet) chosen.get(table);
      bits.clear();
      for (int i = 0; i < tables[table].length; i++) bits.set(tables[table][i][0], tables[table][i][1]);
    }
  }
}
