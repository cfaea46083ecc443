import java.util.*;

/** Moves a plan's filters to where Spark runs them, by Spark's own rules. No column is pruned. */
public class Pushdown extends Fallible {
  private static final String CATALYST = "org.apache.spark.sql.catalyst.";
  private static final int MOST_ROUNDS = 30;
  /** No filter is moved beneath a limit, and one of this size marks what is computed at once. */
  private static final int AT_ONCE = Integer.MAX_VALUE - 1;
  private static final Set READER_FILTERS = setOf(
      "And AttributeReference Contains EndsWith EqualNullSafe EqualTo GreaterThan GreaterThanOrEqual In IsNotNull"
          + " IsNull LessThan LessThanOrEqual Literal Not Or StartsWith UpCast");

  /** Without the aliases, views, hints and CTEs that stand between a filter and its data. */
  static Object tidied(Object plan) throws Exception {
    return withCtesInlined(bare(plan), true);
  }

  static Object bare(Object plan) throws Exception {
    plan = rewritten(plan, "analysis.EliminateSubqueryAliases", "analysis.EliminateView", "optimizer.EliminateResolvedHint");
    // `withField` and `dropFields` cannot be evaluated as they are written.
    return rewritten(plan, "optimizer.ReplaceUpdateFieldsExpression");
  }

  static Object pushed(Object plan) throws Exception {
    plan = rewritten(withLocalStepsMarked(RollupArguments.beforeCopying(plan)), "optimizer.EliminateSorts");
    // The filter that Spark infers from an `explode` decides which rows move a watermark.
    if (Reflect.test(plan, "isStreaming")) plan = withRangesPlain(rewritten(plan, "optimizer.InferFiltersFromGenerate"));
    if (!holdsStep(plan, "Filter|Join|Union")) return plan;
    final Map outerColumns = new HashMap();
    Reflect.call(plan, "transformAllExpressions", new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        if (is(each, "SubqueryExpression")) outerColumns.put(id(each), list(each, "outerAttrs"));
        return null;
      }
    });
    plan = settled(rewritten(settled(plan), "optimizer.InferFiltersFromConstraints", "optimizer.PushExtraPredicateThroughJoin"));
    return Reflect.call(plan, "transformAllExpressions", new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        return is(each, "SubqueryExpression") ? recorrelated(each, (List) outerColumns.get(id(each))) : null;
      }
    });
  }

  /** Spark moves no BETWEEN into a join until it has spelled it out, and a join of streams needs its range there. */
  private static Object withRangesPlain(Object plan) throws Exception {
    return Reflect.call(plan, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (!kind(node).equals("Filter") || !holdsStep(node, "Join")) return null;
        List conditions = new ArrayList();
        for (Object each : conjuncts(Reflect.call(node, "condition"))) {
          boolean mayRepeat = Reflect.test(each, "deterministic") && !holdsApart(each);
          conditions.add(mayRepeat && holds(each, "With") ? plain(each) : each);
        }
        return plan("Filter", conjunction(conditions), Reflect.call(node, "child"));
      }
    });
  }

  /** The rules replace the columns that a moved subquery reads, but not the references to them inside it. */
  static Object recorrelated(Object subquery, List before) throws Exception {
    List now = list(subquery, "outerAttrs"), read = new ArrayList();
    if (now.equals(before)) return null;
    final Map definitions = new HashMap();
    for (int i = 0; i < now.size(); i++) {
      definitions.put(id(before.get(i)), asOuter(now.get(i)));
      attributesIn(now.get(i), read);
    }
    final Object outer = new Catalyst.Substitution() {
      Object of(Object each) throws Exception {
        return kind(each).equals("OuterReference") ? definitions.get(id(each)) : null;
      }
    };
    Object plan = Reflect.call(Reflect.call(subquery, "plan"), "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Reflect.call(node, "transformExpressionsUp", outer);
      }
    });
    Object moved = Reflect.call(subquery, "withNewPlan", plan);
    return replacing(moved, Reflect.call(moved, "outerAttrs"), seq(new ArrayList(new LinkedHashSet(read))));
  }

  private static Object asOuter(Object expression) throws Exception {
    if (kind(expression).equals("AttributeReference")) return expression("OuterReference", expression);
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, asOuter(parts.get(i)));
    return withParts(expression, parts);
  }

  private static Object settled(Object plan) throws Exception {
    for (int round = 0; round < MOST_ROUNDS; round++) {
      Object before = plan;
      plan = rewritten(plan, "optimizer.PushProjectionThroughUnion", "optimizer.ReorderJoin", "optimizer.EliminateOuterJoin",
          "optimizer.PushDownPredicates", "optimizer.BooleanSimplification");
      if (Boolean.TRUE.equals(Reflect.call(plan, "fastEquals", before))) break;
    }
    return plan;
  }

  private static Object rewritten(Object plan, String... rules) throws Exception {
    for (String rule : rules) plan = Reflect.call(Reflect.module(CATALYST + rule), "apply", plan);
    return plan;
  }

  private static boolean holdsStep(Object plan, String kinds) throws Exception {
    if (kind(plan).matches(kinds)) return true;
    for (Object child : list(plan, "children")) if (holdsStep(child, kinds)) return true;
    return false;
  }

  /** Spark evaluates steps over local data as they are written, before it optimizes. */
  private static Object withLocalStepsMarked(Object plan) throws Exception {
    if (!holdsStep(plan, "LocalRelation")) return plan;
    List children = list(plan, "children");
    if (children.isEmpty()) return plan;
    List marked = new ArrayList();
    for (Object child : children) marked.add(withLocalStepsMarked(child));
    return isOverLocalData(plan) ? plan("LocalLimit", number(AT_ONCE), withChildren(plan, marked)) : withChildren(plan, marked);
  }

  private static boolean isOverLocalData(Object plan) throws Exception {
    if (!kind(plan).matches("Project|Filter")) return kind(plan).equals("LocalRelation");
    if (!isOverLocalData(Reflect.call(plan, "child"))) return false;
    for (Object each : list(plan, "expressions")) if (holdsApart(each) || holds(each, "OuterReference")) return false;
    return true;
  }

  static boolean marksLocalSteps(Object plan) throws Exception {
    return kind(plan).equals("LocalLimit") && list(plan, "expressions").get(0).equals(number(AT_ONCE));
  }

  /** A filter's conditions: the reader's, then as FilterExec has them, then those that need another operator. */
  static List inRunningOrder(Object filter) throws Exception {
    List ordered = new ArrayList(), nullChecks = new ArrayList(), others = new ArrayList(), late = new ArrayList();
    Object source = Reflect.call(filter, "child");
    for (Object each : conjuncts(Reflect.call(filter, "condition"))) {
      if (holdsApart(each) || holds(each, "OuterReference")) late.add(each);
      else if (isAppliedByReader(each, source)) ordered.add(each);
      else if (kind(each).equals("IsNotNull")) nullChecks.add(each);
      else others.add(each);
    }
    for (Object each : others) {
      Set read = ids(list(each, "references"));
      for (Object check : new ArrayList(nullChecks)) {
        if (canFail(check) || !read.containsAll(ids(list(check, "references")))) continue;
        nullChecks.remove(check);
        ordered.add(check);
      }
      ordered.add(each);
    }
    ordered.addAll(nullChecks);
    ordered.addAll(late);
    return ordered;
  }

  static boolean isAppliedByReader(Object condition, Object source) throws Exception {
    Object files = filesOf(source);
    boolean parsesText = files != null && kind(Reflect.call(files, "fileFormat")).matches("(CSV|Json)FileFormat");
    return choosesFolders(condition, source) || (parsesText && READER_FILTERS.containsAll(setOf(kinds(condition))));
  }

  static boolean choosesFolders(Object condition, Object source) throws Exception {
    Object files = filesOf(source);
    if (files == null || holdsApart(condition) || varies(condition) || holds(condition, "OuterReference")) return false;
    List folders = Arrays.asList(((org.apache.spark.sql.types.StructType) Reflect.call(files, "partitionSchema")).fieldNames());
    for (Object column : list(condition, "references")) if (!folders.contains(Reflect.call(column, "name"))) return false;
    return !folders.isEmpty();
  }

  private static Object filesOf(Object source) throws Exception {
    Object files = kind(source).equals("LogicalRelation") ? Reflect.call(source, "relation") : source;
    return kind(files).equals("HadoopFsRelation") ? files : null;
  }
}
