import java.util.*;

/**
 * Rewrites an analyzed plan so that a row on which a Python UDF fails can be dropped.
 *
 * Each call moves into a `RowFilter` beside its operator. Unarmed, the new plan computes what the
 * old one does, errors included. A call that is left where it was is never allowed to drop a row.
 */
public class UdfRows {
  private final Set functions;
  private final Set pruned;
  private final Shell.Opener opener;
  private final Object session;
  private final ColumnUse use;
  /** The columns that come of a pruned call, and those of them that are no more than its value. */
  private final Set holdingPruned = new HashSet(), prunedColumns = new HashSet();
  /** The result ids of the calls that one reader of a DataFrame evaluates and another prunes. */
  private final Set partlyPruned = new HashSet();
  /** The cache whose own plan is being rewritten, or null. */
  private Object ownCache;

  /** `functions` holds the ids of those whose calls are to move, but for the `pruned` calls. */
  UdfRows(Set functions, Set pruned, boolean readsUnused, Shell.Opener opener, Object session) {
    this.functions = functions;
    this.pruned = pruned;
    use = new ColumnUse(readsUnused);
    this.opener = opener;
    this.session = session;
  }

  Object rewrite(Object plan) throws Exception {
    return rewrite(plan, Catalyst.ids(Catalyst.list(plan, "output")));
  }

  /** The same object if nothing has changed. */
  Object rewrite(Object plan, Set needed) throws Exception {
    findPartlyPruned(plan, needed, new ColumnUse(use.readsUnused));
    return rewritten(plan, needed);
  }

  /** Such a call stays, or only one reader would lose the row. Gives whether each call is evaluated. */
  private Map findPartlyPruned(Object plan, Set needed, ColumnUse columns) throws Exception {
    Map calls = new HashMap();
    columns.note(plan, needed);
    if (cacheOf(plan) != null) return calls;
    Object inlined = withCtesInlined(plan);
    if (inlined != plan) return findPartlyPruned(inlined, needed, columns);
    List children = Catalyst.list(plan, "children");
    List inputs = new ArrayList();
    Collections.reverse(children);
    for (Object child : children) inputs.add(findPartlyPruned(child, columns.neededOf(child, plan, needed), columns));
    for (Object query : subqueriesIn(Catalyst.list(plan, "expressions"))) {
      inputs.add(findPartlyPruned(Reflect.call(query, "plan"), columnsReadBy(query), columns));
    }
    for (Object input : inputs) {
      for (Object id : ((Map) input).keySet()) {
        Object isEvaluated = ((Map) input).get(id), elsewhere = calls.put(id, isEvaluated);
        if (elsewhere != null && !elsewhere.equals(isEvaluated)) partlyPruned.add(id);
      }
    }
    for (Object id : resultIds(Catalyst.list(plan, "expressions"))) calls.putIfAbsent(id, Boolean.FALSE);
    for (Object id : resultIds(ColumnUse.evaluated(plan, needed))) calls.put(id, Boolean.TRUE);
    return calls;
  }

  private static List subqueriesIn(List expressions) throws Exception {
    List found = new ArrayList();
    for (Object each : expressions) {
      if (Catalyst.is(each, "SubqueryExpression")) found.add(each);
      found.addAll(subqueriesIn(Catalyst.list(each, "children")));
    }
    return found;
  }

  private static Set columnsReadBy(Object subquery) throws Exception {
    if (Catalyst.kind(subquery).equals("Exists")) return new HashSet();
    return Catalyst.ids(Catalyst.list(Reflect.call(subquery, "plan"), "output"));
  }

  private static List resultIds(List expressions) throws Exception {
    List found = new ArrayList();
    for (Object each : expressions) {
      if (Graph.givesNull(each)) found.add(Reflect.call(each, "resultId"));
      found.addAll(resultIds(Catalyst.list(each, "children")));
    }
    return found;
  }

  /** Spark computes a CTE anew for each reader, with that one's columns and filters. So each needs its own steps. */
  private static Object withCtesInlined(Object plan) throws Exception {
    Object inlined = Catalyst.kind(plan).equals("WithCTE") ? Catalyst.withCtesInlined(plan, false) : plan;
    return Catalyst.kind(inlined).equals(Catalyst.kind(plan)) ? plan : inlined;
  }

  private Object rewritten(Object plan, Set needed) throws Exception {
    use.note(plan, needed);
    Object cache = cacheOf(plan);
    if (cache != null) {
      rewriteCache(cache);
      return plan;
    }
    Object inlined = withCtesInlined(plan);
    if (inlined != plan) return rewritten(inlined, needed);
    Object split = withoutCallsOverAggregates(plan);
    if (split != plan) return rewritten(split, needed);
    for (Object before = null; before != plan; plan = withChainJoined(plan, needed)) before = plan;

    List children = Catalyst.list(plan, "children");
    boolean changed = false;
    for (int i = children.size() - 1; i >= 0; i--) { // a CTE's readers come after its definition
      Object child = children.get(i);
      children.set(i, rewritten(child, use.neededOf(child, plan, needed)));
      changed |= children.get(i) != child;
    }
    notePruned(plan);
    if (isPrunedSort(plan)) return children.get(0);
    Object node = withSubqueriesRewritten(changed ? Catalyst.withChildren(plan, children) : plan);
    node = withAggregatesFiltered(withCallsMoved(node, needed), needed);
    List output = Catalyst.list(plan, "output");
    return node == plan || Catalyst.list(node, "output").size() == output.size() ? node : Catalyst.plan("Project", Catalyst.seq(output), node);
  }

  private void notePruned(Object plan) throws Exception {
    List named = pruned.isEmpty() ? null : ColumnUse.namedExpressions(plan);
    for (Object each : named == null ? new ArrayList() : named) {
      if (holdsPruned(each)) holdingPruned.add(Catalyst.id(each));
      if (isPruned(each)) prunedColumns.add(Catalyst.id(each));
    }
  }

  private boolean isPruned(Object expression) throws Exception {
    String kind = Catalyst.kind(expression);
    if (kind.equals("AttributeReference")) return prunedColumns.contains(Catalyst.id(expression));
    if (kind.matches("Alias|SortOrder")) return isPruned(Reflect.call(expression, "child"));
    return kind.equals("PythonUDF") && pruned.contains(Reflect.call(expression, "resultId"));
  }

  private boolean holdsPruned(Object expression) throws Exception {
    if (Catalyst.kind(expression).equals("AttributeReference")) return holdingPruned.contains(Catalyst.id(expression));
    for (Object child : Catalyst.list(expression, "children")) if (holdsPruned(child)) return true;
    return isPruned(expression);
  }

  /** Spark removes a sort whose order nothing needs, but would not find it beneath a step. */
  private boolean isPrunedSort(Object plan) throws Exception {
    if (!Catalyst.kind(plan).equals("Sort")) return false;
    for (Object key : Catalyst.list(plan, "order")) if (isPruned(key)) return true;
    return false;
  }

  private Object cacheManager() throws Exception {
    return Reflect.call(Reflect.call(session, "sharedState"), "cacheManager");
  }

  private Object cacheOf(Object plan) throws Exception {
    for (Object cache : Reflect.items(Reflect.field(cacheManager(), "cachedData"))) {
      if (cache != ownCache && Boolean.TRUE.equals(Reflect.call(plan, "sameResult", Reflect.call(cache, "plan")))) return cache;
    }
    return null;
  }

  /** A cache that is yet to be filled is filled by the new plan, and is still found by the old one. */
  private void rewriteCache(Object cache) throws Exception {
    Object builder = Reflect.call(Reflect.call(cache, "cachedRepresentation"), "cacheBuilder");
    if (Reflect.test(builder, "isCachedColumnBuffersLoaded") || !callsAsWritten(builder)) return;
    UdfRows inner = new UdfRows(functions, new HashSet(), use.readsUnused, opener, session);
    inner.ownCache = cache;
    Object plan = inner.rewrite(Reflect.call(cache, "plan"));
    Object manager = cacheManager();
    synchronized (manager) {
      Object all = Reflect.field(manager, "cachedData");
      List others = Reflect.items(all);
      others.remove(cache);
      try {
        Reflect.set(manager, "cachedData", Reflect.call(Catalyst.seq(others), "toIndexedSeq"));
        Object dataset = Catalyst.datasetFor(session, plan);
        Reflect.call(manager, "cacheQuery", dataset, Reflect.call(builder, "tableName"), Reflect.call(builder, "storageLevel"));
        Object made = Reflect.call(Reflect.call(manager, "lookupCachedData", dataset), "get");
        Reflect.set(cache, "cachedRepresentation", Reflect.call(made, "cachedRepresentation"));
      } finally {
        Reflect.set(manager, "cachedData", all);
      }
    }
    Reflect.call(builder, "clearCache", Boolean.FALSE);
  }

  private boolean callsAsWritten(Object builder) throws Exception {
    Graph graph = new Graph();
    graph.add(Reflect.call(builder, "cachedPlan"));
    for (Object id : graph.givingNull()) if (functions.contains(id)) return true;
    return false;
  }

  private boolean isCall(Object expression) throws Exception {
    if (!Graph.givesNull(expression)) return false;
    Object id = Reflect.call(expression, "resultId");
    if (pruned.contains(id) || partlyPruned.contains(id)) return false;
    Object function = Reflect.call(expression, "func");
    return !Shell.isMarked(function) && functions.contains(Graph.udfId(Shell.originalBytes(function)));
  }

  private boolean isScalarCall(Object expression) throws Exception {
    return Catalyst.kind(expression).equals("PythonUDF") && isCall(expression);
  }

  private boolean holdsCall(Object expression) throws Exception {
    if (isCall(expression)) return true;
    for (Object child : Catalyst.list(expression, "children")) if (holdsCall(child)) return true;
    return false;
  }

  /** Spark hands the result of `f` in `g(f(x))` straight to `g`, whatever type `f` has declared. */
  private boolean chains(Object outer, Object inner) throws Exception {
    if (!isScalarCall(inner) || Reflect.number(inner, "evalType") != Reflect.number(outer, "evalType")) return false;
    List typed = Catalyst.list(inner, "children");
    typed.add(inner);
    // With such a type, Spark may run one of the two in another kind of worker.
    for (Object each : typed) if (Reflect.call(Reflect.call(each, "dataType"), "json").toString().contains("\"udt\"")) return false;
    return true;
  }

  private Object innerOf(Object call) throws Exception {
    List arguments = Catalyst.list(call, "children");
    return Catalyst.kind(call).equals("PythonUDF") && arguments.size() == 1 && chains(call, arguments.get(0)) ? arguments.get(0) : null;
  }

  /** It does so across two projections too, if nothing else reads the column between them. */
  private Object withChainJoined(Object plan, Set needed) throws Exception {
    if (!Catalyst.kind(plan).equals("Project")) return plan;
    Object child = Reflect.call(plan, "child");
    if (!Catalyst.kind(child).equals("Project")) return plan;
    List lower = ColumnUse.namedExpressions(child);
    for (Object named : lower) {
      if (!Catalyst.kind(named).equals("Alias")) continue;
      Object inner = Reflect.call(named, "child");
      if (!isScalarCall(inner) || !Reflect.test(inner, "deterministic")) continue;
      List readers = new ArrayList();
      for (Object each : ColumnUse.evaluated(plan, needed)) collectReaders(each, each, Catalyst.id(named), readers);
      Object outer = readers.size() == 1 ? readers.get(0) : null;
      if (outer == null || !isScalarCall(outer) || Catalyst.list(outer, "children").size() != 1) continue;
      if (!chains(outer, inner) || cacheOf(child) != null) continue;
      Set passed = Catalyst.ids(lower);
      List widened = new ArrayList(lower);
      for (Object read : Catalyst.list(inner, "references")) if (passed.add(Catalyst.id(read))) widened.add(read);
      Object joined = substituted(plan, Collections.singletonMap(Catalyst.keyOf(outer), Catalyst.withChildren(outer, Collections.singletonList(inner))));
      return Catalyst.withChildren(joined, Collections.singletonList(Catalyst.plan("Project", Catalyst.seq(widened), Reflect.call(child, "child"))));
    }
    return plan;
  }

  private static void collectReaders(Object expression, Object parent, Object id, List readers) throws Exception {
    if (Catalyst.kind(expression).equals("AttributeReference") && Catalyst.id(expression).equals(id)) readers.add(parent);
    for (Object child : Catalyst.list(expression, "children")) collectReaders(child, expression, id, readers);
  }

  /** `f(sum(x))` becomes a projection over the aggregate, where the call can move like any other. */
  private Object withoutCallsOverAggregates(Object plan) throws Exception {
    if (!Catalyst.kind(plan).equals("Aggregate")) return plan;
    List keys = Catalyst.list(plan, "groupingExpressions");
    List lower = new ArrayList();
    List upper = new ArrayList();
    boolean splits = false;
    for (Object named : ColumnUse.namedExpressions(plan)) {
      if (holdsCall(named) && !isPerGroup(Reflect.call(named, "child"), keys)) {
        splits = true;
        upper.add(lifted(named, keys, lower));
      } else {
        lower.add(named);
        upper.add(Reflect.call(named, "toAttribute"));
      }
    }
    if (!splits) return plan;
    return Catalyst.plan("Project", Catalyst.seq(upper), Catalyst.replacing(plan, Reflect.call(plan, "aggregateExpressions"), Catalyst.seq(lower)));
  }

  private static boolean isPerGroup(Object expression, List keys) throws Exception {
    if (Catalyst.kind(expression).matches("AggregateExpression|PythonUDAF|AttributeReference")) return true;
    for (Object key : keys) if (Boolean.TRUE.equals(Reflect.call(key, "semanticEquals", expression))) return true;
    return false;
  }

  private static Object lifted(Object expression, List keys, List lower) throws Exception {
    if (isPerGroup(expression, keys)) {
      Object named = Catalyst.alias(expression, RowFilter.PREFIX + "aggregate", null);
      lower.add(named);
      return Reflect.call(named, "toAttribute");
    }
    List children = new ArrayList();
    for (Object child : Catalyst.list(expression, "children")) children.add(lifted(child, keys, lower));
    return Catalyst.withChildren(expression, children);
  }

  private Object withSubqueriesRewritten(Object node) throws Exception {
    return Reflect.call(node, "transformExpressionsUp", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        if (!Catalyst.is(expression, "SubqueryExpression")) return null;
        Object plan = Reflect.call(expression, "plan");
        Object rewritten = rewritten(plan, columnsReadBy(expression));
        return rewritten == plan ? null : Reflect.call(expression, "withNewPlan", rewritten);
      }
    });
  }

  /** One step for each kind of worker, inner calls first. */
  private Object withCallsMoved(Object node, Set needed) throws Exception {
    Set immovable = new HashSet();
    while (true) {
      Map ready = new LinkedHashMap();
      for (Object each : ColumnUse.evaluated(node, needed)) collectReady(each, ready);
      ready.keySet().removeAll(immovable);
      if (ready.isEmpty()) return node;
      Object first = ready.values().iterator().next();
      List children = Catalyst.list(node, "children");
      int side = sideOf(first, children);
      if (side < 0 && isInnerJoin(node)) { // as Spark does with a call that reads both sides
        Object condition = Reflect.call(node, "condition");
        node = Catalyst.plan("Filter", Reflect.call(condition, "get"), Catalyst.replacing(node, condition, Reflect.module("scala.None")));
      } else if (side < 0 || Reflect.call(first, "treeString").toString().contains("outer(")) {
        immovable.add(Catalyst.keyOf(first));
      } else {
        Object input = children.get(side);
        boolean mayJoinOnIt = Catalyst.kind(node).matches("Filter|Join");
        int evalType = Reflect.number(first, "evalType");
        boolean isAlone = children.size() > 1 || (mayJoinOnIt && isInnerJoin(input)) || evalType == 204 || evalType == 251;
        List calls = new ArrayList();
        for (Object call : ready.values()) {
          if (call == first || (!isAlone && Reflect.number(call, "evalType") == evalType)) calls.add(call);
        }
        Map values = new HashMap();
        children.set(side, filtered(input, calls, use.neededOf(input, node, needed), mayJoinOnIt, values));
        node = substituted(Catalyst.withChildren(node, children), values);
      }
    }
  }

  /** Adds the calls that have no other among their arguments. */
  private void collectReady(Object expression, Map ready) throws Exception {
    if (Catalyst.kind(expression).equals("LambdaFunction")) return;
    boolean isReady = isScalarCall(expression);
    Object innermost = expression;
    while (isReady && innerOf(innermost) != null) innermost = innerOf(innermost);
    for (Object child : Catalyst.list(innermost, "children")) {
      isReady = isReady && !holdsCall(child);
      collectReady(child, ready);
    }
    if (isReady) ready.put(Catalyst.keyOf(expression), expression);
  }

  private Object substituted(Object node, final Map replacements) throws Exception {
    return Reflect.call(node, "transformExpressionsDown", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        return isScalarCall(expression) ? replacements.get(Catalyst.keyOf(expression)) : null;
      }
    });
  }

  private static boolean isInnerJoin(Object plan) throws Exception {
    return Catalyst.kind(plan).equals("Join") && Reflect.call(plan, "joinType").toString().matches("Inner|Cross");
  }

  private static int sideOf(Object call, List inputs) throws Exception {
    Set read = Catalyst.references(Collections.singletonList(call));
    for (int i = 0; i < inputs.size(); i++) if (Catalyst.ids(Catalyst.list(inputs.get(i), "output")).containsAll(read)) return i;
    return -1;
  }

  /** A call in a condition sinks to the side of a join that it reads, or that would be a cross product. */
  private Object filtered(Object input, List calls, Set needed, boolean sinks, Map values) throws Exception {
    List sides = Catalyst.list(input, "children");
    int side = sinks && isInnerJoin(input) && cacheOf(input) == null ? sideOf(calls.get(0), sides) : -1;
    if (side >= 0) {
      sides.set(side, filtered(sides.get(side), calls, needed, true, values));
      return Catalyst.withChildren(input, sides);
    }
    RowFilter filter = new RowFilter(input);
    List marked = new ArrayList();
    for (Object call : calls) marked.add(marked(call, filter.step, true));
    List results = new ArrayList();
    Object evaluated = RowFilter.evaluating(marked, input, results);
    Object output = filter.over(evaluated, results, rowOf(input, needed), Reflect.call(calls.get(0), "func"), argumentsOfRejects(calls));
    for (int i = 0; i < calls.size(); i++) values.put(Catalyst.keyOf(calls.get(i)), filter.values.get(i));
    return output;
  }

  /** Empty unless every reject of the step is one row UDF's, with these arguments. */
  private List argumentsOfRejects(List calls) throws Exception {
    Object call = calls.get(0);
    int evalType = Reflect.number(call, "evalType");
    boolean isAlone = calls.size() == 1 && innerOf(call) == null && (evalType == 100 || evalType == 101);
    List arguments = Catalyst.list(call, "children");
    // With any other type, the record may be one that only the user's code can unpickle.
    for (Object each : arguments) isAlone &= Catalyst.kind(Reflect.call(each, "dataType")).matches("(String|Boolean|Integer|Long|Double)Type");
    return isAlone ? arguments : new ArrayList();
  }

  private List rowOf(Object plan, Set needed) throws Exception {
    List row = new ArrayList();
    for (Object column : Catalyst.list(plan, "output")) {
      boolean isAtHand = needed.contains(Catalyst.id(column)) || use.harmless(plan).contains(Catalyst.id(column));
      if (isAtHand && !holdingPruned.contains(Catalyst.id(column)) && !((String) Reflect.call(column, "name")).startsWith(RowFilter.PREFIX)) row.add(column);
    }
    return row;
  }

  private Object marked(Object call, String step, boolean isOuter) throws Exception {
    Object function = Reflect.call(call, "func");
    function = Shell.function(Shell.originalBytes(function), function);
    Shell.mark(function, (isOuter ? "outer " : "inner ") + step, opener);
    Object marked = Catalyst.withArgument(call, 1, function);
    if (isOuter) marked = Catalyst.withArgument(marked, 2, RowFilter.resultType(Reflect.call(call, "dataType")));
    Object inner = innerOf(call);
    return inner == null ? marked : Catalyst.withArgument(marked, 3, Catalyst.seqOf(new Object[] {marked(inner, step, false)}));
  }

  /** A pandas aggregate stays in its operator, and the row that it was for is dropped above that. */
  private Object withAggregatesFiltered(Object node, Set needed) throws Exception {
    String kind = Catalyst.kind(node);
    if (!kind.matches("Aggregate|Window")) return node;
    RowFilter filter = null;
    Object function = null;
    List named = ColumnUse.namedExpressions(node);
    List originals = new ArrayList();
    List results = new ArrayList();
    for (int i = 0; i < named.size(); i++) {
      Object each = named.get(i);
      if (!Catalyst.kind(each).equals("Alias") || !needed.contains(Catalyst.id(each))) continue;
      Object call = Reflect.call(each, "child");
      while (Catalyst.kind(call).matches("WindowExpression|AggregateExpression")) call = Catalyst.list(call, "children").get(0);
      if (!Catalyst.kind(call).equals("PythonUDAF") || !isCall(call)) continue;
      filter = filter == null ? new RowFilter(node) : filter;
      function = Reflect.call(call, "func");
      Object marked = withInnermost(Reflect.call(each, "child"), call, marked(call, filter.step, true));
      named.set(i, Catalyst.alias(marked, RowFilter.PREFIX + "result", null));
      originals.add(each);
      results.add(Reflect.call(named.get(i), "toAttribute"));
    }
    if (filter == null) return node;
    Object before = Reflect.call(node, kind.equals("Window") ? "windowExpressions" : "aggregateExpressions");
    Object evaluated = Catalyst.replacing(node, before, Catalyst.seq(named));
    Object output = filter.over(evaluated, results, rowOf(evaluated, needed), function, new ArrayList());
    List columns = Catalyst.list(node, "output");
    for (int i = 0; i < columns.size(); i++) {
      for (int j = 0; j < originals.size(); j++) {
        if (!Catalyst.id(originals.get(j)).equals(Catalyst.id(columns.get(i)))) continue;
        columns.set(i, Catalyst.withChildren(originals.get(j), Collections.singletonList(filter.values.get(j))));
      }
    }
    return Catalyst.plan("Project", Catalyst.seq(columns), output);
  }

  private static Object withInnermost(Object expression, Object before, Object now) throws Exception {
    if (expression == before) return now;
    List children = Catalyst.list(expression, "children");
    children.set(0, withInnermost(children.get(0), before, now));
    return Catalyst.withChildren(expression, children);
  }
}
