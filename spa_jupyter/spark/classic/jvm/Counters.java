import java.util.*;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.types.*;
import org.roaringbitmap.longlong.Roaring64NavigableMap;

/**
 * The other end of `counters.py`: runs a plan once, with accumulators between its steps.
 *
 * Generated code adds to them directly, which costs a fraction of what `observe` does. Each
 * "effect" below is an expression that is always false, and is there for what it does.
 */
public class Counters extends Catalyst {
  private static final int SAMPLED_PARTITIONS = 32;
  /** Of each partition of a broadcast side: the rows among which those with no partner are sought. */
  private static final long CANDIDATES = 200L;
  private static final int LONGEST_ROW = 20000;
  private static final Object TRUE = literal(Boolean.TRUE, DataTypes.BooleanType);
  private static final Object FALSE = literal(Boolean.FALSE, DataTypes.BooleanType);

  private final Steps steps;
  private final Map accumulators = new HashMap();
  private final Map templates = new HashMap();
  private SparkContext context;
  private long sampled, mostPairs;

  Counters(Steps steps) {
    this.steps = steps;
  }

  /** JSON: each counter's value, by its step's number and its name. */
  public String run(String roots, long sampled, long mostPairs) throws Exception {
    this.sampled = sampled;
    this.mostPairs = mostPairs;
    context = (SparkContext) Reflect.call(steps.session, "sparkContext");
    List plans = new ArrayList();
    for (Object root : (List) Reflect.fromJson(roots, List.class)) {
      plans.add(plan("Project", seqOf(alias(TRUE, "none", null)), counted((Map) root, FALSE)));
    }
    RepeatedTasks repeated = new RepeatedTasks();
    Events events = Events.of(context);
    events.subscribe(repeated);
    try {
      Reflect.call(datasetFor(steps.session, plans.size() == 1 ? plans.get(0) : plan("Union", seq(plans))), "collectAsList");
    } finally {
      events.unsubscribe(repeated);
    }
    Map values = new HashMap();
    for (Object name : accumulators.keySet()) values.put(name, repeated.valueOf((org.apache.spark.util.AccumulatorV2) accumulators.get(name)));
    for (Object name : accumulators.keySet()) {
      if (!((String) name).endsWith("partnered")) continue;
      Roaring64NavigableMap all = new Roaring64NavigableMap();
      for (Object each : (List) values.get(name)) all.or((Roaring64NavigableMap) each);
      values.put(name, Long.valueOf(all.getLongCardinality()));
      String candidates = ((String) name).replace("partnered", "candidates");
      if (values.containsKey(candidates)) values.put(candidates, unmatched((List) values.get(candidates), all));
    }
    return Reflect.json(values);
  }

  /** Each candidate is its mark, a space and its row. */
  private List unmatched(List candidates, Roaring64NavigableMap partnered) {
    List rows = new ArrayList();
    for (Object each : candidates) {
      String[] parts = ((String) each).split(" ", 2);
      if (rows.size() < sampled && !partnered.contains(Long.parseLong(parts[0]))) rows.add(parts[1]);
    }
    return rows;
  }

  /** A step's plan and its counters. Of its rows, those for which `kept` holds go on. */
  private Object counted(Map step, Object kept) throws Exception {
    int number = ((Integer) step.get("number")).intValue();
    String mode = (String) step.get("mode"), name = number + " ";
    List inputs = new ArrayList();
    for (Object each : (List) step.get("inputs")) inputs.add(counted((Map) each, TRUE));
    Object core = steps.core(number), plan;
    if (mode.equals("whole")) plan = steps.held.get(number);
    else if (mode.equals("skip")) plan = inputs.get(0);
    else if (mode.equals("filter")) plan = filtered(name, step, inputs.get(0));
    else if (mode.equals("join")) plan = joined(name, step, core, inputs);
    else if (mode.equals("top")) plan = top(core, inputs.get(0), step.get("limit"));
    else plan = Steps.withInputs(core, inputs);

    Map columns = columnsOf(plan);
    List effects = new ArrayList();
    effects.add(countedAndSampled(name + "rows", columns, (List) step.get("shown")));
    for (Object id : (List) step.get("nulls")) effects.add(when(expression("IsNull", columns.get(id)), count(name + id)));
    List tests = (List) step.get("tests");
    for (int i = 0; i < tests.size(); i++) effects.add(when(test((List) tests.get(i)), count(name + "test " + i)));
    return tapped(plan, effects, kept, Steps.outputOf(plan));
  }

  /** Each stage's conditions are evaluated once, into a column. */
  private Object filtered(String name, Map step, Object input) throws Exception {
    List output = Steps.outputOf(input), stages = (List) step.get("stages");
    for (int i = 0; i < stages.size(); i++) {
      Object condition = TRUE;
      for (Object each : (List) stages.get(i)) condition = expression("And", condition, held(each));
      Object verdict = alias(opaque(condition), "verdict", null), passes = attribute(verdict);
      Object judged = extended(input, Collections.singletonList(verdict));
      Object lost = countedAndSampled(name + "lost 0", columnsOf(judged), shownOf(step, 0));
      List effects = new ArrayList();
      effects.add(when(expression("IsNull", passes), count(name + "undecided")));
      effects.add(expression("If", passes, FALSE, lost));
      input = tapped(judged, effects, passes, output);
    }
    return input;
  }

  /**
   * An outer join shows each row that has no partner. Of a side that is broadcast it cannot, so
   * each task notes in a bitmap which of those rows it has matched.
   */
  private Object joined(String name, Map step, Object join, List inputs) throws Exception {
    int small = ((Integer) step.get("small")).intValue();
    Object[] marks = new Object[2], absent = new Object[2], hints = {none(), none()};
    for (int side = 0; side < 2; side++) {
      marks[side] = alias(side == small ? expression("MonotonicallyIncreasingID") : TRUE, "mark", null);
      inputs.set(side, extended(inputs.get(side), Collections.singletonList(marks[side])));
    }
    if (small >= 0) inputs.set(small, withCandidates(name, inputs.get(small), marks[small], shownOf(step, small)));
    if (small >= 0) hints[small] = some(plan("HintInfo", some(Reflect.module(PLANS + "BROADCAST"))));
    Object type = Reflect.call(Reflect.module("org.apache.spark.sql.catalyst.plans.JoinType"), "apply", small < 0 ? "full" : small == 0 ? "right" : "left");
    Object outer = plan("Join", inputs.get(0), inputs.get(1), type, Reflect.call(join, "condition"), plan("JoinHint", hints[0], hints[1]));

    Map columns = columnsOf(outer);
    Object effect = count(name + "matched"), kept = TRUE;
    if (small >= 0) {
      Object bitmap = reference(new Roaring64NavigableMap());
      Object first = when(invoke(counter(name + "matched"), "isZero", DataTypes.BooleanType), effect(collection(name + "partnered"), "add", bitmap));
      effect = or(first, or(effect(bitmap, "addLong", columns.get(Steps.nameOf(marks[small]))), effect));
    }
    if (Boolean.TRUE.equals(step.get("guarded"))) {
      effect = or(effect, when(reached(name + "matched", mostPairs), template("raise_error('Too many pairs to count') IS NULL", null)));
    }
    for (int side = 0; side < 2; side++) absent[side] = expression("IsNull", columns.get(Steps.nameOf(marks[side])));
    for (int side = 0; side < 2; side++) {
      if (side == small) continue;
      effect = expression("If", absent[1 - side], countedAndSampled(name + "lost " + side, columns, shownOf(step, side)), effect);
      if (!Boolean.TRUE.equals(((List) step.get("keeps")).get(side))) kept = expression("And", kept, expression("Not", absent[1 - side]));
    }
    List output = new ArrayList();
    for (Object each : Steps.outputOf(join)) output.add(columns.get(Steps.nameOf(each)));
    return tapped(outer, Collections.singletonList(effect), kept, output);
  }

  private Object withCandidates(String name, Object input, Object mark, List shown) throws Exception {
    if (shown.isEmpty()) return input;
    Map columns = columnsOf(input);
    Object id = columns.get(Steps.nameOf(mark));
    // A mark has its partition's number above its lowest 33 bits.
    Object isEarly = template("shiftright(x, 33) < " + SAMPLED_PARTITIONS + " AND x % " + (1L << 33) + " < " + CANDIDATES, id);
    Object line = expression("Concat", seqOf(template("CAST(x AS STRING) || ' '", id), asJson(columns, shown)));
    return tapped(input, Collections.singletonList(when(isEarly, keeping(name + "candidates", line))), TRUE, Steps.outputOf(input));
  }

  private static List shownOf(Map step, int side) {
    return (List) ((Map) ((List) step.get("inputs")).get(side)).get("shown");
  }

  /**
   * A whole sort reads its input twice, and a sort with a limit only once. The generator hides the
   * input's size and order, by which Spark might drop the limit or stop reading.
   */
  private Object top(Object sort, Object input, Object limit) throws Exception {
    Object once = expression("Explode", expression("CreateArray", seqOf(TRUE), Boolean.FALSE));
    Object hidden = plan("Generate", once, seqOf(), Boolean.FALSE, none(), seqOf(attribute(alias(TRUE, "once", null))), input);
    Object sorted = withChildren(sort, Collections.singletonList(plan("Project", seq(Steps.outputOf(input)), hidden)));
    Object most = literal(limit, DataTypes.IntegerType);
    return plan("GlobalLimit", most, plan("LocalLimit", most, sorted));
  }

  /** The optimizer moves nothing across a nondeterministic projection, and still prunes its columns. */
  private Object tapped(Object input, List effects, Object kept, List output) throws Exception {
    // `effects OR true` would be folded to `true`.
    Object goesOn = alias(or(joined("Or", effects), opaque(kept)), "kept", null);
    return plan("Project", seq(output), plan("Filter", attribute(goesOn), extended(input, Collections.singletonList(goesOn))));
  }

  private Object countedAndSampled(String name, Map columns, List shown) throws Exception {
    if (shown.isEmpty()) return count(name);
    Object isEarly = expression("LessThan", expression("SparkPartitionID"), literal(Integer.valueOf(SAMPLED_PARTITIONS), DataTypes.IntegerType));
    Object sampling = when(isEarly, keeping(name + " sample", asJson(columns, shown)));
    return or(expression("If", reached(name, sampled), FALSE, sampling), count(name));
  }

  private Object keeping(String name, Object text) throws Exception {
    return effect(collection(name), "add", invoke(text, "toString", new ObjectType(String.class)));
  }

  private Object asJson(Map columns, List shown) throws Exception {
    List fields = new ArrayList();
    for (Object id : shown) {
      fields.add(text((String) id));
      fields.add(columns.get(id));
    }
    return template("substring(to_json(x), 1, " + LONGEST_ROW + ")", expression("CreateNamedStruct", seq(fields)));
  }

  private Object test(List alternatives) throws Exception {
    Object any = FALSE;
    for (Object alternative : alternatives) {
      List claims = (List) alternative;
      Object all = TRUE;
      for (int i = claims.size() - 1; i >= 0; i--) {
        List claim = (List) claims.get(i);
        all = when(template((String) claim.get(1), held(claim.get(0))), all);
      }
      any = or(any, all);
    }
    return any;
  }

  /** SQL text, with an expression for `x`. The analyzer finds its functions, which differ between versions. */
  private Object template(String sql, final Object x) throws Exception {
    if (!templates.containsKey(sql)) {
      templates.put(sql, Reflect.call(Reflect.call(Reflect.call(steps.session, "sessionState"), "sqlParser"), "parseExpression", sql));
    }
    return Reflect.call(templates.get(sql), "transformUp", new Catalyst.Substitution() {
      Object of(Object node) {
        return Catalyst.kind(node).equals("UnresolvedAttribute") ? x : null;
      }
    });
  }

  private Object held(Object number) {
    return steps.held.get(((Integer) number).intValue());
  }

  private Object counter(String name) throws Exception {
    if (!accumulators.containsKey(name)) accumulators.put(name, context.longAccumulator("spa"));
    return reference(accumulators.get(name));
  }

  private Object collection(String name) throws Exception {
    if (!accumulators.containsKey(name)) accumulators.put(name, context.collectionAccumulator());
    return reference(accumulators.get(name));
  }

  private Object count(String name) throws Exception {
    return effect(counter(name), "add", literal(Long.valueOf(1), DataTypes.LongType));
  }

  /** Within one task. */
  private Object reached(String name, long count) throws Exception {
    return expression("GreaterThanOrEqual", invoke(counter(name), "sum", DataTypes.LongType), literal(Long.valueOf(count), DataTypes.LongType));
  }

  /** Only a bean's setter may return nothing. */
  private static Object effect(Object target, String method, Object argument) throws Exception {
    Object setter = new scala.collection.immutable.Map.Map1(method, argument);
    Object called = expression("objects.InitializeJavaBean", target, setter);
    return invoke(invoke(called, "getClass", new ObjectType(Class.class)), "isArray", DataTypes.BooleanType);
  }

  private static Object invoke(Object target, String method, DataType type) throws Exception {
    return expression("objects.Invoke", target, method, type, seqOf(), seqOf(), Boolean.TRUE, Boolean.FALSE, Boolean.FALSE);
  }

  /** Each task gets its own copy. */
  private static Object reference(Object value) {
    return literal(value, new ObjectType(value.getClass()));
  }

  /** A value that the optimizer can neither foresee nor move. */
  private static Object opaque(Object condition) throws Exception {
    return when(expression("GreaterThanOrEqual", expression("SparkPartitionID"), literal(Integer.valueOf(0), DataTypes.IntegerType)), condition);
  }

  private static Object or(Object first, Object second) throws Exception {
    return expression("Or", first, second);
  }

  private static Object when(Object condition, Object then) throws Exception {
    return expression("If", condition, then, FALSE);
  }

  private static Map columnsOf(Object plan) throws Exception {
    Map columns = new HashMap();
    for (Object each : Steps.outputOf(plan)) columns.put(Steps.nameOf(each), each);
    return columns;
  }

  /** Of a column whose expression may not be resolved yet. */
  private static Object attribute(Object alias) throws Exception {
    Alias named = (Alias) alias;
    return new AttributeReference(named.name(), DataTypes.BooleanType, true, Metadata.empty(), named.exprId(), named.qualifier());
  }

  private static Object some(Object value) {
    return new scala.Some(value);
  }

  private static Object none() throws Exception {
    return Reflect.module("scala.None");
  }
}
