import java.util.*;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.expressions.aggregate.*;
import org.apache.spark.sql.catalyst.plans.logical.Expand;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.*;

/** The other end of `steps.py`: describes a whole plan at once, and makes Datasets and Columns of its parts. */
public class Steps extends Catalyst {
  private static final String WRAPPERS = "SubqueryAlias|View|ResolvedHint";
  private static final int LONGEST_TEXT = 2000;

  /** A step's plan, with its aliases and hints; or an expression. */
  final List held = new ArrayList();
  Object session;
  private final List steps = new ArrayList();
  private final Map fields = new HashMap();
  private final Map subqueryNumbers = new IdentityHashMap();
  private boolean hasCaches;

  /** JSON: the steps, each after its inputs; and each column's name and type. */
  public String describe(Object dataset) throws Exception {
    session = Reflect.call(dataset, "sparkSession");
    hasCaches = !Reflect.test(Reflect.call(Reflect.call(session, "sharedState"), "cacheManager"), "isEmpty");
    Object query = queryOf(Reflect.call(dataset, "queryExecution"));
    Object alone = new CommaJoins().withConditions(withCtesInlined(unobserved(query), true));
    step(alone == query ? query : analyzed(datasetFor(session, alone)));
    return Reflect.json(new Object[] {steps, fields});
  }

  /** Of a command, the query that it reads: a Dataset of its own plan would run it again. */
  private static Object queryOf(Object execution) throws Exception {
    Object plan = Reflect.call(execution, "analyzed"), done = Reflect.call(execution, "commandExecuted");
    if (!(plan instanceof org.apache.spark.sql.catalyst.plans.logical.Command)) return done;
    List parts = list(plan, "children");
    parts.addAll(list(plan, "innerChildren"));
    Object query = parts.isEmpty() ? null : parts.get(parts.size() - 1);
    boolean writes = kind(plan).matches("Insert.*|.*AsSelect.*|AppendData|Overwrite.*");
    return writes && query instanceof LogicalPlan && ((LogicalPlan) query).resolved() ? query : done;
  }

  /** An `observe` would report Spa's runs as the user's. */
  private static Object unobserved(Object plan) throws Exception {
    return Reflect.call(plan, "transformUpWithSubqueries", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        return Catalyst.kind(node).equals("CollectMetrics") ? Reflect.call(node, "child") : null;
      }
    });
  }

  static Object analyzed(Object dataset) throws Exception {
    return Reflect.call(Reflect.call(dataset, "queryExecution"), "analyzed");
  }

  private Integer hold(Object value) {
    held.add(value);
    return Integer.valueOf(held.size() - 1);
  }

  /** The operator itself, beneath its aliases and hints. */
  public Object core(int number) throws Exception {
    Object plan = held.get(number);
    while (kind(plan).matches(WRAPPERS)) plan = childrenOf(plan).get(0);
    return plan;
  }

  static List childrenOf(Object node) throws Exception {
    return Reflect.items(((org.apache.spark.sql.catalyst.trees.TreeNode) node).children());
  }

  static List outputOf(Object plan) throws Exception {
    return Reflect.items(((LogicalPlan) plan).output());
  }

  /** The two halves of a limit are one step. */
  private static Object lowerHalf(Object core) throws Exception {
    Object child = kind(core).equals("GlobalLimit") ? childrenOf(core).get(0) : core;
    return kind(child).equals("LocalLimit") ? child : core;
  }

  static Object withInputs(Object core, List inputs) throws Exception {
    Object lower = lowerHalf(core), plan = withChildren(lower, inputs);
    return lower == core ? plan : withChildren(core, Collections.singletonList(plan));
  }

  static String nameOf(Object named) {
    return "__spa_c" + ((NamedExpression) named).exprId().id();
  }

  private static List namesOf(Object attributes) throws Exception {
    List names = new ArrayList();
    for (Object each : Reflect.items(attributes)) names.add(nameOf(each));
    return names;
  }

  private Integer step(Object plan) throws Exception {
    Integer number = hold(plan);
    LogicalPlan core = (LogicalPlan) core(number.intValue());
    String kind = kind(core);
    List inputs = new ArrayList(), subqueries = new ArrayList(), conditions = new ArrayList(), keys = new ArrayList();
    if (!kind.equals("WithCTE")) for (Object child : childrenOf(lowerHalf(core))) inputs.add(step(child));
    List expressions = Reflect.items(core.expressions()), named = ColumnUse.namedExpressions(core);
    for (Object each : expressions) addSubqueries(each, subqueries);
    Map facts = new HashMap(), values = new LinkedHashMap();
    for (Object each : named == null ? new ArrayList() : named) {
      if (each instanceof Alias) values.put(nameOf(each), described(((Alias) each).child()));
    }
    if (kind.matches("Filter|Join")) for (Object each : expressions) addConjuncts(each, conditions);
    if (kind.equals("Aggregate")) for (Object each : list(core, "groupingExpressions")) keys.add(described(each));
    if (kind.equals("Deduplicate")) for (Object each : list(core, "keys")) keys.add(described(each));
    if (core instanceof Generate) addGenerator((Generate) core, facts);
    if (core instanceof Expand) addRolledUp((Expand) core, facts);
    if (kind.equals("Join")) facts.put("how", Reflect.call(Reflect.call(core, "joinType"), "sql"));
    if (kind.equals("Sort")) facts.put("global", Reflect.call(core, "global"));
    if (kind.equals("GlobalLimit")) facts.put("limit", Reflect.call(Reflect.call(core, "limitExpr"), "eval", new Object[] {null}));
    if (kind.equals("Project")) facts.put("using", Reflect.call(Reflect.call(core, "getTagValue", Reflect.call(Reflect.module(PLANS + "Project"), "hiddenOutputTag")), "isDefined"));
    if (inputs.isEmpty()) facts.put("bytes", bytesOf(core));
    if (inputs.isEmpty()) facts.put("hash", Integer.valueOf(core.semanticHash()));
    for (Object each : outputOf(core)) {
      Attribute column = (Attribute) each;
      if (!fields.containsKey(nameOf(each))) fields.put(nameOf(each), new Object[] {column.name(), column.dataType().catalogString()});
    }
    List certain = new ArrayList();
    for (Object each : outputOf(core)) if (!((Attribute) each).nullable()) certain.add(nameOf(each));
    boolean deterministic = true;
    for (Object each : expressions) deterministic &= ((Expression) each).deterministic();
    facts.put("number", number);
    facts.put("kind", kind);
    facts.put("wrapper", plan == core ? "" : kind(plan));
    facts.put("inputs", inputs);
    facts.put("subqueries", subqueries);
    facts.put("output", namesOf(core.output()));
    facts.put("never_null", certain);
    facts.put("values", values);
    facts.put("conditions", conditions);
    facts.put("keys", keys);
    facts.put("reads", named == null ? namesOf(core.references()) : new ArrayList());
    facts.put("text", inputs.isEmpty() ? clipped(core.simpleString(3)) : textOf(expressions, kind.equals("Join")));
    facts.put("deterministic", Boolean.valueOf(deterministic));
    boolean isCorrelated = ((Boolean) Reflect.call(Reflect.module(EXPRESSIONS + "SubExprUtils"), "hasOuterReferences", core)).booleanValue();
    facts.put("correlated", Boolean.valueOf(isCorrelated));
    facts.put("cached", Boolean.valueOf(hasCaches && !isCorrelated && isCached(plan)));
    steps.add(facts);
    return number;
  }

  private void addGenerator(Generate step, Map facts) throws Exception {
    Object generator = Reflect.call(step, "generator");
    facts.put("generator", described(generator));
    if (step.outer()) facts.put("outer", hold(expression("GeneratorOuter", generator)));
  }

  /** Each key of the grouping sets: its value, and the ids of the sets that leave it out. */
  private void addRolledUp(Expand step, Map facts) throws Exception {
    List output = outputOf(step), projections = list(step, "projections");
    int set = output.size() - 1;
    while (set >= 0 && !((Attribute) output.get(set)).name().equals("spark_grouping_id")) set--;
    if (set < 0) return;
    Set given = ids(outputOf(childrenOf(step).get(0)));
    Map keys = new HashMap();
    for (int place = 0; place < set; place++) {
      Object value = null;
      List without = new ArrayList();
      for (Object each : given.contains(id(output.get(place))) ? new ArrayList() : projections) {
        List row = Reflect.items(each);
        if (row.get(place) instanceof Literal) without.add(((Literal) row.get(set)).value());
        else value = row.get(place);
      }
      if (value != null) keys.put(nameOf(output.get(place)), new Object[] {described(value), without});
    }
    facts.put("rolled_up", keys);
    facts.put("grouping_id", nameOf(output.get(set)));
  }

  private boolean isCached(Object plan) throws Exception {
    return Reflect.test(Reflect.call(datasetFor(session, plan), "storageLevel"), "isValid");
  }

  private static Double bytesOf(LogicalPlan leaf) {
    try {
      return Double.valueOf(leaf.stats().sizeInBytes().doubleValue());
    } catch (Exception hasNoStatistics) {
      return Double.valueOf(Long.MAX_VALUE);
    }
  }

  private void addSubqueries(Object node, List found) throws Exception {
    if (node instanceof SubqueryExpression) {
      subqueryNumbers.put(node, step(((SubqueryExpression) node).plan()));
      found.add(new Object[] {subqueryNumbers.get(node), Boolean.valueOf(!kind(node).equals("Exists"))});
    }
    for (Object child : childrenOf(node)) addSubqueries(child, found);
  }

  private void addConjuncts(Object condition, List found) throws Exception {
    if (condition instanceof And || kind(condition).equals("AtLeastNNonNulls") && Reflect.number(condition, "n") == childrenOf(condition).size()) {
      for (Object part : childrenOf(condition)) {
        if (condition instanceof And) addConjuncts(part, found);
        else found.add(described(expression("AtLeastNNonNulls", Integer.valueOf(1), seqOf(part))));
      }
    } else {
      found.add(described(condition));
    }
  }

  /** Its number, class, function, type, whether it is deterministic, what else its class has to tell, and its parts. */
  private Object[] described(Object given) throws Exception {
    Expression node = (Expression) given;
    List parts = new ArrayList();
    for (Object child : operands(node)) {
      if (!(node instanceof In && ((Expression) child).foldable())) parts.add(described(child));
    }
    String function = node.prettyName(), extra = null;
    if (node instanceof AttributeReference) extra = nameOf(node);
    if (node instanceof Cast) extra = castMode((Cast) node);
    if (node instanceof ScalarSubquery) extra = String.valueOf(subqueryNumbers.get(node));
    if (node instanceof GetStructField) extra = ((StructType) ((Expression) childrenOf(node).get(0)).dataType()).fieldNames()[((GetStructField) node).ordinal()];
    if (node instanceof InheritAnalysisRules) {
      // Its only child is what replaces it.
      Object first = Fallible.upToDate((Expression) list(node, "parameters").get(0), node);
      if (first != null) parts.add(described(first));
      extra = "replaced";
    }
    String type = node instanceof Attribute || node instanceof Cast || parts.size() > 0 && !kind(node).matches("Window.*|Specified.*|SortOrder") ? node.dataType().typeName() : null;
    return new Object[] {hold(node), kind(node), function, type, Boolean.valueOf(node.deterministic()), extra, parts};
  }

  private static String castMode(Cast cast) throws Exception {
    boolean givesNull = !cast.evalMode().toString().equals("ANSI") && !Cast.canUpCast(cast.child().dataType(), cast.dataType());
    boolean isIdle = cast.child().dataType().equals(cast.dataType());
    return isIdle ? "idle" : (isWritten(cast) ? "written" : "implied") + (givesNull ? " lenient" : "");
  }

  static boolean isWritten(Object cast) throws Exception {
    Object tag = Reflect.call(Reflect.module(EXPRESSIONS + "Cast"), "USER_SPECIFIED_CAST");
    return Reflect.test(Reflect.call(cast, "getTagValue", tag), "isDefined");
  }

  public String text(int number) throws Exception {
    return textOf(Collections.singletonList(held.get(number)), false);
  }

  private static String textOf(List expressions, final boolean qualified) throws Exception {
    List computed = new ArrayList();
    for (Object each : expressions) if (!(each instanceof Attribute)) computed.add(each);
    StringBuilder text = new StringBuilder();
    for (Object each : computed.isEmpty() ? expressions : computed) {
      if (text.length() > LONGEST_TEXT) break;
      Object tidy = Reflect.call(each, "transformUp", new Catalyst.Substitution() {
        Object of(Object node) throws Exception {
          if (node instanceof Cast && !Steps.isWritten(node)) return ((Cast) node).child();
          if (node instanceof OuterReference) return of(((OuterReference) node).e());
          if (!(node instanceof AttributeReference)) return null;
          List qualifier = Catalyst.list(node, "qualifier");
          return Reflect.call(node, "withQualifier", Catalyst.seq(qualifier.subList(Math.max(0, qualifier.size() - (qualified ? 1 : 0)), qualifier.size())));
        }
      });
      text.append(text.length() > 0 ? ", " : "").append(((Expression) tidy).sql());
    }
    return clipped(text.toString());
  }

  private static String clipped(String text) {
    return text.length() > LONGEST_TEXT ? text.substring(0, LONGEST_TEXT) + "\u2026" : text;
  }

  /** The columns keep their expression ids, by which a subquery refers to them. */
  public Object rows(int number) throws Exception {
    Object plan = held.get(number);
    return datasetFor(session, plan("Project", seq(renamed(outputOf(plan))), plan));
  }

  private static List renamed(List attributes) throws Exception {
    Map found = new LinkedHashMap();
    for (Object each : attributes) found.put(nameOf(each), ((Attribute) each).withName(nameOf(each)));
    return new ArrayList(found.values());
  }

  public Object over(int number, Object dataset) throws Exception {
    Object core = core(number), rows = analyzed(dataset);
    Map given = new LinkedHashMap(), restored = new LinkedHashMap();
    for (Object each : outputOf(rows)) given.put(((Attribute) each).name(), each);
    for (Object each : outputOf(childrenOf(core).get(0))) {
      Object column = given.remove(nameOf(each));
      if (column != null) restored.put(nameOf(each), id(column).equals(id(each)) ? column : alias(column, nameOf(each), each));
    }
    List extra = new ArrayList(given.values()), columns = new ArrayList(restored.values());
    columns.addAll(extra);
    Object plan = withInputs(core, Collections.singletonList(plan("Project", seq(columns), rows)));
    if (kind(core).equals("Project")) {
      List items = list(core, "projectList");
      items.addAll(extra);
      plan = withArgument(plan, 0, seq(items));
    }
    if (core instanceof Expand) {
      List rowsMade = new ArrayList(), output = outputOf(core);
      for (Object each : list(core, "projections")) {
        List items = Reflect.items(each);
        items.addAll(extra);
        rowsMade.add(seq(items));
      }
      output.addAll(extra);
      plan = withArgument(withArgument(plan, 0, seq(rowsMade)), 1, seq(output));
    }
    columns = renamed(outputOf(core));
    columns.addAll(extra);
    return datasetFor(session, plan("Project", seq(columns), plan));
  }

  public Object column(int number) throws Exception {
    return columnOf(held.get(number));
  }

  /** Over the same window: a column of longs in the row that the function picks, or else its least. */
  public Object reapplied(int number, String name) throws Exception {
    List parts = childrenOf(held.get(number));
    Object function = parts.get(0), column = UnresolvedAttribute.quoted(name);
    if (function instanceof AggregateExpression) {
      Object own = childrenOf(function).get(0);
      own = kind(own).matches("First|Last") ? withChildren(own, Collections.singletonList(column)) : new Min((Expression) column);
      function = ((AggregateFunction) own).toAggregateExpression();
    } else if (kind(function).matches("Lag|Lead|NthValue")) {
      List arguments = childrenOf(function);
      arguments.set(0, column);
      if (arguments.size() > 2) arguments.set(2, new Literal(null, DataTypes.LongType));
      function = withChildren(function, arguments);
    } else {
      function = new Min((Expression) column).toAggregateExpression();
    }
    parts.set(0, function);
    return columnOf(withChildren(held.get(number), parts));
  }

  private static Object columnOf(Object named) throws Exception {
    if (!SubqueryExpression.hasSubquery((Expression) named)) {
      // As in `between` and `nullif`. It cannot hold a column that is not yet resolved.
      if (kinds(named).contains("CommonExpressionRef")) named = Fallible.plain(named);
      named = Reflect.call(named, "transformUp", new Catalyst.Substitution() {
        Object of(Object node) throws Exception {
          if (node instanceof OuterReference) node = ((OuterReference) node).e();
          return node instanceof AttributeReference ? UnresolvedAttribute.quoted(Steps.nameOf(node)) : null;
        }
      });
    }
    try {
      return Reflect.call(Reflect.module("org.apache.spark.sql.classic.ExpressionUtils"), "column", named);
    } catch (ClassNotFoundException beforeSpark4) {
      return org.apache.spark.sql.Column.class.getConstructor(new Class[] {Expression.class}).newInstance(new Object[] {named});
    }
  }

  public Object counters() {
    return new Counters(this);
  }
}
