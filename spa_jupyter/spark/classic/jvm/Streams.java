import java.lang.reflect.Method;
import java.util.*;
import org.apache.spark.sql.streaming.*;

/** Reads a streaming query and its writer, and makes a plain Dataset of the micro-batch that failed. */
public class Streams extends Catalyst {
  private static final String SINKS = "WriteToMicroBatchDataSource(V1)?";
  /** The batch's last step that can be run again, if that is not the stream's last. */
  private Object end;
  /** The steps that may give rows which they did not give in the stream. */
  private final Map doubtful = new IdentityHashMap();
  private boolean lacksState, reachesSink;

  public String format(Object writer) throws Exception {
    return (String) Reflect.field(writer, "source");
  }

  public String trigger(Object writer) throws Exception {
    return kind(Reflect.field(writer, "trigger"));
  }

  /** Each of its settings is immutable, so the two share no later change. */
  public Object copy(Object writer) throws Exception {
    Object copy = Reflect.call(Graph.datasetOf(writer), "writeStream");
    java.lang.reflect.Field[] fields = Reflect.fields(writer.getClass());
    for (int i = 0; i < fields.length; i++) fields[i].set(copy, fields[i].get(writer));
    return copy;
  }

  /** Returns its vertex, or -1 if the sink has no Python function. */
  public int addForeach(Object job, Object writer) throws Exception {
    Object sink = Reflect.field(writer, "foreachWriter");
    return sink != null && kind(sink).equals(Graph.FOREACH_SINK) ? ((Job) job).graph.add(sink).number : -1;
  }

  private static Object executionOf(Object query) throws Exception {
    return Reflect.call(query, "streamingQuery");
  }

  /** JSON: the id, rows and milliseconds of each batch after this one. An idle query reports too. */
  public String progress(StreamingQuery query, long after) throws Exception {
    List found = new ArrayList();
    StreamingQueryProgress[] recent = query.recentProgress();
    for (int i = 0; i < recent.length; i++) {
      if (recent[i].batchId() <= after || !recent[i].durationMs().containsKey("addBatch")) continue;
      found.add(new long[] {recent[i].batchId(), recent[i].numInputRows(), recent[i].batchDuration()});
    }
    return Reflect.json(found);
  }

  /** Of the batch that was planned and not committed, or -1. */
  public long uncommittedBatch(Object query) throws Exception {
    Object execution = executionOf(query), last = Reflect.call(execution, "lastExecution");
    if (last == null) return -1L;
    long id = ((Number) Reflect.call(last, "currentBatchId")).longValue();
    return Reflect.test(Reflect.call(Reflect.call(execution, "commitLog"), "get", Long.valueOf(id)), "isDefined") ? -1L : id;
  }

  /** JSON: the last batch's files, and the offsets of its other sources. */
  public String reads(Object query) throws Exception {
    Object execution = executionOf(query);
    List files = new ArrayList(), offsets = new ArrayList();
    for (Object leaf : list(planOf(execution), "collectLeaves")) {
      Object relation = kind(leaf).equals("LogicalRelation") && Reflect.test(leaf, "isStreaming") ? Reflect.call(leaf, "relation") : null;
      if (relation != null && kind(relation).equals("HadoopFsRelation")) files.addAll(Arrays.asList((Object[]) Reflect.call(relation, "inputFiles")));
    }
    Object committed = Reflect.call(execution, "committedOffsets");
    for (Object each : list(execution, "availableOffsets")) {
      scala.Tuple2 source = (scala.Tuple2) each;
      if (kind(source._1()).equals("FileStreamSource")) continue;
      List from = Reflect.items(Reflect.call(committed, "get", source._1()));
      offsets.add(new Object[] {from.isEmpty() ? null : Reflect.call(from.get(0), "json"), Reflect.call(source._2(), "json")});
    }
    return Reflect.json(new Object[] {files, offsets});
  }

  private static Object planOf(Object execution) throws Exception {
    return Reflect.call(Reflect.call(execution, "lastExecution"), "analyzed");
  }

  /** The last batch as a Dataset of the writer's session. Null if a source cannot give its rows again. */
  public Object batch(Object query, Object writer) throws Exception {
    Object execution = executionOf(query);
    Object plan = withoutStream(planOf(execution), execution, Reflect.call(Graph.datasetOf(writer), "sparkSession"));
    reachesSink = end == null && !doubtful.containsKey(plan);
    doubtful.clear();
    return plan == null || Reflect.test(plan, "isStreaming") ? null : withPlan(Graph.datasetOf(writer), plan);
  }

  /** Whether that Dataset may lack rows of the stream's, or its last steps, for want of the state. */
  public boolean lacksState() {
    return lacksState;
  }

  /** Whether it gives only rows that the sink was given. */
  public boolean reachesSink() {
    return reachesSink;
  }

  private Object withoutStream(Object plan, Object execution, Object session) throws Exception {
    if (!Reflect.test(plan, "isStreaming") && !kind(plan).matches(SINKS)) return plan;
    String kind = kind(plan);
    List children = list(plan, "children");
    if (children.isEmpty()) return kind.startsWith("StreamingDataSourceV2") ? pinned(plan, execution, session) : notStreaming(plan);
    boolean hasState = kind.matches("Aggregate|Distinct|Deduplicate.*|GlobalLimit|Join"), isDoubtful = false;
    for (Object each : children) hasState &= Reflect.test(each, "isStreaming");
    for (int i = 0; i < children.size(); i++) {
      children.set(i, withoutStream(children.get(i), execution, session));
      if (children.get(i) == null) return null;
      if (end != null) return end;
      isDoubtful |= doubtful.containsKey(children.get(i));
    }
    if (kind.matches(SINKS + "|(Update)?EventTimeWatermark(Column)?")) return children.get(0);
    // Only a stream can run a function that has state. And a row that the stream never made must not fail.
    if (kind.contains("WithState") || (isDoubtful && (hasState || BatchState.mayFail(plan)))) return end = children.get(0);
    Object step = kind.equals("DeduplicateWithinWatermark") ? plan("Deduplicate", Reflect.call(plan, "keys"), children.get(0)) : withChildren(plan, children);
    step = Reflect.call(step, "transformExpressionsUp", new Catalyst.Substitution() {
      Object of(Object part) throws Exception {
        return Catalyst.kind(part).equals("CurrentBatchTimestamp") ? Reflect.call(part, "toLiteral") : null;
      }
    });
    if (hasState) return withState(plan, step, new BatchState(execution, session));
    if (isDoubtful) doubtful.put(step, null);
    return step;
  }

  private Object withState(Object written, Object step, BatchState state) throws Exception {
    String kind = kind(step);
    boolean waits = kind.equals("Aggregate") ? state.appends() : kind.equals("Join") && kind(Reflect.call(step, "joinType")).endsWith("Outer");
    if (state.batch == 0 && !waits) return step;
    Object known = null;
    if (kind.equals("Aggregate")) known = state.aggregated(step);
    if (kind.equals("Deduplicate")) known = state.deduplicated(written, Reflect.call(step, "child"));
    if (kind.equals("Join")) known = state.paired(written, list(step, "children"));
    lacksState |= known == null || kind.equals("Join");
    if (known != null) return known;
    if (kind.equals("Aggregate") && BatchState.mayFail(step)) return end = BatchState.bare(step);
    doubtful.put(step, null);
    return step;
  }

  /** Its only flag that is true is `isStreaming`. */
  private static Object notStreaming(Object leaf) throws Exception {
    int flag = list(leaf, "productIterator").indexOf(Boolean.TRUE);
    return flag < 0 ? null : withArgument(leaf, flag, Boolean.FALSE);
  }

  /** The very partitions that the batch read, so the stopped source is asked nothing. */
  private static Object pinned(Object leaf, Object execution, Object session) throws Exception {
    Object planned = Reflect.call(Reflect.call(execution, "lastExecution"), "sparkPlan");
    for (Object scan : list(planned, "collectLeaves")) {
      if (!kind(scan).equals("MicroBatchScanExec") || Reflect.call(scan, "stream") != Reflect.call(leaf, "stream")) continue;
      if (Reflect.test(scan, "supportsColumnar")) return null;
      return rowsOf(session, Reflect.call(scan, "execute"), list(leaf, "output"));
    }
    return null;
  }

  /** A source of these very columns. */
  static Object rowsOf(Object session, Object rdd, List columns) throws Exception {
    Object schema = Reflect.call(plan("LocalRelation", seq(columns)), "schema");
    return withArgument(Graph.planOf(Reflect.call(session, "internalCreateDataFrame", rdd, schema, Boolean.FALSE)), 0, seq(columns));
  }

  /** An RDD that gives the batch's rows to the writer's `foreach` function. */
  public Object throughForeach(Object batch, Object writer) throws Exception {
    Object rows = Reflect.call(Reflect.call(withPlan(batch, Graph.planOf(batch)), "javaToPython"), "rdd");
    Object function = Reflect.field(Reflect.field(writer, "foreachWriter"), "func");
    return Reflect.view(new org.apache.spark.api.python.PythonRDD(
        (org.apache.spark.rdd.RDD) rows, (org.apache.spark.api.python.PythonFunction) function, false, false));
  }

  /** A Dataset that `foreachBatch` made, with the batch's own steps in place of its opaque rows. */
  public Object spliced(Object inner, final Object batch) throws Exception {
    final Object steps = Graph.planOf(batch);
    final boolean[] found = new boolean[1];
    Object plan = Reflect.call(Graph.planOf(inner), "transformUpWithSubqueries", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (!Catalyst.kind(node).equals("LogicalRDD") || !Catalyst.ids(Catalyst.list(node, "output")).equals(Catalyst.ids(Catalyst.list(steps, "output")))) return null;
        found[0] = true;
        return steps;
      }
    });
    return found[0] ? withPlan(inner, plan) : inner;
  }

  public void free(Object checkpointed) throws Exception {
    Reflect.call(Reflect.call(Graph.planOf(checkpointed), "rdd"), "unpersist", Boolean.FALSE);
  }

  /** Spark keeps a temporary location too, if the query failed. */
  public void restartAt(Object writer, Object earlier) throws Exception {
    Reflect.call(writer, "option", "checkpointLocation", Reflect.call(executionOf(earlier), "resolvedCheckpointRoot"));
  }

  /** A writer would make an empty table, and so refuses to recover. This keeps the one that has the rows. */
  public Object restartIntoMemory(Object writer, Object earlier) throws Exception {
    Object old = executionOf(earlier), dataset = Graph.datasetOf(writer), option = Reflect.module("scala.Option");
    Object manager = Reflect.call(Reflect.call(dataset, "sparkSession"), "streams");
    List arguments = new ArrayList(Arrays.asList(new Object[] {
      Reflect.call(option, "apply", new Object[] {Reflect.call(old, "name")}),
      Reflect.call(option, "apply", new Object[] {Reflect.call(old, "resolvedCheckpointRoot")}),
      dataset, Reflect.call(Reflect.field(writer, "extraOptions"), "originalMap"), Reflect.call(old, "sink"),
      Reflect.call(old, "outputMode"), Boolean.FALSE, Boolean.TRUE, Reflect.call(old, "trigger")}));
    for (Object each : Arrays.asList(manager.getClass().getMethods())) {
      Method start = (Method) each;
      if (!start.getName().equals("startQuery")) continue;
      // Spark 4.3 takes a name for the sink too.
      if (start.getParameterTypes()[2] == scala.Option.class) arguments.add(1, Reflect.field(writer, "sinkName"));
      while (arguments.size() < start.getParameterCount()) arguments.add(Reflect.call(manager, "startQuery$default$" + (arguments.size() + 1)));
    }
    return Reflect.call(manager, "startQuery", arguments.toArray());
  }
}
