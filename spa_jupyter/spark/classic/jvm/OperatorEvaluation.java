import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;

/** Walks a plan's operators for `Evaluation`. `uses` counts, by id, how often later steps use each column. */
public abstract class OperatorEvaluation extends Evaluation {
  /** These pass on whatever columns they are given. */
  private static final Set PASSING = setOf(
      "Sort Window Generate Repartition RepartitionByExpression RebalancePartitions GlobalLimit LocalLimit Offset Tail"
          + " Sample Deduplicate LateralJoin CollectMetrics");
  private static final Set READING_ALL = setOf("Sort Window Aggregate RepartitionByExpression RebalancePartitions");
  private static final Integer OFTEN = Integer.valueOf(2);

  Object session;
  private boolean computesAll;

  Object prepared(Object plan) throws Exception {
    return Pushdown.pushed(Pushdown.tidied(plan));
  }

  StepRows source(Object leaf, Set used) throws Exception {
    return rowsOf(leaf, list(leaf, "output"), new ArrayList(), null);
  }

  /** An aggregate's or a window's calls, each in an alias. A subclass may change them and add to them. */
  List calls(StepRows input, List calls) throws Exception {
    return calls;
  }

  /** `rows` now has the results of the latest `calls`. For an aggregate, `keys` are its groups'. */
  void called(StepRows rows, List keys) throws Exception {}

  /** What can fail in the condition of a join that is not inner, and so cannot become a filter above it. */
  Object outerCondition(Object join, List sides, List keys, List rest) throws Exception {
    return conjunction(rest);
  }

  /** Computes what a join reads of its sides. A subclass may move conditions from `rest` to `keys`. */
  void finishSides(Object join, List sides, List keys, List rest, Set used) throws Exception {
    for (Object side : sides) finish((StepRows) side, used, "SPARED");
  }

  StepRows query(Object plan, Set used, String doubt) throws Exception {
    boolean outer = computesAll;
    computesAll = false;
    if (used == null) used = ids(list(plan, "output"));
    // The rules keep each column in its place, but may give it another id.
    List before = list(plan, "output");
    plan = prepared(plan);
    Map uses = usesByPlace(before, list(plan, "output"), once(used));
    StepRows rows = visit(plan, uses, doubt);
    finish(rows, uses.keySet(), null);
    computesAll = outer;
    return rows;
  }

  StepRows visit(Object node, Map uses, String doubt) throws Exception {
    String kind = kind(node);
    if (kind.equals("InMemoryRelation") && !Reflect.test(Reflect.call(node, "cacheBuilder"), "isCachedColumnBuffersLoaded")) {
      return cache(node);
    }
    if (list(node, "children").isEmpty() || kind.equals("UnionLoop") || dropsIgnoredRows(node)) return source(node, uses.keySet());
    if (Pushdown.marksLocalSteps(node)) {
      computesAll = true;
      StepRows rows = visit(Reflect.call(node, "child"), uses, null);
      computesAll = false;
      return rows;
    }
    if (kind.equals("Project") && !redefines(node)) return projection(node, uses, doubt);
    if (kind.equals("Filter")) return selection(node, uses, doubt);
    if (kind.equals("Aggregate")) return aggregation(node, uses, doubt);
    if (kind.equals("Join")) return join(node, uses, doubt);
    if (kind.equals("Union")) return union(node, uses, doubt);
    // From Spark 4.3 on, a stream takes its keys anew from the columns beneath, so it must have no others.
    boolean findsKeys = kind.equals("Deduplicate") && Reflect.test(node, "isStreaming");
    return PASSING.contains(kind) && !findsKeys ? passing(node, uses, doubt) : other(node, uses, doubt);
  }

  /** The step that `spa.ignore_exceptions` leaves in a plan. Nothing beneath it fails. */
  private static boolean dropsIgnoredRows(Object node) throws Exception {
    for (Object each : kind(node).equals("Generate") ? list(node, "generatorOutput") : new ArrayList()) {
      if (((Attribute) each).name().startsWith("__spa_dropped")) return true;
    }
    return false;
  }

  private void enter(Object node, String doubt) {
    this.step = node;
    this.doubt = doubt;
  }

  private static boolean redefines(Object project) throws Exception {
    Set known = new HashSet();
    for (Object each : list(Reflect.call(project, "child"), "output")) known.add(idOf(each));
    for (Object item : list(project, "projectList")) if (item instanceof Alias && known.contains(idOf(item))) return true;
    return false;
  }

  private StepRows projection(Object node, Map uses, String doubt) throws Exception {
    List items = list(node, "projectList");
    if (computesAll) {
      uses = new HashMap();
      for (Object item : items) uses.put(idOf(item), OFTEN);
    }
    Map below = new HashMap();
    for (Object item : items) {
      Integer count = (Integer) uses.get(idOf(item));
      if (count != null) count(item, item instanceof Attribute ? count.intValue() : 1, below);
    }
    StepRows rows = visit(Reflect.call(node, "child"), below, doubt);
    enter(node, doubt);
    for (int i = 0; i < items.size(); i++) {
      Object item = items.get(i);
      if (kind(item).equals("OuterReference")) items.set(i, named(item, ((NamedExpression) item).toAttribute()));
    }
    project(rows, items, uses);
    return rows;
  }

  private StepRows selection(Object node, Map uses, String doubt) throws Exception {
    Object condition = Reflect.call(node, "condition");
    List conditions = computesAll ? conjuncts(condition) : Pushdown.inRunningOrder(node);
    Map below = new HashMap(uses);
    count(condition, 1, below);
    StepRows rows = visit(Reflect.call(node, "child"), below, doubt);
    enter(node, doubt);
    for (Object each : conditions) {
      if (canFail(each) && Pushdown.choosesFolders(each, Reflect.call(node, "child"))) {
        // So that Spark still skips the folders where it does not fail, and does not hold.
        Object holds = expression("EqualNullSafe", plain(each), Literal.TrueLiteral());
        rows.plan = plan("Filter", expression("Coalesce", seqOf(expression("TryEval", holds), Literal.TrueLiteral())), rows.plan);
      }
    }
    for (Object each : conditions) filter(rows, (Expression) each);
    return rows;
  }

  /** Splits it in three: its keys and arguments, the aggregate functions, and what is made of them. */
  private StepRows aggregation(Object node, Map uses, String doubt) throws Exception {
    List keys = list(node, "groupingExpressions"), results = list(node, "aggregateExpressions");
    Map below = new HashMap();
    for (Object key : keys) count(key, 2, below);
    for (Object each : results) if (uses.containsKey(idOf(each))) count(each, 2, below);
    StepRows input = visit(Reflect.call(node, "child"), below, null);
    enter(node, null);

    Map made = new HashMap(), written = new HashMap();
    List grouping = new ArrayList(), items = new ArrayList(), calls = new ArrayList();
    for (Object key : keys) {
      if (made.containsKey(((Expression) key).canonicalized())) continue;
      Object value = overColumns(input, key);
      Object item = key instanceof Attribute ? key : alias(value, sqlOf(key), null);
      grouping.add(value);
      items.add(item);
      made.put(((Expression) key).canonicalized(), ((NamedExpression) item).toAttribute());
      if (item != key) written.put(idOf(item), key);
    }
    int keyCount = items.size();
    for (int i = 0; i < results.size(); i++) {
      Object result = results.get(i);
      if (!(result instanceof Alias)) continue;
      Object value = ((Alias) result).child();
      value = uses.containsKey(idOf(result)) ? overGroups(input, value, made, calls, written) : nullLike(value);
      results.set(i, named(value, ((Alias) result).toAttribute()));
    }
    int shown = keyCount + calls.size();
    items.addAll(calls(input, calls));
    flush(input);
    List output = new ArrayList();
    for (Object item : items) output.add(((NamedExpression) item).toAttribute());
    Alias marks = input.marks == null ? null : (Alias) alias(call("BitOrAgg", input.marks), "_spa_marks", null);
    List all = new ArrayList(items);
    if (marks != null) all.add(marks);

    StepRows rows = rowsOf(plan("Aggregate", seq(grouping), seq(all), input.plan), output, Collections.singletonList(input), null);
    rows.marks = marks == null ? null : marks.toAttribute();
    StepColumn membership = new StepColumn();
    membership.sources.addAll(input.conditions);
    for (Object key : grouping) for (Object each : attributesIn(key, new ArrayList())) membership.sources.add(input.column(each));
    for (int i = 0; i < items.size(); i++) {
      if (!(items.get(i) instanceof Alias)) continue;
      StepColumn column = (StepColumn) rows.visible.get(i);
      column.written = (Expression) written.get(column.attribute.exprId());
      for (Object each : attributesIn(items.get(i), new ArrayList())) column.sources.add(input.column(each));
      // A row that fails is in some group, which is marked. But its own group lacks it.
      if (i >= keyCount) column.sources.add(membership);
    }
    rows.visible = new ArrayList(rows.visible.subList(0, shown));
    enter(node, null);
    called(rows, new ArrayList(rows.visible.subList(0, keyCount)));
    enter(node, doubt);
    project(rows, results, uses);
    return rows;
  }

  private Object overGroups(StepRows input, Object part, Map made, List calls, Map written) throws Exception {
    Object canonical = ((Expression) part).canonicalized();
    if (made.containsKey(canonical) && !((Expression) part).foldable()) return made.get(canonical);
    if (kind(part).equals("AggregateExpression")) {
      Alias call = (Alias) alias(overColumns(input, part), sqlOf(part), null);
      calls.add(call);
      written.put(call.exprId(), part);
      if (((Expression) part).deterministic()) made.put(canonical, call.toAttribute());
      return call.toAttribute();
    }
    List parts = children(part);
    for (int i = 0; i < parts.size(); i++) parts.set(i, overGroups(input, parts.get(i), made, calls, written));
    return withParts(part, parts);
  }

  static Object call(String function, Object... arguments) throws Exception {
    return Reflect.call(expression("aggregate." + function, arguments), "toAggregateExpression");
  }

  /** A key is computed for every row of its side, and the rest for each pair that matches. */
  private StepRows join(Object node, Map uses, String doubt) throws Exception {
    List conditions = new ArrayList(), children = list(node, "children"), sides = new ArrayList(), sideIds = new ArrayList();
    for (Object each : list(node, "expressions")) conjuncts(each, conditions);
    Map below = new HashMap(uses);
    for (Object each : conditions) count(each, 1, below);
    for (Object child : children) {
      sides.add(visit(child, below, doubt));
      sideIds.add(ids(list(child, "output")));
    }
    enter(node, doubt);
    List keys = new ArrayList(), early = new ArrayList(), rest = new ArrayList(), made = new ArrayList();
    // Spark reads from its condition when a join of two streams may forget a row, so that stays as it is.
    boolean staysWhole = joinsStreams(node);
    for (Object condition : conditions) {
      List operands = children(condition);
      int left = kind(condition).matches("EqualTo|EqualNullSafe") ? sideOf(operands.get(0), sideIds) : -1;
      if (staysWhole && !holdsApart(condition)) early.add(condition);
      else if (left >= 0 && sideOf(operands.get(1), sideIds) == 1 - left) {
        operands.set(0, overColumns((StepRows) sides.get(left), operands.get(0)));
        operands.set(1, overColumns((StepRows) sides.get(1 - left), operands.get(1)));
        keys.add(withParts(condition, operands));
      } else if (rest.isEmpty() && !canFail(condition) && !holdsApart(condition)) early.add(condition);
      else rest.add(condition);
    }
    keys.addAll(early);
    finishSides(node, sides, keys, rest, below.keySet());
    Set computedKeys = references(keys);
    for (Object ids : sideIds) computedKeys.removeAll((Set) ids);
    List plans = new ArrayList();
    for (Object each : sides) {
      StepRows side = (StepRows) each;
      for (Object key : keys) for (Object read : attributesIn(key, new ArrayList())) if (side.column(read) != null) made.add(side.column(read));
      plans.add(staysWhole ? asStored(side, computedKeys) : side.plan);
    }
    String type = kind(Reflect.call(node, "joinType"));
    boolean isInner = type.matches("Inner|Cross");
    Object rebuilt = withChildren(node, plans);
    List on = new ArrayList(keys);
    if (!isInner && !rest.isEmpty()) on.add(outerCondition(rebuilt, sides, keys, rest));
    enter(node, doubt);
    StepRows rows = joined(withCondition(rebuilt, on), list(node, "output"), sides);
    rows.conditions.addAll(made);
    if (isInner) for (Object each : rest) filter(rows, (Expression) each);
    // A row with no partner may owe that to a failure on the other side, whose marks it lacks.
    else for (Object each : rows.visible) ((StepColumn) each).sources.add(ofPartners(sides, type, (StepColumn) each, made));
    return rows;
  }

  /**
   * The user's columns, in the order in which a join of two streams stores them. If one stream's other
   * columns came from both sides, Spark would take it for two sources.
   */
  private static Object asStored(StepRows side, Set computedKeys) throws Exception {
    Map own = new LinkedHashMap();
    for (Object column : list(side.plan, "output")) own.put(idOf(column), column);
    List ordered = new ArrayList();
    for (Object column : attributesOf(side.visible)) if (own.containsKey(idOf(column))) ordered.add(own.remove(idOf(column)));
    own.keySet().retainAll(computedKeys);
    ordered.addAll(own.values());
    return plan("Project", seq(ordered), side.plan);
  }

  private static StepColumn ofPartners(List sides, String type, StepColumn column, List keys) {
    StepRows left = (StepRows) sides.get(0), right = (StepRows) sides.get(1);
    boolean isLeft = left.columns.containsKey(column.attribute.exprId());
    boolean isKept = isLeft ? type.matches("LeftOuter|LeftSemi") : type.equals("RightOuter");
    StepColumn both = new StepColumn();
    if (isKept) return both;
    both.sources.addAll(keys);
    List lost = new ArrayList();
    StepRows other = isLeft && !type.equals("LeftAnti") ? left : right;
    for (Object key : keys) if (other.columns.containsValue(key)) lost.add(key);
    both.sources.add(mixture(lost));
    return both;
  }

  static Object withCondition(Object join, List conditions) throws Exception {
    return withArgument(join, 3, scala.Option.apply(conjunction(conditions)));
  }

  StepRows joined(Object join, List output, List sides) throws Exception {
    StepRows rows = rowsOf(join, output, sides, null);
    Set kept = ids(list(join, "output"));
    Object marks = null;
    for (Object each : sides) {
      StepRows side = (StepRows) each;
      if (side.marks == null || !kept.contains(side.marks.exprId())) continue;
      rows.marks = side.marks.withNullability(true);
      marks = marks == null ? marksOf(rows) : expression("BitwiseOr", marks, marksOf(rows));
    }
    if (marks != null) mark(rows, marks);
    return rows;
  }

  static void mark(StepRows rows, Object marks) throws Exception {
    StepColumn column = new StepColumn();
    column.attribute = ((Alias) alias(marks, "_spa_marks", null)).toAttribute();
    extend(rows, Collections.singletonList(column), Collections.singletonList(marks));
    rows.marks = column.attribute;
  }

  private static int sideOf(Object operand, List sideIds) throws Exception {
    Set read = ids(list(operand, "references"));
    if (read.isEmpty() || holds(operand, "OuterReference")) return -1;
    return ((Set) sideIds.get(0)).containsAll(read) ? 0 : ((Set) sideIds.get(1)).containsAll(read) ? 1 : -1;
  }

  private StepRows union(Object node, Map uses, String doubt) throws Exception {
    List sides = new ArrayList(), plans = new ArrayList(), output = list(node, "output");
    boolean hasMarks = false;
    for (Object child : list(node, "children")) {
      Map below = usesByPlace(output, list(child, "output"), uses);
      StepRows side = visit(child, below, doubt);
      finish(side, below.keySet(), null);
      sides.add(side);
      hasMarks |= side.marks != null;
    }
    for (Object each : sides) {
      List items = attributesOf(((StepRows) each).visible);
      if (hasMarks) items.add(alias(marksOf((StepRows) each), "_spa_marks", null));
      plans.add(plan("Project", seq(items), ((StepRows) each).plan));
    }
    Object rebuilt = withChildren(node, plans);
    List given = list(rebuilt, "output");
    StepRows rows = rowsOf(rebuilt, output, sides, null);
    if (hasMarks) rows.marks = (Attribute) given.get(output.size());
    for (Object side : sides) {
      for (int i = 0; i < output.size(); i++) ((StepColumn) rows.visible.get(i)).sources.add(((StepRows) side).visible.get(i));
    }
    return rows;
  }

  private StepRows passing(Object node, Map uses, String doubt) throws Exception {
    String kind = kind(node);
    List output = list(node, "output"), unused = new ArrayList(), calls = new ArrayList();
    Object own = node;
    if (kind.equals("Window")) {
      for (Object each : list(node, "windowExpressions")) (uses.containsKey(idOf(each)) ? calls : unused).add(each);
      node = withArgument(node, 0, seq(calls));
    }
    Map below = new HashMap(uses);
    if (!kind.equals("Window") || !calls.isEmpty()) for (Object each : list(node, "expressions")) count(each, 2, below);
    boolean readsAll = READING_ALL.contains(kind) || (kind.equals("Repartition") && Reflect.test(node, "shuffle"));
    String ownDoubt = readsAll ? null : doubt;
    StepRows input = visit(list(node, "children").get(0), below, kind.equals("LocalLimit") ? "SPARED" : ownDoubt);
    enter(own, ownDoubt);
    StepRows rows = input;
    if (!kind.equals("Window") || !calls.isEmpty()) {
      List made = list(node, "output");
      node = withValuesAsColumns(input, node);
      if (kind.equals("Generate") && Reflect.test(own, "isStreaming")) node = Watermarks.withNoNewFilter(node, own);
      if (kind.equals("Window")) node = withArgument(node, 0, seq(calls(input, list(node, "windowExpressions"))));
      boolean dropsRows = kind.equals("Sample") || (kind.equals("Generate") && !Reflect.test(node, "outer"));
      finish(input, below.keySet(), dropsRows ? "GUARDED" : null);
      List sources = new ArrayList();
      for (Object each : list(node, "references")) if (input.column(each) != null) sources.add(input.column(each));
      StepColumn origin = mixture(sources);
      origin.mixesRows = !kind.equals("Generate");
      if (origin.mixesRows) origin.sources.addAll(input.conditions);
      rows = rowsOf(withChildren(node, Collections.singletonList(input.plan)), made, Collections.singletonList(input), origin);
      rows.marks = input.marks;
      if (kind.equals("Window")) called(rows, null);
    }
    if (unused.isEmpty()) return rows;
    for (int i = 0; i < output.size(); i++) {
      Attribute column = (Attribute) output.get(i);
      if (rows.column(column) == null) output.set(i, named(nullLike(column), column));
    }
    project(rows, output, uses);
    return rows;
  }

  /** An operator that must get just the user's columns, such as a `distinct` or a function over batches. */
  private StepRows other(Object node, Map uses, String doubt) throws Exception {
    List plans = new ArrayList(), sources = new ArrayList(), inputs = new ArrayList(), output = list(node, "output");
    boolean isExpand = kind(node).equals("Expand");
    Object own = node;
    if (isExpand) node = withUsedProjections(node, uses);
    for (Object child : list(node, "children")) {
      Map below = once(isExpand ? references(ColumnUse.evaluated(node, uses.keySet())) : ids(list(child, "output")));
      // These pass their columns on, so Spark computes only those that they or later steps read.
      if (kind(node).matches("Deduplicate.*|EventTimeWatermark")) {
        Set read = ids(list(node, "references"));
        read.addAll(uses.keySet());
        below.keySet().retainAll(read);
      }
      StepRows input = visit(child, below, doubt);
      enter(own, doubt);
      if (isExpand) node = withValuesAsColumns(input, node);
      finish(input, below.keySet(), null);
      plans.add(isExpand ? unmarked(input) : withoutMarks(input));
      sources.addAll(input.visible);
      sources.addAll(input.conditions);
      inputs.add(input);
    }
    // The rows that are left come out of these as they would have.
    boolean keepsRowsApart = kind(node).matches("Distinct|Expand|Project|Intersect|WithCTE|CTERelationDef");
    StepRows rows = rowsOf(withChildren(node, plans), output, new ArrayList(), keepsRowsApart ? null : mixture(sources));
    rows.conditions.add(mixture(sources));
    return rows;
  }

  private static Object withUsedProjections(Object expand, Map uses) throws Exception {
    List projections = new ArrayList(), output = list(expand, "output");
    for (Object projection : list(expand, "projections")) {
      List values = Reflect.items(projection);
      for (int i = 0; i < values.size(); i++) {
        Attribute column = (Attribute) output.get(i);
        if (!uses.containsKey(column.exprId()) && !(values.get(i) instanceof Attribute) && column.nullable()) values.set(i, nullLike(column));
      }
      projections.add(seq(values));
    }
    return withArgument(expand, 0, seq(projections));
  }

  private Object withValuesAsColumns(final StepRows rows, Object node) throws Exception {
    if (kind(node).equals("CollectMetrics")) return node;
    final OperatorEvaluation evaluation = this;
    return Reflect.call(node, "mapExpressions", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        return expression instanceof Attribute ? null : evaluation.overColumns(rows, expression);
      }
    });
  }

  /** It is filled whole, whatever later steps use of it. */
  private StepRows cache(Object relation) throws Exception {
    StepRows inner = query(cachedPlan(session, Reflect.call(relation, "cacheBuilder")), null, null);
    List output = list(relation, "output"), items = new ArrayList();
    for (int i = 0; i < output.size(); i++) {
      Attribute own = ((StepColumn) inner.visible.get(i)).attribute;
      items.add(own.exprId().equals(idOf(output.get(i))) ? (Object) own : (Object) named(own, (Attribute) output.get(i)));
    }
    if (inner.marks != null) items.add(inner.marks);
    StepRows rows = rowsOf(plan("Project", seq(items), inner.plan), output, Collections.singletonList(inner), null);
    for (int i = 0; i < output.size(); i++) ((StepColumn) rows.visible.get(i)).sources.add(inner.visible.get(i));
    rows.marks = inner.marks;
    return rows;
  }

  /** The rows that leave an operator. A column that none of its `inputs` has comes from `origin`. */
  static StepRows rowsOf(Object plan, List output, List inputs, StepColumn origin) throws Exception {
    StepRows rows = new StepRows();
    rows.plan = plan;
    for (Object each : list(plan, "output")) {
      StepColumn column = new StepColumn();
      column.attribute = (Attribute) each;
      column.isInPlan = true;
      for (Object input : inputs) {
        StepColumn before = ((StepRows) input).column(each);
        if (before == null) continue;
        column.sources.add(before);
        column.place = inputs.indexOf(input);
        column.written = before.written;
        column.varies |= before.varies;
      }
      if (column.sources.isEmpty() && origin != null) column.sources.add(origin);
      rows.add(column);
    }
    for (Object each : output) {
      if (inputs.isEmpty()) rows.column(each).place = rows.visible.size();
      rows.visible.add(rows.column(each));
    }
    for (Object input : inputs) rows.conditions.addAll(((StepRows) input).conditions);
    return rows;
  }

  private static void count(Object expression, int times, Map uses) throws Exception {
    for (Object each : attributesIn(expression, new ArrayList())) {
      Integer before = (Integer) uses.get(idOf(each));
      uses.put(idOf(each), Integer.valueOf(Math.min(2, times + (before == null ? 0 : before.intValue()))));
    }
  }

  private static Map once(Set ids) {
    Map uses = new HashMap();
    for (Object id : ids) uses.put(id, Integer.valueOf(1));
    return uses;
  }

  private static Map usesByPlace(List output, List columns, Map uses) {
    Set used = new HashSet();
    for (int i = 0; i < output.size(); i++) if (uses.containsKey(idOf(output.get(i)))) used.add(idOf(columns.get(i)));
    return once(used);
  }
}
