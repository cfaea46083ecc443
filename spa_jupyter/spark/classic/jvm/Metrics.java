import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.adaptive.*;
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec;
import org.apache.spark.sql.execution.columnar.*;
import org.apache.spark.sql.execution.datasources.*;
import org.apache.spark.sql.execution.exchange.*;
import org.apache.spark.sql.execution.joins.*;

/** The metrics of a query that has run, for `metrics.py`. Every action asks, so it avoids reflection. */
public class Metrics {
  /** A Dataset that is collected again adds to its metrics, so its first figures are kept. */
  private static final Map FIRST_FIGURES = Collections.synchronizedMap(new WeakHashMap());
  /** What lies beneath a cache is told of once, by the query that fills it. */
  private static final Map CACHES_SEEN = Collections.synchronizedMap(new WeakHashMap());

  private final List nodes = new ArrayList(), figures = new ArrayList();
  private final Map numbers = new IdentityHashMap();
  private QueryExecution query;
  private Status status;
  private boolean isStale;

  /** JSON: the fields of each `PhysicalNode`, and whether the query has a union. Null if the job ran none. */
  public String read(Object job) throws Exception {
    List queries = ((Job) job).queries();
    if (queries.isEmpty()) return null;
    Metrics metrics = new Metrics();
    metrics.query = (QueryExecution) queries.get(queries.size() - 1);
    metrics.status = ((Job) job).status;
    metrics.isStale = metrics.status.ranBefore;
    ((Job) job).metrics = metrics;
    return metrics.described();
  }

  /** After `read`, for the few actions that have more to ask. */
  public Object of(Object job) {
    return ((Job) job).metrics;
  }

  private String described() throws Exception {
    if (FIRST_FIGURES.containsKey(query)) {
      isStale = true;
      add(query.executedPlan());
      return (String) FIRST_FIGURES.get(query);
    }
    add(query.executedPlan());
    Boolean unites = Boolean.valueOf(query.analyzed().containsPattern(TreePattern.UNION()) || !query.analyzed().innerChildren().isEmpty());
    String json = Reflect.json(new Object[] {isStale ? new ArrayList() : figures, unites});
    if (!isStale) FIRST_FIGURES.put(query, json);
    return json;
  }

  private Integer add(SparkPlan node) throws Exception {
    if (numbers.containsKey(node)) return (Integer) numbers.get(node);
    if (node instanceof AdaptiveSparkPlanExec) return addAdaptive((AdaptiveSparkPlanExec) node);
    if (node instanceof QueryStageExec) return add(((QueryStageExec) node).plan());
    if (node instanceof ReusedExchangeExec) return add(((ReusedExchangeExec) node).child());
    if (node instanceof WholeStageCodegenExec || node instanceof InputAdapter) return add((SparkPlan) node.children().head());
    for (Object each : Events.items(node.subqueries())) {
      for (Object plan : Events.items(((SparkPlan) each).children())) add((SparkPlan) plan);
    }
    List children = new ArrayList();
    for (Object child : Events.items(node.children())) children.add(add((SparkPlan) child));
    Long rows = node.nodeName().equals("EmptyRelation") ? Long.valueOf(0L) : metric(node, "numOutputRows"), stored = null;
    boolean rereads = node instanceof CartesianProductExec;
    Integer limit = node instanceof LimitExec ? Integer.valueOf(((LimitExec) node).limit()) : null;
    if (node instanceof ShuffleExchangeExec) {
      stored = metric(node, "shuffleRecordsWritten");
      rereads = node.outputPartitioning().getClass().getSimpleName().equals("RangePartitioning");
      isStale |= stored.longValue() == 0L && metric(node, "recordsRead").longValue() > 0L;
    } else if (node instanceof BroadcastExchangeExec) {
      stored = rows;
      isStale |= rows.longValue() == 0L && metric(node, "collectTime").longValue() == 0L; // an earlier run made it
    } else if (node instanceof BroadcastNestedLoopJoinExec) {
      rereads = !((BaseJoinExec) node).joinType().toString().matches("Inner|Cross");
    } else if (node instanceof TakeOrderedAndProjectExec) {
      limit = Integer.valueOf(((TakeOrderedAndProjectExec) node).limit());
    } else if (node instanceof InMemoryTableScanExec) {
      InMemoryRelation relation = ((InMemoryTableScanExec) node).relation();
      CachedRDDBuilder cache = relation.cacheBuilder();
      if (cache.isCachedColumnBuffersLoaded() && CACHES_SEEN.put(cache.cachedColumnBuffers(), Boolean.TRUE) == null) {
        isStale |= status.lostExecutor; // any later task may have made a lost part of it again
        children.add(add(cache.cachedPlan()));
        stored = Long.valueOf(((Number) relation.computeStats().rowCount().get()).longValue());
      }
    }
    figures.add(new Object[] {node.nodeName().split("\\W", 2)[0], children, rows, stored, Boolean.valueOf(rereads), limit, columnsOf(node)});
    nodes.add(node);
    numbers.put(node, Integer.valueOf(nodes.size() - 1));
    return (Integer) numbers.get(node);
  }

  /** Once a stage proves empty, the plan forgets it and those that it made needless. */
  private Integer addAdaptive(AdaptiveSparkPlanExec plan) throws Exception {
    if (!plan.isSubquery()) {
      for (Object stage : Events.items(plan.context().stageCache().values())) {
        if (((QueryStageExec) stage).isMaterialized()) add((SparkPlan) stage);
      }
    }
    return add(plan.executedPlan());
  }

  private Long metric(SparkPlan node, String name) {
    scala.Option found = node.metrics().get(name);
    return found.isEmpty() ? null : (Long) status.repeated.valueOf((org.apache.spark.util.AccumulatorV2) found.get());
  }

  private static String columnsOf(SparkPlan node) {
    List expressions = new ArrayList();
    if (node instanceof FilterExec) expressions.add(((FilterExec) node).condition());
    if (node instanceof GenerateExec) expressions.add(((GenerateExec) node).generator());
    if (node instanceof BaseAggregateExec) expressions.addAll(Events.items(((BaseAggregateExec) node).groupingExpressions()));
    if (node instanceof BaseJoinExec) {
      expressions.addAll(Events.items(((BaseJoinExec) node).leftKeys()));
      expressions.addAll(Events.items(((BaseJoinExec) node).rightKeys()));
    }
    Set names = new TreeSet();
    for (Object column : columnsIn(expressions)) names.add(((Attribute) column).name());
    return String.join(", ", (Iterable) names);
  }

  private static List columnsIn(List expressions) {
    List columns = new ArrayList();
    for (Object each : expressions) columns.addAll(Events.items(((Expression) each).references().toSeq()));
    return columns;
  }

  public String joinType(int node) {
    return ((BaseJoinExec) nodes.get(node)).joinType().toString();
  }

  /** Whether one condition in the Dataset's plan reads a key of each side of this join. */
  public boolean joins(Object dataset, int node) throws Exception {
    BaseJoinExec join = (BaseJoinExec) nodes.get(node);
    for (Object plan : plansIn(((QueryExecution) Reflect.call(dataset, "queryExecution")).analyzed(), new ArrayList())) {
      if (!(plan instanceof Join || plan instanceof Filter)) continue;
      AttributeSet read = ((LogicalPlan) plan).references();
      if (readsAny(read, join.leftKeys()) && readsAny(read, join.rightKeys())) return true;
    }
    return false;
  }

  private static boolean readsAny(AttributeSet read, Object keys) {
    for (Object column : columnsIn(Events.items(keys))) if (read.contains((NamedExpression) column)) return true;
    return false;
  }

  /** JSON: for each union, the names of each side's columns. Of the query, if there is no Dataset. */
  public String unions(Object dataset) throws Exception {
    QueryExecution whole = dataset == null ? query : (QueryExecution) Reflect.call(dataset, "queryExecution");
    List unions = new ArrayList();
    for (Object plan : plansIn(whole.analyzed(), new ArrayList())) {
      if (!(plan instanceof Union)) continue;
      List sides = new ArrayList();
      for (Object side : Events.items(((Union) plan).children())) sides.add(((LogicalPlan) side).schema().fieldNames());
      unions.add(sides);
    }
    return Reflect.json(unions);
  }

  /** JSON: for each table or path that the query reads, its name and its columns' names and types. */
  public String sources() throws Exception {
    Map sources = new LinkedHashMap();
    for (Object plan : plansIn(query.analyzed(), new ArrayList())) {
      String name = sourceName((LogicalPlan) plan);
      if (name == null) continue;
      List columns = new ArrayList();
      for (Object each : Events.items(((LogicalPlan) plan).output())) {
        Attribute column = (Attribute) each;
        if (!column.metadata().contains("__metadata_col")) columns.add(new Object[] {column.name(), column.dataType().catalogString()});
      }
      sources.put(name, columns);
    }
    return Reflect.json(sources);
  }

  private static String sourceName(LogicalPlan plan) throws Exception {
    if (plan instanceof LogicalRelation) {
      LogicalRelation leaf = (LogicalRelation) plan;
      if (leaf.catalogTable().isDefined()) return String.valueOf(Reflect.call(leaf.catalogTable().get(), "qualifiedName"));
      if (!(leaf.relation() instanceof HadoopFsRelation)) return leaf.relation().toString().replaceAll(" ?\\[numPartitions.*", "");
      List paths = Events.items(((HadoopFsRelation) leaf.relation()).location().rootPaths());
      return paths.isEmpty() ? null : paths.get(0).toString();
    }
    String kind = plan.getClass().getSimpleName();
    if (kind.equals("HiveTableRelation")) return String.valueOf(Reflect.call(Reflect.call(plan, "tableMeta"), "qualifiedName"));
    return kind.equals("DataSourceV2Relation") ? String.valueOf(Reflect.call(plan, "name")) : null;
  }

  /** Innermost first, with its subqueries, and the query of a command. */
  private static List plansIn(LogicalPlan plan, List found) {
    List parts = Events.items(plan.children());
    parts.addAll(Events.items(plan.innerChildren()));
    for (Object part : parts) if (part instanceof LogicalPlan) plansIn((LogicalPlan) part, found);
    found.add(plan);
    return found;
  }
}
