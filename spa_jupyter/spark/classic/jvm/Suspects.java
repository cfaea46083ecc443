import java.util.*;

/** Finds the parts of a plan that may give another result, and runs each on chosen rows. */
public class Suspects extends Catalyst {
  private static final String VOLATILE = "Current(Timestamp|Date|Time)|Now|LocalTimestamp|Uniform|RandStr";
  private static final String STEADY = "InputFile.*|RaiseError|Python.*|.*(Subquery|ListQuery|Exists)";
  private static final String ORDERED = "First|Last|AnyValue|Collect(List|Set)|M(ax|in)By|Mode|ListAgg"
      + "|PythonUDAF|ScalaUDAF|ScalaAggregator|WindowExpression";
  private static final String SHUFFLES = "Aggregate|Join|Repartition.*|Rebalance.*|Deduplicate|Distinct"
      + "|Window|Intersect|Except|FlatMap(Co)?Groups.*";
  private static final String PASSES_ON = "Project|Filter|Generate|SubqueryAlias|Sort|Aggregate";

  static class Suspect {
    Map entry = new HashMap();
    Object node;
    Object expression;
    Object input;
    /** Where its trial rows are read: the input, or the sort that picks a limit's rows from it. */
    Object source;
    /** The last of the nodes above that are tried with it, as they may smooth a difference out. */
    Object top;
    List columns;
  }

  private final Map origins = new IdentityHashMap();
  private final Map seen = new IdentityHashMap();
  private final List suspects = new ArrayList();
  private final List definitions = new ArrayList();
  private int claims = 0;
  private Object dataset;

  /** The nodes that no earlier Dataset had are this one's. */
  public void claim(Object dataset) throws Exception {
    claimNode(Graph.planOf(dataset), Integer.valueOf(claims++));
  }

  private void claimNode(Object node, Integer number) throws Exception {
    if (origins.containsKey(node)) return;
    origins.put(node, number);
    for (Object child : list(node, "children")) claimNode(child, number);
    for (Object subquery : list(node, "subqueries")) claimNode(subquery, number);
  }

  /** As JSON; `plan.py` reads it. */
  public String find(Object dataset) throws Exception {
    this.dataset = dataset;
    visit(Graph.planOf(dataset), null);
    List entries = new ArrayList();
    for (Object suspect : suspects) entries.add(((Suspect) suspect).entry);
    return Reflect.json(entries);
  }

  private void visit(Object node, Object top) throws Exception {
    if (seen.put(node, node) != null) return;
    String name = kind(node);
    if (name.equals("WithCTE")) definitions.addAll(list(node, "cteDefs"));
    List children = list(node, "children");
    Object input = children.size() == 1 ? children.get(0) : null;
    List ordered = new ArrayList();
    boolean steady = true;
    for (Object expression : list(node, "expressions")) steady &= inspect(expression, node, input, ordered);
    if (top == null) top = node;
    if (name.equals("Sample")) {
      add("expression", node, null, input, "sample()", new ArrayList()).entry.put("seed", seedOf(node));
    } else if (name.equals("GlobalLimit") && kind(input).equals("LocalLimit") && isShuffled(input)) {
      addNode(node, Reflect.call(input, "child"), top, "limit()", new ArrayList());
    } else if (name.equals("GlobalLimit") && kind(input).equals("LocalLimit") && isSortedShuffle(Reflect.call(input, "child"))) {
      Object sort = Reflect.call(input, "child");
      Suspect ties = addNode(node, Reflect.call(sort, "child"), top, "limit() after orderBy()", new ArrayList());
      if (ties != null) ties.source = sort;
    } else if (name.equals("Deduplicate") && list(node, "keys").size() < list(input, "output").size()) {
      addNode(node, input, top, "dropDuplicates()", list(node, "keys"));
    } else if (name.matches("FlatMapGroupsIn(Pandas|Arrow)")) {
      String function = (String) Reflect.call(Reflect.call(node, "functionExpr"), "name");
      addNode(node, input, top, function + "()", list(node, "groupingAttributes"));
    } else if (name.matches("Aggregate|Window") && !ordered.isEmpty()) {
      List keys = list(node, name.equals("Window") ? "partitionSpec" : "groupingExpressions");
      addNode(node, input, top, String.join(" or ", (Iterable) ordered), keys);
    }
    boolean passesOn = name.matches(PASSES_ON) && steady && ordered.isEmpty();
    for (Object child : children) visit(child, passesOn ? top : null);
    for (Object subquery : list(node, "subqueries")) visit(subquery, null);
  }

  /** Says whether Spark's own functions in the expression are all steady. */
  private boolean inspect(Object expression, Object node, Object input, List ordered) throws Exception {
    String name = kind(expression);
    List children = list(expression, "children");
    boolean steady = true;
    boolean inherited = false;
    for (Object child : children) {
      steady &= inspect(child, node, input, name.equals("WindowExpression") ? new ArrayList() : ordered);
      inherited |= !Reflect.test(child, "deterministic");
    }
    if (name.matches(ORDERED)) ordered.add(textOf(name.equals("WindowExpression") ? children.get(0) : expression));
    if (name.matches("PythonUD[AT]?F")) {
      List arguments = new ArrayList();
      List keywords = new ArrayList();
      for (Object child : children) {
        boolean isNamed = kind(child).equals("NamedArgumentExpression");
        arguments.add(isNamed ? Reflect.call(child, "value") : child);
        if (isNamed) keywords.add(Reflect.call(child, "key"));
      }
      Suspect udf = add("udf", node, expression, input, Reflect.call(expression, "name") + "()", arguments);
      udf.entry.put("keywords", keywords);
      udf.entry.put("eval_type", Reflect.call(expression, "evalType"));
    } else if (name.matches(VOLATILE) || !(inherited || name.matches(STEADY) || Reflect.test(expression, "deterministic"))) {
      List columns = input == null ? new ArrayList() : list(input, "output");
      String text = Reflect.call(expression, "prettyName") + "()";
      add("expression", node, expression, input, text, columns).entry.put("seed", seedOf(expression));
      return false;
    }
    return steady;
  }

  private Suspect addNode(Object node, Object input, Object top, String text, List keys) throws Exception {
    Object below = input;
    while (kind(below).matches("Project|Filter|SubqueryAlias")) below = Reflect.call(below, "child");
    // Rows that were sorted where they are stay so. A sort of the whole lasts until the next shuffle.
    if (kind(below).equals("Sort") && (keys.isEmpty() || !Reflect.test(below, "global"))) return null;
    Suspect suspect = add("node", node, null, input, text, list(input, "output"));
    suspect.top = top;
    suspect.columns.addAll(keys);
    suspect.entry.put("keys", Integer.valueOf(keys.size()));
    return suspect;
  }

  private Suspect add(String kind, Object node, Object expression, Object input, String text, List columns) throws Exception {
    Suspect suspect = new Suspect();
    suspect.node = node;
    suspect.expression = expression;
    suspect.input = input;
    suspect.source = input;
    suspect.columns = columns;
    List names = new ArrayList();
    for (Object column : columns) names.add(kind(column).equals("AttributeReference") ? Reflect.call(column, "name") : textOf(column));
    suspect.entry.put("kind", kind);
    suspect.entry.put("name", kind(expression == null ? node : expression));
    suspect.entry.put("text", text);
    suspect.entry.put("code", kind.equals("udf") ? codeOf(expression) : expressionsOf(node));
    suspect.entry.put("origin", origins.get(node));
    suspect.entry.put("columns", names);
    suspect.entry.put("keys", Integer.valueOf(0));
    suspect.entry.put("after_shuffle", Boolean.valueOf(isShuffled(node)));
    suspects.add(suspect);
    return suspect;
  }

  private static String codeOf(Object udf) throws Exception {
    return String.valueOf(Arrays.hashCode(Shell.originalBytes(Reflect.call(udf, "func"))));
  }

  private static String expressionsOf(Object node) throws Exception {
    StringBuilder code = new StringBuilder();
    for (Object each : list(node, "expressions")) code.append(textOf(each));
    return code.toString();
  }

  private static boolean isSortedShuffle(Object node) throws Exception {
    return kind(node).equals("Sort") && isShuffled(node);
  }

  /** Whether the rows that reach a node come in the order of a shuffle. */
  private static boolean isShuffled(Object node) throws Exception {
    for (Object child : list(node, "children")) {
      if (kind(child).matches(SHUFFLES) || (!kind(child).equals("Sort") && isShuffled(child))) return true;
    }
    return false;
  }

  private static Object seedOf(Object holder) {
    try {
      if (!kind(holder).equals("Sample")) return Reflect.call(Reflect.call(holder, "seedExpression"), "value");
      Object seed = Reflect.call(holder, "seed");
      return seed instanceof Number ? seed : Reflect.call(seed, "get");
    } catch (Exception takesNone) {
      return null;
    }
  }

  public Object inputs(int number) throws Exception {
    Suspect suspect = (Suspect) suspects.get(number);
    if (isCorrelated(suspect.top == null ? suspect.node : suspect.top)) throw new IllegalStateException("correlated");
    Object columns = named(suspect.columns);
    if (!kind(suspect.node).equals("Aggregate") || suspect.expression == null || !holds(suspect.columns, "AggregateExpression")) {
      return datasetOf(plan("Project", columns, suspect.source));
    }
    return datasetOf(withArgument(suspect.node, 1, columns));
  }

  private static boolean isCorrelated(Object node) throws Exception {
    for (Object child : list(node, "children")) if (isCorrelated(child)) return true;
    return holds(list(node, "expressions"), "OuterReference");
  }

  private static boolean holds(List expressions, String name) throws Exception {
    for (Object each : expressions) {
      if (kind(each).equals(name) || holds(list(each, "children"), name)) return true;
    }
    return false;
  }

  public List trials(int number, Object sample) throws Exception {
    Suspect suspect = (Suspect) suspects.get(number);
    List rows = new ArrayList((List) Reflect.call(sample, "collectAsList"));
    List trials = new ArrayList();
    for (int i = 0; i < 2; i++) {
      Object output = Reflect.call(suspect.input, "output");
      Object local = Reflect.call(Reflect.module(PLANS + "LocalRelation"), "fromExternalRows", output, seq(rows));
      if (suspect.expression == null) {
        Object inOrder = plan("Repartition", Integer.valueOf(1), Boolean.FALSE, local);
        trials.add(datasetOf(replaced(suspect.top, suspect.input, inOrder)));
      } else {
        trials.add(datasetOf(plan("Project", named(Collections.singletonList(suspect.expression)), local)));
      }
      Collections.reverse(rows);
    }
    return trials;
  }

  public List function(int number) throws Exception {
    Object function = Reflect.call(((Suspect) suspects.get(number)).expression, "func");
    return Arrays.asList(new Object[] {Shell.originalBytes(function), Reflect.call(function, "broadcastVars")});
  }

  private static Object replaced(Object node, Object old, Object fresh) throws Exception {
    if (node == old) return fresh;
    Object child = replaced(Reflect.call(node, "child"), old, fresh);
    return withChildren(node, Collections.singletonList(child));
  }

  private Object datasetOf(Object plan) throws Exception {
    return withPlan(dataset, definitions.isEmpty() ? plan : plan("WithCTE", plan, seq(definitions)));
  }

  private static Object named(List expressions) throws Exception {
    Object alias = Reflect.module("org.apache.spark.sql.catalyst.analysis.UnresolvedAlias");
    List named = new ArrayList();
    for (Object each : expressions) named.add(Reflect.call(alias, "apply", each, Reflect.module("scala.None")));
    return seq(named);
  }

  private static String textOf(Object expression) throws Exception {
    return ((String) Reflect.call(expression, "toString")).replaceAll("#\\d+L?|, (0, 0|false|true)(?=[,)])|(?<=\\))\\(\\)", "");
  }
}
