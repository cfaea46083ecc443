import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.DataTypes;

/** Runs a query once, with a `RowTester` in the place of all its expressions that can fail. */
public class RowSearch extends OperatorChecks {
  static final String TOO_MANY_ROWS = errorText("SCALAR_SUBQUERY_TOO_MANY_ROWS", "More than one row returned by a subquery used as an expression.");
  static final String OVERFLOW = errorText("ARITHMETIC_OVERFLOW", "The total is too large for its type.");
  /** A total that cannot overflow takes twice the work. */
  private static final int MOST_TOTALS = 20;

  private final List suspects = new ArrayList(), queries = new ArrayList(), totals = new ArrayList(), correlated = new ArrayList();
  /** For each operator that holds a tester, a query that runs it and computes nothing more. */
  private final Map testers = new IdentityHashMap();
  /** The ids of the columns of `WideFiles`, if it has read only some of them. */
  private final Set partlyRead = new HashSet();
  /** Null, unless it is to bring the whole rows of an earlier search. */
  private Map wantedRows;
  private FailureMarks marks;
  private FailureTallies tallies;
  private FailureReport report;
  private int probes, keptRows;
  private boolean isCareful, expectsOverflow, skipsMalformed, repeats, isInLoop;

  private abstract static class Work extends scala.runtime.AbstractFunction0 {
    abstract Object run() throws Exception;

    public Object apply() {
      try {
        return run();
      } catch (RuntimeException error) {
        throw error;
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    }
  }

  /**
   * Gives the number of queries to run. `settings` is null, or JSON if they have changed since the query failed.
   * A careful search reads no column that the query does not, and tries aggregate functions on each row.
   */
  public Object plan(final Object dataset, String settings, int keptRows, boolean expectsOverflow, boolean isCareful) throws Exception {
    this.keptRows = keptRows;
    this.expectsOverflow = expectsOverflow;
    this.isCareful = isCareful;
    session = Reflect.call(dataset, "sparkSession");
    if (settings != null) {
      session = Reflect.call(session, "cloneSession");
      Map own = (Map) Reflect.call(conf(), "settings");
      own.clear();
      own.putAll((Map) Reflect.fromJson(settings, Map.class));
    }
    tallies = new FailureTallies(keptRows);
    Reflect.call(Reflect.call(session, "sparkContext"), "register", tallies);
    final RowSearch search = this;
    return Reflect.call(session, "withActive", new Work() {
      Object run() throws Exception {
        return search.build(Graph.planOf(dataset));
      }
    });
  }

  /** Before `plan`. FAILFAST readers then leave out the records that they would refuse. */
  public void skipMalformed() {
    skipsMalformed = true;
  }

  public boolean lacksColumns() {
    return !partlyRead.isEmpty() && !tallies.tallies.isEmpty();
  }

  /** Before `plan`. Gives whether it will read only rows with the values that the other search found. */
  public boolean readWholeRowsOf(RowSearch other, boolean mayFilter) throws Exception {
    wantedRows = mayFilter ? WideFiles.conditions(other.tallies.tallies.values(), other.suspects, other.partlyRead) : new HashMap();
    return !wantedRows.isEmpty();
  }

  /** False unless the other search found as many failures of each kind. */
  public boolean takeRowsOf(RowSearch other) {
    boolean hasAll = true;
    for (Object key : tallies.tallies.keySet()) {
      FailureTallies.Tally own = (FailureTallies.Tally) tallies.tallies.get(key), whole = (FailureTallies.Tally) other.tallies.tallies.get(key);
      if (whole != null && whole.count == own.count) own.rows = whole.rows;
      else hasAll = false;
    }
    return hasAll;
  }

  private Object conf() throws Exception {
    return Reflect.call(Reflect.call(session, "sessionState"), "conf");
  }

  Object build(Object analyzed) throws Exception {
    marks = new FailureMarks(new Signatures(analyzed));
    Object plan = Reflect.call(Reflect.call(datasetFor(session, analyzed), "queryExecution"), "withCachedData");
    Object whole = query(plan, null, null).plan;
    List pairs = new ArrayList(queries);
    queries.clear();
    addQueries(whole);
    for (Object each : pairs) addQueries(each);
    return Integer.valueOf(queries.size());
  }

  /** What lies above the last tester need not run. */
  private void addQueries(Object plan) throws Exception {
    if (testers.containsKey(plan)) {
      queries.add(testers.get(plan));
    } else if (holdsTester(list(plan, kind(plan).matches("WithCTE|UnionLoop") ? "children" : "subqueries"))) {
      // A filter that needs every column, or Spark would prune the subquery with the column that it makes.
      List reads = new ArrayList();
      for (Object each : list(plan, "output")) reads.add(typeOf(each) == DataTypes.BooleanType ? each : expression("IsNull", each));
      Object never = expression("GreaterThan", number(0), expression("SparkPartitionID"));
      reads.add(never);
      queries.add(plan("Filter", expression("ArrayContains", expression("CreateArray", seq(reads), Boolean.FALSE), never), plan));
    } else {
      for (Object child : list(plan, "children")) addQueries(child);
    }
  }

  private boolean holdsTester(List plans) throws Exception {
    for (Object each : plans) {
      if (testers.containsKey(each) || holdsTester(list(each, "children")) || holdsTester(list(each, "subqueries"))) return true;
    }
    return false;
  }

  public void run(int number) throws Exception {
    Object plan = queries.get(number);
    Reflect.call(plan, "setAnalyzed"); // it is made of resolved parts, and on a wide plan the analyzer takes longer than the job
    Reflect.call(datasetFor(session, plan), "count");
  }

  /** A pickle, which `search.py` reads. */
  public Object report(final int mostValues) throws Exception {
    final FailureReport own = report = new FailureReport(suspects, marks, tallies);
    return Reflect.call(session, "withActive", new Work() {
      Object run() throws Exception {
        return own.pickled(mostValues);
      }
    });
  }

  /** The operators and expressions that the report knows by number. */
  public List places() {
    return report.places;
  }

  void evaluate(StepRows rows, List due) throws Exception {
    int probe = probes++;
    if (repeats) tallies.looping.add(Integer.valueOf(probe));
    ColumnTests tests = new ColumnTests(rows, due, marks, suspects, probe);
    TestProgram program = tests.program;
    List columns = new ArrayList(), values = new ArrayList();
    for (Object each : due) if (!((StepColumn) each).isCondition) columns.add(each);
    Object before = rows.plan;
    Object call = program.call(marksOf(rows), program.tests, program.shownColumns, attributesOf(columns), tallies, probe, keptRows);
    List shown = new ArrayList(tests.unusedColumns);
    shown.addAll(program.shownColumns);
    Object alone = program.call(marksOf(rows), tests.usedTests, shown, new ArrayList(), tallies, probe, keptRows);

    Alias result = (Alias) alias(call, "_spa_result", null);
    List items = list(before, "output");
    items.add(result);
    rows.plan = plan("Filter", expression("IsNotNull", result.toAttribute()), plan("Project", seq(items), before));
    if (tests.canBlame) testers.put(rows.plan, plan("Filter", expression("IsNotNull", alone), before));
    for (int i = 0; i < columns.size(); i++) values.add(TestProgram.field(result.toAttribute(), i + 1));
    extend(rows, columns, values);
    mark(rows, TestProgram.field(result.toAttribute(), 0));
  }

  StepColumn column(StepRows rows, Object named, Expression value) throws Exception {
    marks.signatures.define(idOf(named), value);
    return super.column(rows, named, value);
  }

  StepRows visit(Object node, Map uses, String doubt) throws Exception {
    if (kind(node).equals("UnionLoop")) return loop(node, doubt);
    // The user's observation must not take the search's figures for the query's.
    return kind(node).equals("CollectMetrics") ? visit(Reflect.call(node, "child"), uses, doubt) : super.visit(node, uses, doubt);
  }

  /** A row that fails goes no further round. */
  private StepRows loop(Object node, String doubt) throws Exception {
    List parts = list(node, "children");
    boolean repeated = repeats, wasInLoop = isInLoop;
    isInLoop = true;
    for (int i = 0; i < parts.size(); i++) {
      repeats |= i > 0;
      Map uses = allOf(parts.get(i));
      StepRows rows = visit(parts.get(i), uses, doubt != null || i == 0 ? doubt : "IN_LOOP");
      finish(rows, uses.keySet(), null);
      parts.set(i, withoutMarks(rows));
    }
    repeats = repeated;
    isInLoop = wasInLoop;
    Object rebuilt = withChildren(node, parts);
    return rowsOf(rebuilt, list(rebuilt, "output"), new ArrayList(), null);
  }

  Object overColumns(StepRows rows, Object expression) throws Exception {
    if (!CorrelatedPairs.areNeededFor(expression) || expression instanceof Alias) return super.overColumns(rows, expression);
    for (Object each : attributesIn(expression, new ArrayList())) require(rows, rows.column(each));
    flush(rows);
    correlated.add(new CorrelatedPairs(rows, expression, step));
    return expression("TryEval", plain(expression));
  }

  /** The pairs are tested by a query of their own. */
  void afterSubquery(StepRows rows) throws Exception {
    Object ownStep = step;
    String ownDoubt = doubt;
    for (Object each : new ArrayList(correlated)) {
      CorrelatedPairs part = (CorrelatedPairs) each;
      flush(rows);
      StepRows pairs = part.with(rows);
      if (!pairs.columns.keySet().containsAll(ids(list(part.value(), "references")))) continue; // of a query further out
      correlated.remove(part);
      step = part.step;
      doubt = "SPARED";
      require(pairs, unnamed(pairs, part.value(), part.value()));
      flush(pairs);
      queries.add(pairs.plan);
    }
    step = ownStep;
    doubt = ownDoubt;
  }

  StepRows source(Object leaf, Set used) throws Exception {
    Object plan = leaf;
    // Which lines are malformed depends on the columns that are read.
    boolean skips = skipsMalformed && FileReaders.isStrict(leaf);
    boolean isPartlyRead = !isCareful && wantedRows == null && WideFiles.isWide(leaf, used);
    if (isPartlyRead) partlyRead.addAll(ids(list(leaf, "output")));
    if (kind(leaf).matches("LocalRelation|CommandResult|UnionLoopRef") || (kind(leaf).equals("OneRowRelation") && isInLoop)) {
      plan = plan("Repartition", Integer.valueOf(1), Boolean.FALSE, leaf); // or the optimizer would run the tester, outside any task
    } else if (isCareful || skips || isPartlyRead) {
      List items = list(leaf, "output"), read = new ArrayList();
      for (int i = 0; i < items.size(); i++) {
        if (used.contains(idOf(items.get(i)))) read.add(items.get(i));
        else items.set(i, named(nullLike(items.get(i)), (Attribute) items.get(i)));
      }
      // In two steps, as Spark removes a projection that gives the very ids that it is given.
      plan = plan("Project", seq(items), plan("Project", seq(read), skips ? FileReaders.droppingMalformed(leaf) : leaf));
    } else if (wantedRows != null) {
      plan = WideFiles.filtered(leaf, wantedRows);
    }
    return rowsOf(plan, list(leaf, "output"), new ArrayList(), null);
  }

  /** The pairs are tested by a query of their own. */
  Object outerCondition(Object join, List sides, List keys, List rest) throws Exception {
    Object condition = conjunction(rest);
    if (holds(condition, "OuterReference")) return condition;
    List both = new ArrayList();
    for (Object side : sides) both.addAll(attributesOf(((StepRows) side).visible));
    Object inner = withArgument(withCondition(join, keys), 2, Reflect.module("org.apache.spark.sql.catalyst.plans.Inner"));
    StepRows pairs = joined(inner, both, sides);
    for (Object each : rest) filter(pairs, (Expression) each);
    flush(pairs);
    queries.add(pairs.plan);
    return holdsApart(condition) ? condition : expression("TryEval", plain(condition));
  }

  /** Counts the subquery's rows where Spark would fail on the second. */
  Expression scalar(StepRows rows, Expression written, Expression rebuilt, List sources) throws Exception {
    if (givesOneRow(Reflect.call(written, "plan"))) return super.scalar(rows, written, rebuilt, sources);
    Object plan = Reflect.call(rebuilt, "plan"), value = list(plan, "output").get(0);
    Object both = expression("CreateNamedStruct", seqOf(text("rows"), call("Count", seqOf(number(1))), text("value"), call("First", value, Boolean.FALSE)));
    Object counting = Reflect.call(rebuilt, "withNewPlan", plan("Aggregate", seqOf(), seqOf(alias(both, "counted", null)), plan));
    StepColumn counted = computedApart(rows, (Expression) counting, written, sources);
    Object isMany = expression("GreaterThan", TestProgram.field(counted.attribute, 0), new Literal(Long.valueOf(1), DataTypes.LongType));
    StepColumn check = unnamed(rows, (Expression) isMany, written);
    check.error = TOO_MANY_ROWS;
    check.inputs = new ArrayList();
    for (Object each : attributesIn(written, new ArrayList())) if (!check.inputs.contains(rows.column(each))) check.inputs.add(rows.column(each));
    check.sources.addAll(check.inputs);
    require(rows, check);
    Expression first = TestProgram.field(counted.attribute, 1);
    return unnamed(rows, (Expression) expression("If", check.attribute, nullLike(first), first), written).attribute;
  }

  private static boolean givesOneRow(Object plan) throws Exception {
    scala.Option most = (scala.Option) Reflect.call(plan, "maxRows");
    return most.isDefined() && ((Long) most.get()).longValue() <= 1;
  }

  /** A total that can overflow becomes null instead, and a count tells that from having no values. */
  List calls(StepRows input, List calls) throws Exception {
    List found = super.calls(input, calls), overflowing = new ArrayList();
    boolean triesFunctions = false;
    for (Object each : calls) {
      Object call = aggregateIn(each);
      if (call == null) continue;
      Expression function = (Expression) children(call).get(0);
      if (canOverflow(function)) overflowing.add(each);
      if (!isCareful || children(call).size() > 1 || !is(function, "aggregate.ImperativeAggregate")) continue;
      require(input, unnamed(input, function, written(input, function)));
      triesFunctions = true;
    }
    if (triesFunctions) {
      flush(input);
      input.plan = unmarked(input);
      input.conditions.add(mixture(new ArrayList(input.columns.values())));
    }
    if (overflowing.size() > MOST_TOTALS && !expectsOverflow && !isCareful) return found;
    for (Object each : overflowing) {
      Alias total = (Alias) each;
      Expression function = (Expression) children(aggregateIn(total)).get(0);
      Object value = seq(children(function));
      String builder = kind(function).equals("Sum") ? "TrySumExpressionBuilder" : "TryAverageExpressionBuilder";
      Object lenient = Reflect.call(Reflect.module(EXPRESSIONS + "aggregate." + builder), "build", "try_" + function.prettyName(), value);
      Alias count = (Alias) alias(withFunction(total.child(), expression("aggregate.Count", value)), "rows", null);
      found.set(calls.indexOf(total), named(withFunction(total.child(), lenient), total.toAttribute()));
      found.add(count);
      totals.add(new Object[] {total, count, written(input, aggregateIn(total))});
    }
    return found;
  }

  void called(StepRows rows, List keys) throws Exception {
    super.called(rows, keys);
    for (Object each : totals) {
      Object[] parts = (Object[]) each;
      StepColumn total = rows.column(parts[0]), count = rows.column(parts[1]);
      Object hasValues = expression("GreaterThan", count.attribute, new Literal(Long.valueOf(0), DataTypes.LongType));
      StepColumn check = unnamed(rows, (Expression) expression("And", expression("IsNull", total.attribute), hasValues), (Expression) parts[2]);
      check.error = OVERFLOW;
      check.inputs = new ArrayList();
      if (keys != null) {
        check.row = new ArrayList(keys);
        check.row.add(count);
      }
      require(rows, check);
    }
    totals.clear();
  }

  private boolean canOverflow(Expression function) throws Exception {
    if (!kind(function).matches("Sum|Average") || function.prettyName().startsWith("try_")) return false;
    String type = kind(typeOf(children(function).get(0)));
    boolean isExact = type.equals("DecimalType") || (type.equals("LongType") && kind(function).equals("Sum"));
    return type.endsWith("IntervalType") || (isExact && Reflect.test(conf(), "ansiEnabled"));
  }

  private static Object aggregateIn(Object call) throws Exception {
    if (kind(call).equals("AggregateExpression")) return call;
    return kind(call).matches("Alias|WindowExpression") ? aggregateIn(children(call).get(0)) : null;
  }

  private static Object withFunction(Object call, Object function) throws Exception {
    List parts = children(call);
    boolean isWindow = kind(call).equals("WindowExpression");
    parts.set(0, isWindow ? withFunction(parts.get(0), function) : function);
    if (isWindow) return withParts(call, parts);
    return withArgument(withParts(call, parts), 4, Reflect.call(Reflect.module(EXPRESSIONS + "NamedExpression"), "newExprId"));
  }
}
