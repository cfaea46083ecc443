import java.util.*;

/** What `row_drops.py` calls: gives a dataset a plan with `DropStep`s, arms them, and reads their counts. */
public class RowDrops extends Fallible {
  /**
   * A dataset or writer like this one, or null if it needs no step. `columns` and `counts` are as in `DropRows`.
   * `skipped` is the pickle of the rows for `DropStep.Rules`.
   */
  public Object rewritten(Object holder, String columns, boolean counts, String scope, boolean ignores, boolean keepsRows, boolean readsUnused, boolean bypassesCaches, boolean holdsCaches, byte[] skipped) throws Exception {
    Object dataset = Graph.datasetOf(holder);
    if (dataset == null || dataset instanceof org.apache.spark.rdd.RDD) return null;
    DropStep.Rules rules = new DropStep.Rules();
    rules.session = Reflect.call(dataset, "sparkSession");
    rules.scope = scope;
    rules.ignores = ignores;
    rules.keepsRows = keepsRows;
    rules.readsUnused = readsUnused;
    rules.bypassesCaches = bypassesCaches;
    rules.skipped = (List) new net.razorvine.pickle.Unpickler().loads(skipped);
    rules.holdsCaches = holdsCaches;
    GuardedCaches.release(false);
    Object rewritten = rewrite(rules, dataset, ColumnUse.namedIn(columns, Graph.planOf(dataset)), !counts);
    if (rewritten == null) return null;
    Object replacement = withPlan(dataset, CheckpointLayout.withTotalsInOrder(dataset, rewritten));
    rules.written = Graph.planOf(dataset);
    rules.rewritten = Graph.planOf(replacement);
    return holder == dataset ? replacement : DropRows.copyWith(holder, dataset, replacement);
  }

  /** With the settings of the query's own session, which need not be the active one. */
  private static Object rewrite(final DropStep.Rules rules, final Object dataset, final Set needed, final boolean isOrdered) throws Exception {
    return Reflect.call(rules.session, "withActive", new scala.runtime.AbstractFunction0() {
      public Object apply() {
        try {
          return new DropPlan(rules).rewrite(dataset, needed, isOrdered);
        } catch (Exception error) {
          throw new IllegalStateException(error);
        }
      }
    });
  }

  /** A quick look, which may say yes for a plan that turns out to need no step. */
  public boolean mayFail(Object dataset) throws Exception {
    return mayFailIn(Graph.planOf(dataset));
  }

  private static boolean mayFailIn(Object plan) throws Exception {
    if (StrictReads.isStrict(plan)) return true;
    for (Object each : list(plan, "expressions")) if (mayFailAnywhere(each)) return true;
    for (Object each : list(plan, "subqueries")) if (mayFailIn(each)) return true;
    for (Object each : list(plan, "children")) if (mayFailIn(each)) return true;
    return false;
  }

  private static boolean mayFailAnywhere(Object expression) throws Exception {
    boolean isValue = isValue(expression) || holds(expression, "OuterReference");
    if (!kind(expression).equals("Alias") && isValue && canFail(expression) && !Reflect.test(expression, "foldable")) return true;
    for (Object child : list(expression, "children")) if (mayFailAnywhere(child)) return true;
    return false;
  }

  /** The dataset itself unless it has steps that only skip rows. */
  public Object asWritten(Object dataset) throws Exception {
    Object plan = WrittenPlan.of(Graph.planOf(dataset));
    return plan == null ? dataset : withPlan(dataset, plan);
  }

  public boolean readsHeldCache(Object dataset, boolean keepsRows) throws Exception {
    return !GuardedCaches.isEmpty() && GuardedCaches.serve(withCachedData(dataset), keepsRows);
  }

  public boolean holdsCaches() {
    return !GuardedCaches.isEmpty();
  }

  public void releaseCaches() throws Exception {
    GuardedCaches.release(true);
  }

  private static Set logsOf(Object job) {
    Set logs = new LinkedHashSet();
    for (Object vertex : ((Job) job).graph.vertices) logs.addAll(((Graph.Vertex) vertex).rowDrops);
    return logs;
  }

  /** Lets the tasks of this action drop rows at these steps. */
  public void allow(Object job, String action, List steps, boolean keepsAll) {
    for (Object log : logsOf(job)) if (steps.contains(((DropLog) log).stepId())) ((DropLog) log).allow(action, keepsAll);
  }

  /** For a stream's next micro-batch. What was counted lasts as long as its `Rejects` do. */
  public void restart(Object job, String action) {
    for (Object log : logsOf(job)) ((DropLog) log).restart(action);
  }

  /** JSON: for each step, what it is and what each of its tasks has counted. */
  public String counts(Object job, String action) throws Exception {
    List steps = new ArrayList();
    Map chosen = chosenReaders(logsOf(job), action);
    for (Object log : logsOf(job)) {
      DropLog.Tallies tallies = ((DropLog) log).of(action);
      if (tallies == null) continue;
      DropStep step = ((DropLog) log).step;
      if (step.source != null && chosen.get(step.source) != step) continue;
      Map entry = new HashMap(), parts = new HashMap();
      List tasks = new ArrayList(), below = new ArrayList(), leaves = new ArrayList();
      synchronized (tallies) {
        for (Object partition : tallies.byPartition.keySet()) {
          DropLog.Tally tally = (DropLog.Tally) tallies.byPartition.get(partition);
          List dropped = new ArrayList();
          for (int i = 0; i < tally.parts(); i++) {
            if (tally.kept(i) == 0) continue;
            dropped.add(new long[] {i, tally.counters.get(DropLog.DROPPED + i), tally.kept(i)});
            if (!parts.containsKey("" + i)) parts.put("" + i, described((DropStep.Part) step.parts.get(i)));
          }
          tasks.add(new Object[] {partition, Long.valueOf(tally.counters.get(DropLog.READ)), dropped});
        }
        entry.put("lost", Boolean.valueOf(tallies.lostOne));
      }
      for (Object leaf : list(step.source == null ? step.input : step.source, "collectLeaves")) leaves.add(Graph.leafHash(leaf));
      entry.put("id", step.id);
      entry.put("data", "" + leaves.hashCode());
      entry.put("is_covered", Boolean.valueOf(collectSteps(step.input, chosen, below)));
      entry.put("below", below);
      entry.put("parts", parts);
      entry.put("tasks", tasks);
      steps.add(entry);
    }
    return Reflect.json(steps);
  }

  /** The readers of a source drop the same rows. For each source, the step of the one that has got furthest. */
  private static Map chosenReaders(Set logs, String action) {
    Map chosen = new IdentityHashMap(), mostRead = new IdentityHashMap();
    for (Object each : logs) {
      DropLog log = (DropLog) each;
      Object source = log.step.source;
      if (source == null || log.of(action) == null) continue;
      long read = log.of(action).read();
      if (chosen.containsKey(source) && ((Long) mostRead.get(source)).longValue() >= read) continue;
      chosen.put(source, log.step);
      mostRead.put(source, Long.valueOf(read));
    }
    return chosen;
  }

  /** Its SQL, identity and kind, and then what `Clue.of` takes. */
  private static Object[] described(DropStep.Part part) throws Exception {
    Object context = Reflect.call(Reflect.call(Reflect.call(part.expression, "origin"), "context"), "summary");
    return new Object[] {part.text, part.identity, Boolean.valueOf(part.isLine), context, Reflect.call(part.expression, "prettyName")};
  }

  /** Adds the nearest steps' ids, and says whether every row has come through one. */
  private static boolean collectSteps(Object plan, Map chosen, List found) throws Exception {
    DropStep step = DropStep.at(plan);
    if (step != null) return found.add((chosen.containsKey(step.source) ? (DropStep) chosen.get(step.source) : step).id);
    List children = list(plan, "children");
    boolean isCovered = !children.isEmpty();
    for (Object child : children) if (!JoinPartners.isCopy(child)) isCovered &= collectSteps(child, chosen, found);
    return isCovered;
  }

  public Object rejects(Object job, String action, String id, int part) throws Exception {
    for (Object log : logsOf(job)) if (((DropLog) log).stepId().equals(id)) return new Rejects(((DropLog) log).step, part, ((DropLog) log).of(action));
    throw new NoSuchElementException(id);
  }
}
