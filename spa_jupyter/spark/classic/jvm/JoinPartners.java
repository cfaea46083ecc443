import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.DataTypes;

/**
 * Asks, before a join, which rows of a side have a partner. Spark evaluates some of a side's
 * expressions for those rows only, and once for each pair. A step beneath the join counts each row once.
 */
public class JoinPartners extends Fallible {
  private static final String NAME = RowFilter.PREFIX + "partner";
  private static final String JOIN_TYPES = "org.apache.spark.sql.catalyst.plans.";
  private static final String NARROW = "Project|Filter|Union|LocalLimit";
  private static final String STEADY = "Project|Filter|Union|Join|Distinct|LogicalRelation|LocalRelation|Range|InMemoryRelation";
  private static final int MOST_COMPILED_COLUMNS = 100;

  private final Evaluation walk;
  private final Object join;
  private final List written, sides;

  JoinPartners(Evaluation walk, Object join, List sides) throws Exception {
    this.walk = walk;
    this.join = join;
    this.sides = sides;
    written = list(join, "children");
  }

  /** Whether this plan is the copy of a side that is only asked for partners. */
  static boolean isCopy(Object plan) throws Exception {
    List output = kind(plan).equals("Project") ? list(plan, "output") : new ArrayList();
    return !output.isEmpty() && ((Attribute) output.get(0)).name().equals(NAME);
  }

  // Columns that were written before the join.

  /** A broadcast join puts off its streamed side's columns until a row has found a partner. */
  void spareUnmatched(Object session, List keys, Set used, Set readOnce) throws Exception {
    String type = kind(Reflect.call(join, "joinType"));
    if (!type.matches("Inner|LeftSemi") || keys.isEmpty()) return;
    List late = new ArrayList();
    for (int i = 0; i < 2; i++) late.add(readOnce.containsAll(leavesOf(written.get(i))) ? putOff((StepRows) sides.get(i), keys, used) : new ArrayList());
    int streamed = ((List) late.get(0)).isEmpty() && ((List) late.get(1)).isEmpty() ? -1 : streamedSide(session, used);
    if (streamed < 0 || ((List) late.get(streamed)).isEmpty() || !isSteady(written.get(1 - streamed))) return;
    StepRows rows = (StepRows) sides.get(streamed), other = (StepRows) sides.get(1 - streamed);
    walk.finish(other, used, null);
    if (!mayRunTwice(1 - streamed)) return;
    for (Object each : (List) late.get(streamed)) if (rows.due.remove(each)) ((StepColumn) each).isDue = false;
    walk.flush(rows);
    List known = new ArrayList();
    Set columns = ids(list(rows.plan, "output"));
    columns.addAll(ids(list(other.plan, "output")));
    for (Object key : keys) if (columns.containsAll(ids(list(key, "references")))) known.add(key);
    if (known.isEmpty()) return;
    rows.plan = asking(rows.plan, other.plan, Reflect.module(JOIN_TYPES + "LeftSemi"), conjunction(known), broadcast());
  }

  /** The hint that broadcasts a join's right side. */
  static Object broadcast() throws Exception {
    return plan("JoinHint", Reflect.module("scala.None"), new scala.Some(plan("HintInfo", new scala.Some(Reflect.module(PLANS + "BROADCAST")))));
  }

  /** The columns that can fail, and that nothing reads before the join has matched its keys. */
  private static List putOff(StepRows rows, List keys, Set used) throws Exception {
    Set read = Collections.newSetFromMap(new IdentityHashMap());
    for (Object each : rows.columns.values()) read.addAll(((StepColumn) each).sources);
    List found = new ArrayList();
    for (Object each : rows.visible) {
      StepColumn column = (StepColumn) each;
      Object id = column.attribute.exprId();
      if (column.isInPlan || !used.contains(id) || references(keys).contains(id) || (column.isDue && read.contains(column))) continue;
      if (canFail(FailingParts.inlined(rows, column.attribute))) found.add(column);
    }
    return found;
  }

  /** -1 unless Spark plans a broadcast join that it compiles with that side's projection. */
  private int streamedSide(Object session, Set used) throws Exception {
    List columns = new ArrayList();
    for (Object each : list(join, "output")) if (used.contains(idOf(each))) columns.add(each);
    Object state = Reflect.call(session, "sessionState"), node;
    if (columns.size() > MOST_COMPILED_COLUMNS || !Reflect.test(Reflect.call(state, "conf"), "wholeStageEnabled")) return -1;
    try {
      Object skip = Reflect.call(Reflect.module("org.apache.spark.sql.execution.CommandExecutionMode"), "SKIP");
      node = Reflect.call(Reflect.call(state, "executePlan", plan("Project", seq(columns), join), skip), "sparkPlan");
    } catch (Exception readsAnOuterQuery) {
      return -1;
    }
    while (kind(node).equals("ProjectExec")) node = Reflect.call(node, "child");
    if (!kind(node).equals("BroadcastHashJoinExec")) return -1;
    int streamed = kind(Reflect.call(node, "buildSide")).equals("BuildRight") ? 0 : 1;
    Object projection = list(node, "children").get(streamed);
    if (!kind(projection).equals("ProjectExec")) return -1;
    for (Object each : list(projection, "projectList")) if (isInterpreted(each)) return -1;
    return ids(list(written.get(streamed), "output")).containsAll(ids(list(projection, "output"))) ? streamed : -1;
  }

  private static boolean isInterpreted(Object expression) throws Exception {
    for (Object child : children(expression)) if (isInterpreted(child) || is(expression, "codegen.CodegenFallback")) return true;
    return false;
  }

  /** Whether it gives the same rows each time. */
  private static boolean isSteady(Object plan) throws Exception {
    if (!(kind(plan).matches(STEADY) || Pushdown.marksLocalSteps(plan))) return false;
    if (kind(plan).equals("LogicalRelation") && !kind(Reflect.call(plan, "relation")).equals("HadoopFsRelation")) return false;
    for (Object child : list(plan, "children")) if (!isSteady(child)) return false;
    return true;
  }

  private static Set leavesOf(Object plan) throws Exception {
    Set found = new HashSet();
    for (Object leaf : list(plan, "collectLeaves")) found.add(Graph.leafHash(leaf));
    return found;
  }

  /** The hashes of the sources that a query, with its subqueries, reads in just one place. */
  static Set readOnce(Object query) throws Exception {
    List plans = new ArrayList(Collections.singletonList(query));
    Set once = new HashSet(), seen = new HashSet();
    for (int i = 0; i < plans.size(); i++) {
      List children = list(plans.get(i), "children");
      plans.addAll(children);
      plans.addAll(list(plans.get(i), "subqueries"));
      if (!children.isEmpty()) continue;
      Object hash = Graph.leafHash(plans.get(i));
      if (seen.add(hash)) once.add(hash);
      else once.remove(hash);
    }
    return once;
  }

  // Parts of the condition that read one side.

  /**
   * Drops each row on which such a part fails, if the condition fails for one of the row's pairs.
   * The sides are finished. `rest` then holds only what can still fail, and `keys` all else.
   */
  void dropBeforePairing(List keys, List rest, boolean keepsRows) throws Exception {
    Object condition = conjunction(rest);
    if (condition == null || holdsApart(condition) || !Reflect.test(condition, "deterministic") || FailingParts.callsUsersCode(condition)) return;
    for (Object each : list(join, "expressions")) if (holds(each, "OuterReference")) return;
    Map operands = new LinkedHashMap();
    Object safe = withOperandsCaught(condition, operands);
    List failing = new ArrayList(keys), plans = new ArrayList();
    failing.add(expression("IsNull", Attempts.caught(DropStep.struct(new Object[] {condition}))));
    for (Object side : sides) plans.add(((StepRows) side).plan);
    for (int i = 0; i < 2; i++) {
      if (!operands.containsValue(Integer.valueOf(i))) continue;
      StepRows rows = (StepRows) sides.get(i);
      StepColumn flag = new StepColumn();
      flag.attribute = (Attribute) Reflect.call(alias(Literal.TrueLiteral(), RowFilter.PREFIX + "paired", null), "toAttribute");
      flag.isInPlan = true;
      rows.add(flag);
      Object none = Reflect.call(Reflect.module(PLANS + "JoinHint"), "NONE");
      rows.plan = flagging(rows.plan, plans.get(1 - i), flag.attribute, conjunction(failing), none);
      for (Object operand : operands.keySet()) {
        if (!operands.get(operand).equals(Integer.valueOf(i))) continue;
        Evaluation.require(rows, walk.unnamed(rows, (Expression) expression("If", flag.attribute, operand, nullLike(operand)), (Expression) operand));
      }
      walk.flush(rows);
    }
    if (operands.isEmpty()) return;
    // Left as it was written, it fails the query if a row that should have been dropped is still there.
    rest.clear();
    conjuncts(keepsRows ? safe : condition, canFail(safe) ? rest : keys);
  }

  /** `operands` gains each largest part that can fail and reads one side, with that side's number. */
  private Object withOperandsCaught(Object expression, Map operands) throws Exception {
    if (!canFail(expression) || kind(expression).equals("LambdaFunction") || FailingParts.hasBadConstant(expression)) return expression;
    Set read = ids(list(expression, "references"));
    for (int i = 0; i < 2; i++) {
      if (read.isEmpty() || !ids(list(((StepRows) sides.get(i)).plan, "output")).containsAll(read)) continue;
      if (!mayRunTwice(1 - i)) return expression;
      operands.put(expression, Integer.valueOf(i));
      return Attempts.caught(expression);
    }
    if (is(expression, "RuntimeReplaceable")) return withOperandsCaught(plain(expression), operands);
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, withOperandsCaught(parts.get(i), operands));
    return withParts(expression, parts);
  }

  // The copy of the other side.

  /** It must call none of the user's code, and its steps must have the same partitions in both places. */
  private boolean mayRunTwice(int side) throws Exception {
    Object plan = written.get(side);
    return Reflect.test(plan, "deterministic") && !callsUsersCode(plan) && !hasStepAfterShuffle(((StepRows) sides.get(side)).plan, false);
  }

  static boolean callsUsersCode(Object plan) throws Exception {
    for (Object each : list(plan, "expressions")) if (FailingParts.callsUsersCode(each) || kinds(each).contains("Python")) return true;
    for (Object each : list(plan, "subqueries")) if (callsUsersCode(each)) return true;
    for (Object each : list(plan, "children")) if (callsUsersCode(each)) return true;
    return false;
  }

  private static boolean hasStepAfterShuffle(Object plan, boolean isBeneathStep) throws Exception {
    boolean isStep = DropStep.at(plan) != null;
    List children = list(plan, "children");
    if (isBeneathStep && !isStep && !children.isEmpty() && !kind(plan).matches(NARROW)) return true;
    for (Object child : children) if (hasStepAfterShuffle(child, isBeneathStep || isStep)) return true;
    return false;
  }

  /** The rows, with a column `flag` that says whether each has a partner. */
  static Object flagging(Object rows, Object other, Object flag, Object condition, Object hint) throws Exception {
    return asking(rows, other, make(JOIN_TYPES + "ExistenceJoin", flag), condition, hint);
  }

  /** A join with a copy of `other` that has ids of its own, so that the analyzer changes no other. */
  private static Object asking(Object rows, Object other, Object type, Object condition, Object hint) throws Exception {
    Object twice = plan("Join", other, other, Reflect.module(JOIN_TYPES + "Inner"), Reflect.module("scala.None"), hint);
    Object copy = list(Reflect.call(Reflect.module("org.apache.spark.sql.catalyst.analysis.DeduplicateRelations"), "apply", twice), "children").get(1);
    List before = list(other, "output"), now = list(copy, "output"), columns = new ArrayList();
    Map renamed = new HashMap();
    for (int i = 0; i < before.size(); i++) {
      columns.add(alias(now.get(i), NAME, null));
      renamed.put(((Expression) before.get(i)).canonicalized(), Reflect.call(columns.get(i), "toAttribute"));
    }
    return plan("Join", rows, plan("Project", seq(columns), copy), type, new scala.Some(FailingParts.replaced(condition, renamed)), hint);
  }
}
