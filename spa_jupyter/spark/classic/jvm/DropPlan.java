import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** Rewrites a plan so that each expression that Spark would evaluate, and that can fail, is computed by a `DropStep`. */
public class DropPlan extends OperatorEvaluation {
  final DropStep.Rules rules;
  private final ColumnUse use;
  private final SharedColumns shared = new SharedColumns();
  private final FailingParts parts = new FailingParts();
  /** The conditions of the filter on each leaf. */
  private final Map filters = new IdentityHashMap();
  private final List steps = new ArrayList();
  /** Null unless a row may have to be dropped at its source. */
  private SourceDrops atSources;
  /** How often each text has named a value. */
  private final Map names = new HashMap();
  /** The identities of the parts whose rows another reader would keep, if they were dropped where they fail. */
  private final Set onlyAtSource = new HashSet();
  /** These two are of the query that is about to be prepared. */
  private Set usedColumns;
  private boolean needsNoOrder;
  private Set sourcesReadOnce;
  /** No part of a stream's query may number its rows, or ask another for partners. */
  private boolean isStream;
  private boolean hasState;

  DropPlan(DropStep.Rules rules) {
    this.rules = rules;
    session = rules.session;
    use = new ColumnUse(rules.readsUnused);
  }

  /** Null if it needs no step. `used` has the ids of the columns that the action reads. */
  Object rewrite(Object dataset, Set used, boolean isOrdered) throws Exception {
    Object plan = Reflect.test(dataset, "isStreaming") && !rules.keepsRows ? Watermarks.withCallsBeneath(dataset) : withCachedData(dataset);
    needsNoOrder = !isOrdered;
    Object rewritten = beneathLimits(plan, used);
    noteRepeats(rewritten, false);
    return steps.isEmpty() ? null : rewritten;
  }

  /** A limit stays on top, where Spark and Spa look for it. */
  private Object beneathLimits(Object plan, Set used) throws Exception {
    if (kind(plan).matches("(Global|Local)Limit")) {
      needsNoOrder = false;
      return withChildren(plan, Collections.singletonList(beneathLimits(Reflect.call(plan, "child"), used)));
    }
    return withOutput(withSteps(plan, used), list(plan, "output"));
  }

  private Object withSteps(Object plan, Set used) throws Exception {
    isStream = Reflect.test(plan, "isStreaming");
    hasState = CheckpointLayout.hasState(plan);
    if (rules.ignores && rules.counts && !rules.keepsRows && SourceDrops.mayApply(plan)) {
      DropPlan first = new DropPlan(rules.withoutCounting());
      first.needsNoOrder = needsNoOrder;
      first.isStream = isStream;
      first.atSources = atSources = new SourceDrops();
      first.query(plan, used, null);
      atSources.decide(isStream);
    }
    return withoutMarks(query(plan, used, null));
  }

  /** Its columns under those names and ids. */
  static Object withOutput(Object plan, List output) throws Exception {
    List columns = list(plan, "output");
    for (int i = 0; i < columns.size(); i++) {
      Attribute own = (Attribute) columns.get(i), wanted = (Attribute) output.get(i);
      columns.set(i, own.exprId().equals(wanted.exprId()) ? (Object) wanted.withNullability(own.nullable()) : (Object) named(own, wanted));
    }
    return plan("Project", seq(columns), plan);
  }

  Object prepared(Object plan) throws Exception {
    // A random CTE must stay one, or its readers would see different rows.
    plan = withCtesInlined(Pushdown.bare(plan), false);
    shared.note(plan, usedColumns == null ? ids(list(plan, "output")) : usedColumns);
    if (needsNoOrder) plan = withoutSorts(plan);
    needsNoOrder = false;
    if (sourcesReadOnce == null) sourcesReadOnce = JoinPartners.readOnce(plan);
    plan = RepeatedOperands.computedOnce(ExistsJoins.rewritten(Pushdown.pushed(plan)));
    noteFilters(plan, new ArrayList());
    return plan;
  }

  StepRows query(Object plan, Set used, String doubt) throws Exception {
    usedColumns = used;
    return super.query(plan, used, doubt);
  }

  private static Object withoutSorts(Object plan) throws Exception {
    if (!kind(plan).matches("Sort|Project|Filter") || !Reflect.test(plan, "deterministic")) return plan;
    Object child = withoutSorts(Reflect.call(plan, "child"));
    return kind(plan).equals("Sort") ? child : withChildren(plan, Collections.singletonList(child));
  }

  /** `above` are the projections over it, nearest first. */
  private void noteFilters(Object plan, List above) throws Exception {
    String kind = kind(plan);
    List chain = kind.matches("Project|Filter") ? new ArrayList(above) : new ArrayList();
    if (kind.equals("Project")) {
      chain.add(0, plan);
      parts.noteColumns(plan);
    } else if (kind.equals("Filter")) {
      parts.projectionsOver.put(plan, above);
      filters.put(Reflect.call(plan, "child"), conjuncts(Reflect.call(plan, "condition"), new ArrayList()));
    }
    for (Object child : list(plan, "children")) noteFilters(child, chain);
  }

  private static void noteRepeats(Object plan, boolean mayRepeat) throws Exception {
    DropStep step = DropStep.at(plan);
    if (step != null) step.mayRepeat |= mayRepeat;
    for (Object child : list(plan, "children")) noteRepeats(child, mayRepeat || RepeatedOperands.hasNoKeys(plan));
  }

  StepRows visit(Object node, Map uses, String doubt) throws Exception {
    if (!kind(node).equals("InMemoryRelation")) return super.visit(node, shared.withComputed(node, uses), doubt);
    Object plan = cached(node);
    // A cache is an input like any other, so no step goes into the plan that stands for it.
    if (EarlyDrop.hasPlace(plan)) plan = plan("Filter", barrier(), plan);
    return asItIs(reading(node, plan, ids(list(node, "output"))));
  }

  private Object cached(Object node) throws Exception {
    Object builder = Reflect.call(node, "cacheBuilder");
    if (!rules.bypassesCaches || Reflect.test(builder, "isCachedColumnBuffersLoaded")) return asWritten(node);
    // One that is yet to be filled is passed by if it needs a step, so that it keeps no loss.
    GuardedCaches.Entry standIn = rules.holdsCaches ? GuardedCaches.find(builder, rules.keepsRows) : null;
    if (standIn == null) {
      DropPlan own = new DropPlan(rules);
      Object plan = own.withSteps(overOtherCaches(cachedPlan(session, builder), builder), null);
      if (own.steps.isEmpty()) return asWritten(node);
      steps.addAll(own.steps);
      if (!rules.holdsCaches) return withOutput(plan, list(node, "output"));
      noteRepeats(plan, false);
      standIn = GuardedCaches.add(builder, rules, plan, own.steps);
    }
    steps.addAll(standIn.steps);
    return withOutput(Graph.planOf(standIn.dataset), list(node, "output"));
  }

  /** `plan` gives the rows of a source. */
  private Object reading(Object leaf, Object plan, Set used) throws Exception {
    if (atSources == null) return plan;
    if (rules.counts) return atSources.guarded(leaf, plan, this);
    Object own = plan("Project", seq(list(plan, "output")), plan);
    atSources.noteReader(leaf, own, used);
    return own;
  }

  /** A cache's own plan, which reads the caches beneath it. */
  private Object overOtherCaches(Object plan, Object builder) throws Exception {
    List children = new ArrayList();
    // The parts of a query with CTEs do not stand alone.
    for (Object child : kind(plan).equals("WithCTE") ? new ArrayList() : list(plan, "children")) {
      Object read = withCachedData(datasetFor(session, child)), top = Pushdown.bare(read);
      boolean isItself = kind(top).equals("InMemoryRelation") && Reflect.call(top, "cacheBuilder") == builder;
      children.add(isItself ? overOtherCaches(child, builder) : read);
    }
    return children.isEmpty() ? plan : withChildren(plan, children);
  }

  /** A row with no partner would be dropped for nothing. Such an error is not ignored. */
  boolean takesEveryOuterRow() {
    return false;
  }

  void finishSides(Object join, List sides, List keys, List rest, Set used) throws Exception {
    JoinPartners partners = new JoinPartners(this, join, sides);
    partners.spareUnmatched(session, keys, used, sourcesReadOnce);
    super.finishSides(join, sides, keys, rest, used);
    if (!isStream) partners.dropBeforePairing(keys, rest, rules.keepsRows);
    for (Object side : joinsStreams(join) ? list(join, "children") : new ArrayList()) {
      for (Object id : ids(list(side, "output"))) if (!used.contains(id)) parts.absent.add(id);
    }
  }

  private static StepRows asItIs(Object plan) throws Exception {
    return rowsOf(plan, list(plan, "output"), new ArrayList(), null);
  }

  /** The new plan may outlast the cache. */
  private Object asWritten(Object relation) throws Exception {
    for (Object cache : Job.cachesOf(session)) {
      if (Job.builderOf(cache) == Reflect.call(relation, "cacheBuilder")) return withOutput(Reflect.call(cache, "plan"), list(relation, "output"));
    }
    return relation;
  }

  /** A column that the query does not read is left out of the rejects if reading it could change anything. */
  StepRows source(Object leaf, Set used) throws Exception {
    List output = list(leaf, "output"), conditions = (List) filters.get(leaf), read = new ArrayList(), all = new ArrayList();
    if (kind(leaf).equals("InMemoryRelation") || !list(leaf, "children").isEmpty()) return asItIs(leaf);
    if (atSources != null && rules.counts) used = atSources.columnsRead(leaf, used);
    StrictReads strict = new StrictReads(leaf, used);
    Object plan = strict.guarded(rules, conditions == null ? new ArrayList() : conditions);
    if (strict.step != null) steps.add(strict.step);
    for (Object column : list(plan, "output")) {
      boolean isRead = used.contains(idOf(column)) || use.harmless(leaf).contains(idOf(column)) || !ids(output).contains(idOf(column));
      if (isRead) read.add(column);
      all.add(isRead ? column : named(nullLike(column), (Attribute) column));
    }
    if (read.size() < all.size()) plan = plan("Project", seq(all), plan("Project", seq(read), plan));
    for (Object column : all) if (!read.contains(column)) parts.absent.add(idOf(column));
    return rowsOf(reading(leaf, plan, used), output, new ArrayList(), null);
  }

  /**
   * A UDF stays where it is unless what is made of it can fail. Of a column that holds a generator's
   * argument Spark infers a filter, which would call the UDF again.
   */
  Object overColumns(StepRows rows, Object expression) throws Exception {
    boolean isPlain = is(expression, "Generator") || (!kind(expression).equals("Alias") && isValue(expression) && !canFail(expression));
    if (!isPlain || !holds(expression, "PythonUDF")) return super.overColumns(rows, expression);
    List operands = children(expression);
    for (int i = 0; i < operands.size(); i++) operands.set(i, overColumns(rows, operands.get(i)));
    return withParts(expression, operands);
  }

  /** Columns share a step as long as none reads another, and a condition has one to itself. */
  void evaluate(StepRows rows, List due) throws Exception {
    List together = new ArrayList();
    for (Object each : due) {
      StepColumn column = (StepColumn) each;
      if (column.isCondition || readsAny(column, together)) evaluateTogether(rows, together);
      together.add(column);
      if (column.isCondition) evaluateTogether(rows, together);
    }
    evaluateTogether(rows, together);
  }

  private static boolean readsAny(StepColumn column, List others) {
    for (Object each : column.sources) {
      StepColumn source = (StepColumn) each;
      if (!source.isInPlan && (others.contains(source) || readsAny(source, others))) return true;
    }
    return false;
  }

  /** Empties `columns`. */
  private void evaluateTogether(StepRows rows, List columns) throws Exception {
    List values = new ArrayList(), guarded = new ArrayList();
    parts.startStep();
    for (Object each : columns) {
      StepColumn column = (StepColumn) each;
      Object value = FailingParts.inlined(rows, column.expression);
      List failing = null;
      if (column.isUnused && FailingParts.callsUsersCode(value)) {
        parts.absent.add(idOf(column.attribute));
        value = nullLike(value);
      } else if (column.isUnused) {
        value = canFail(value) ? Attempts.caught(value) : value;
      } else if (canFail(value) && !FailingParts.hasBadConstant(value)) {
        failing = parts.of(rows, column);
        if (shared.staysUnguarded(column)) onlyAtSource.add(((DropStep.Part) failing.get(0)).identity);
      }
      values.add(value);
      guarded.add(failing);
    }
    if (!rules.keepsRows) dropEarly(rows, values, guarded);
    DropStep step = new DropStep(rules, rows.plan);
    for (int i = 0; i < values.size(); i++) if (guarded.get(i) != null) values.set(i, guard(step, values.get(i), (List) guarded.get(i)));
    if (!step.parts.isEmpty()) rows.plan = built(step);
    if (columns.size() == 1 && ((StepColumn) columns.get(0)).isCondition) {
      rows.plan = plan("Filter", values.get(0), rows.plan);
      parts.identities.noteApplied((StepColumn) columns.get(0));
    } else {
      extend(rows, columns, values);
    }
    columns.clear();
  }

  /** Each value that it covers gets null in `guarded`. */
  private void dropEarly(StepRows rows, List values, List guarded) throws Exception {
    List places = EarlyDrop.placesIn(rows.plan, isStream);
    for (int from = places.size(); from > 0; from--) {
      EarlyDrop place = (EarlyDrop) places.get(places.size() - from);
      for (int i = 0; i < values.size(); i++) if (guarded.get(i) != null && place.add(values.get(i), (List) guarded.get(i))) guarded.set(i, null);
      if (place.isEmpty()) continue;
      rows.plan = place.inserted(this);
      places = EarlyDrop.placesIn(rows.plan, isStream);
      from = Math.min(from, places.size() + 1);
    }
  }

  /** Gives what will hold the value above the step. */
  Object guard(DropStep step, Object value, List ownParts) throws Exception {
    // Both walks meet the values in the same order, but give their columns other ids.
    String text = ((DropStep.Part) ownParts.get(0)).text;
    int earlier = names.containsKey(text) ? ((Integer) names.get(text)).intValue() : 0;
    names.put(text, Integer.valueOf(earlier + 1));
    String name = earlier + " " + text + " ";
    if (atSources != null && !rules.counts) atSources.noteValue(name, step.input, value, ownParts, parts.absent);
    boolean isShared = onlyAtSource.contains(((DropStep.Part) ownParts.get(0)).identity);
    boolean hasMovedWatermark = hasState && !rules.keepsRows && Watermarks.haveSeen(step.input);
    for (int i = 0; i < ownParts.size(); i++) ((DropStep.Part) ownParts.get(i)).isRefused = isShared || hasMovedWatermark || (atSources != null && atSources.refuses(name, i));
    return step.add(value, ownParts);
  }

  Object built(DropStep step) throws Exception {
    steps.add(step);
    return plan("Filter", barrier(), step.build(new ArrayList()));
  }
}
