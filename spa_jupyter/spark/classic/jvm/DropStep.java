import java.util.*;
import java.util.concurrent.atomic.*;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.types.*;

/**
 * One step of a plan that computes some expressions, and drops and counts the rows on which any fails.
 *
 * A projection tries each expression once, and a second says why a row failed. A generator above them
 * counts, and hands out the values or no row. Spark evaluates a generator once for each row, and only in tasks.
 */
public class DropStep extends Fallible {
  static final String LINE = "_corrupt_record";
  private static final String COUNTED = RowFilter.PREFIX + "counted";
  private static final AtomicLong STEPS = new AtomicLong();
  private static final int MOST_PROJECTED = 200, EARLY_PARTITIONS = 16, BYTES_PER_COLUMN = 16, BYTES_PER_ROW = 100;

  /** What the action asks of its steps. */
  static class Rules implements Cloneable {
    Object session;
    /** Empty, or "@" and the scope of `ignore_exceptions`. */
    String scope;
    boolean ignores, keepsRows, readsUnused, bypassesCaches, holdsCaches;
    /** Each maps a column's name to the values that it may have. */
    List skipped;
    /** The action's plan, before and after it got its steps. */
    Object written, rewritten;
    /** If not, the steps are plain filters that tell nobody of a row. */
    boolean counts = true;

    Rules withoutCounting() throws Exception {
      Rules copy = (Rules) clone();
      copy.counts = copy.holdsCaches = false;
      return copy;
    }
  }

  /** A part of an expression that can fail. Its rejects are a group. */
  static class Part {
    /** The number of the step's expression that holds it. */
    int site;
    Object expression;
    /** It fails if the expression is evaluated for the row, and fails. */
    Object test;
    String text, identity;
    /** Named expressions over the step's input: the row as the user had it there. */
    List row;
    /** Where those are among the columns that are kept. */
    List places;
    boolean isLine;
    /** Other steps have seen its rows, so one that fails in it fails the query. */
    boolean isRefused;

    /** With no expressions yet. */
    Part copy() {
      Part copy = new Part();
      copy.text = text;
      copy.identity = identity;
      copy.row = new ArrayList();
      return copy;
    }
  }

  final Rules rules;
  final Object input;
  final List parts = new ArrayList();
  /** All that is kept of a reject, as named expressions. */
  final List columns = new ArrayList();
  String id;
  DropLog log;
  /** The leaf that it tests for each of its readers, or null. */
  Object source;
  /** Beneath a cross join, several tasks read each partition. */
  boolean mayRepeat;
  /** With `keepsRows`, the attribute that says whether the row has been counted. */
  Object counted;
  private final List sites = new ArrayList(), tries = new ArrayList(), tried = new ArrayList(), values = new ArrayList();
  /** The attribute that is null for a sound row, and else has the number of the part and the columns. */
  private Object failure;
  private Object explaining, wasCounted;

  DropStep(Rules rules, Object input) {
    this.rules = rules;
    this.input = input;
  }

  /** Gives the attribute that will hold the expression's value. */
  Object add(Object expression, List ownParts) throws Exception {
    return add(expression, Attempts.caught(struct(new Object[] {expression})), ownParts);
  }

  /** `attempt` is a struct of its value, or null where it fails. */
  Object add(Object expression, Object attempt, List ownParts) throws Exception {
    for (Object part : ownParts) ((Part) part).site = sites.size();
    parts.addAll(ownParts);
    sites.add(expression);
    tries.add(alias(attempt, RowFilter.PREFIX + "tried", null));
    tried.add(Reflect.call(tries.get(tries.size() - 1), "toAttribute"));
    return value(expression, rules.keepsRows);
  }

  /** Gives the attribute that will hold the next of the columns that `build` passes on. */
  Object value(Object like, boolean mayBeNull) throws Exception {
    Object attribute = Reflect.call(alias(like, RowFilter.PREFIX + "dropped", null), "toAttribute");
    values.add(mayBeNull ? Reflect.call(attribute, "withNullability", Boolean.TRUE) : attribute);
    return values.get(values.size() - 1);
  }

  /** The input, with the values. No filter on those of the `passed` columns can move beneath the step. */
  Object build(List passed) throws Exception {
    if (!rules.counts) return asFilter(passed);
    id = "jvm-" + STEPS.incrementAndGet() + rules.scope;
    log = new DropLog(this, parts.size());
    Reflect.call(Reflect.call(rules.session, "sparkContext"), "register", log);
    chooseColumns();
    List failures = new ArrayList();
    for (Object each : tried) failures.add(expression("IsNull", each));
    Object reject = struct(new Object[] {failingPart(), struct(keptColumns())});
    Object named = alias(expression("If", joined("Or", failures), reject, nullLike(reject)), RowFilter.PREFIX + "failure", null);
    failure = Reflect.call(named, "toAttribute");
    explaining = extended(withTries(), Collections.singletonList(named));
    Object earlier = null, no = literal(Boolean.FALSE, DataTypes.BooleanType);
    for (Object column : list(input, "output")) if (rules.keepsRows && Reflect.call(column, "name").equals(COUNTED)) earlier = column;
    wasCounted = earlier == null ? no : expression("Coalesce", seqOf(earlier, no));
    Object rows = expression("Inline", generator(passed));
    if (rules.keepsRows) values.add(counted = Reflect.call(alias(literal(Boolean.TRUE, DataTypes.BooleanType), COUNTED, null), "toAttribute"));
    return plan("Generate", rows, seqOf(), Boolean.FALSE, Reflect.module("scala.None"), seq(values), explaining);
  }

  private Object asFilter(List passed) throws Exception {
    List sound = new ArrayList(), given = new ArrayList();
    for (Object each : tried) {
      sound.add(expression("IsNotNull", each));
      given.add(field(each, 0));
    }
    given.addAll(passed);
    for (int i = 0; i < given.size(); i++) given.set(i, alias(given.get(i), RowFilter.PREFIX + "value", values.get(i)));
    return extended(plan("Filter", joined("And", sound), extended(input, tries)), given);
  }

  /** Spark infers constraints from a projection, in time that grows with the square of its width, and none from an `Expand`. */
  private Object withTries() throws Exception {
    Object project = extended(input, tries);
    if (tries.size() <= MOST_PROJECTED || !Reflect.test(project, "deterministic")) return project;
    List row = list(input, "output");
    for (Object each : tries) row.add(valueOf(each));
    return plan("Expand", seqOf(new Object[] {seq(row)}), Reflect.call(project, "output"), input);
  }

  static Object extended(Object plan, List columns) throws Exception {
    List all = list(plan, "output");
    all.addAll(columns);
    return plan("Project", seq(all), plan);
  }

  /** The step that this node is the top of, or null. */
  static DropStep at(Object plan) throws Exception {
    return RowFilter.generates(plan, "dropped") ? in(Reflect.call(plan, "generator")) : null;
  }

  private static DropStep in(Object expression) throws Exception {
    Object log = kind(expression).equals("Literal") ? Graph.rowDropIn(Reflect.call(expression, "value")) : null;
    DropStep found = log == null ? null : ((DropLog) log).step;
    for (Object child : list(expression, "children")) if (found == null) found = in(child);
    return found;
  }

  private void chooseColumns() throws Exception {
    Map places = new HashMap(), ofRows = new IdentityHashMap(); // thousands of parts may share one wide row
    for (Object each : parts) {
      Part part = (Part) each;
      if (!ofRows.containsKey(part.row)) ofRows.put(part.row, placesOf(part.row, places));
      part.places = (List) ofRows.get(part.row);
      placesOf(list(part.expression, "references"), places);
    }
  }

  /** Adds to `columns` those that it lacks. */
  private List placesOf(List wanted, Map places) throws Exception {
    List found = new ArrayList();
    for (Object column : wanted) {
      if (places.putIfAbsent(id(column), Integer.valueOf(columns.size())) == null) columns.add(column);
      found.add(places.get(id(column)));
    }
    return found;
  }

  private Object generator(List passed) throws Exception {
    List good = new ArrayList(), nulled = new ArrayList(), refused = new ArrayList();
    for (int i = 0; i < sites.size(); i++) {
      Object failed = expression("IsNull", tried.get(i)), site = sites.get(i);
      Object value = expression("GetStructField", tried.get(i), Integer.valueOf(0));
      nulled.add(value);
      good.add(expression("If", failed, failingAgain(site), value));
    }
    good.addAll(passed);
    nulled.addAll(passed);
    Object no = literal(Boolean.FALSE, DataTypes.BooleanType);
    if (rules.keepsRows) {
      good.add(wasCounted);
      nulled.add(literal(Boolean.TRUE, DataTypes.BooleanType));
    }
    Object kept = oneRow(good);
    Object noted = expression("Or", wasCounted, noted());
    Object isAllowed = invoke(state(DropLog.ACTIONS, String.class), "contains", DataTypes.BooleanType, action());
    for (int i = 0; i < parts.size(); i++) if (((Part) parts.get(i)).isRefused) refused.add(number(i));
    if (!refused.isEmpty()) isAllowed = expression("And", isAllowed, expression("Not", expression("In", field(failure, 0), seq(refused))));
    Object mayDrop = expression("Or", expression("And", expression("Coalesce", seqOf(isAllowed, no)), noted), isSkipped());
    Object rows = expression("If", expression("And", expression("IsNotNull", failure), mayDrop), rules.keepsRows ? oneRow(nulled) : nullLike(kept), kept);
    return expression("If", countsRow(), rows, nullLike(rows));
  }

  /** Raises the expression's own error. A generator cannot evaluate a random one. */
  private static Object failingAgain(Object site) throws Exception {
    if (Reflect.test(site, "deterministic")) return plain(site);
    return raising(text("This row fails in " + Reflect.call(site, "sql")), site);
  }

  /** Of the same type as `like`. */
  static Object raising(Object message, Object like) throws Exception {
    Class type = Class.forName(EXPRESSIONS + "RaiseError");
    Object error = type.getConstructor(new Class[] {Class.forName(EXPRESSIONS + "Expression")}).newInstance(new Object[] {message});
    return replacing(error, Reflect.call(error, "dataType"), Reflect.call(like, "dataType"));
  }

  /** True. For a task's first row it also sends the report, whose counters go on counting. */
  private Object countsRow() throws Exception {
    List read = new ArrayList();
    for (Object column : columns) if (valueOf(column) == column) read.add(column);
    Object first = asText(struct(read.toArray()));
    Object report = struct(new Object[] {action(), partition(), counters(), first, state(DropLog.REJECTS, Vector.class), blockPrefix()});
    // Through its list, since an expression cannot call a method that returns nothing.
    Object list = privateField(state(DropLog.ACCUMULATOR, Object.class), "_list", List.class);
    return expression("Or", expression("GreaterThan", count(number(DropLog.READ)), big(1)), invoke(list, "add", DataTypes.BooleanType, report));
  }

  /** True. It counts the row, and keeps it if there is room or it is the first of its kind. */
  private Object noted() throws Exception {
    Object part = field(failure, 0);
    Object read = invoke(counters(), "get", DataTypes.LongType, number(DropLog.READ));
    Object room = invoke(state(DropLog.ROOM, AtomicLong.class), "get", DataTypes.LongType);
    // They all go to the driver's disk, so most tasks get little.
    Object isEarly = expression("LessThan", partition(), number(EARLY_PARTITIONS));
    room = expression("If", isEarly, room, expression("ShiftRight", room, number(4)));
    Object used = invoke(counters(), "addAndGet", DataTypes.LongType, number(DropLog.BYTES), size());
    Object isFirst = expression("EqualTo", count(expression("Add", part, number(DropLog.DROPPED))), big(1));
    Object reject = struct(new Object[] {part, read, field(failure, 1)});
    Object isKept = expression("Or", isFirst, expression("LessThanOrEqual", used, room));
    Object isAdded = invoke(state(DropLog.REJECTS, Vector.class), "add", DataTypes.BooleanType, invoke(reject, "copy", typeOf(reject)));
    Object isCounted = expression("GreaterThan", count(expression("Add", part, number(DropLog.DROPPED + parts.size()))), big(0));
    return expression("Or", expression("Not", isKept), joined("And", Arrays.asList(new Object[] {isAdded, isCounted, setAside()})));
  }

  /** True. Once the rejects at hand are many, they go to a block on the executor's disk, and so not into the task's result. */
  private Object setAside() throws Exception {
    Object atHand = invoke(counters(), "addAndGet", DataTypes.LongType, number(DropLog.AT_HAND), size()), rejects = state(DropLog.REJECTS, Vector.class);
    Object name = invoke(expression("Concat", seqOf(blockPrefix(), asText(count(number(DropLog.BLOCKS))))), "toString", new ObjectType(String.class));
    Object block = called(org.apache.spark.storage.BlockId.class, "apply", org.apache.spark.storage.BlockId.class, new Object[] {name});
    Object bytes = called(org.apache.commons.lang3.SerializationUtils.class, "serialize", Object.class, new Object[] {rejects});
    // By its fields: to list SparkEnv's methods needs classes that some PySpark packages lack.
    Object owner = held(Class.forName("org.apache.spark.SparkEnv$"), Class.class);
    Object module = called(org.apache.commons.lang3.reflect.FieldUtils.class, "readStaticField", Object.class, new Object[] {owner, held("MODULE$", String.class)});
    Object blocks = privateField(privateField(module, "env", Object.class), "blockManager", org.apache.spark.storage.BlockManager.class);
    Object level = held(org.apache.spark.storage.StorageLevel.DISK_ONLY(), org.apache.spark.storage.StorageLevel.class);
    Object isPut = invoke(blocks, "putSingle", DataTypes.BooleanType, block, bytes, level, literal(Boolean.TRUE, DataTypes.BooleanType), held(Blocks.bytesTag(), scala.reflect.ClassTag.class));
    Object isEmptied = invoke(rejects, "retainAll", DataTypes.BooleanType, held(new ArrayList(), Collection.class));
    Object isReset = expression("GreaterThan", invoke(counters(), "getAndSet", DataTypes.LongType, number(DropLog.AT_HAND), big(0)), big(0));
    return expression("Or", expression("LessThan", atHand, big(DropLog.BLOCK_BYTES)), joined("And", Arrays.asList(new Object[] {isPut, isEmptied, isReset})));
  }

  /** Of the names that Spark can read back, only these are free to choose. */
  private Object blockPrefix() throws Exception {
    return expression("Concat", seqOf(text("test_spa_" + log.blocks + "_"), asText(invoke(task(), "taskAttemptId", DataTypes.LongType)), text("_")));
  }

  /** The number of the first part that fails, or null. */
  private Object failingPart() throws Exception {
    List numbers = new ArrayList();
    Map firsts = new HashMap();
    for (int i = 0; i < parts.size(); i++) {
      Part part = (Part) parts.get(i);
      Object fails = expression("IsNull", tried.get(part.site));
      if (i + 1 < parts.size() && ((Part) parts.get(i + 1)).site == part.site) {
        fails = expression("And", fails, expression("IsNull", Attempts.caught(struct(new Object[] {part.test}))));
      }
      numbers.add(expression("If", fails, number(countedAs(i, firsts)), nullLike(number(i))));
    }
    return expression("Coalesce", seq(numbers));
  }

  /**
   * Two counts of one identity are taken to be of the same rows, but no two parts of a step get the same row.
   * So a part counts with an earlier one that it repeats, as for a source's second reader, or else has its own identity.
   */
  private int countedAs(int number, Map firsts) {
    Part part = (Part) parts.get(number);
    while (true) {
      Integer earlier = (Integer) firsts.putIfAbsent(part.identity, Integer.valueOf(number));
      if (earlier == null) return number;
      Part first = (Part) parts.get(earlier.intValue());
      if (first.isRefused == part.isRefused && ((Expression) first.expression).semanticEquals((Expression) part.expression)) return earlier.intValue();
      part.identity += "'";
    }
  }

  private Object size() throws Exception {
    List sizes = new ArrayList();
    sizes.add(big(BYTES_PER_ROW + BYTES_PER_COLUMN * columns.size()));
    for (int i = 0; i < columns.size(); i++) {
      String type = kind(typeOf(kept(i)));
      if (!type.matches("(String|Binary|Array|Map|Struct|Variant)Type|.*UDT")) continue;
      Object bytes = type.matches("(String|Binary)Type") ? kept(i) : asText(kept(i));
      Object length = expression("Cast", expression("OctetLength", bytes), DataTypes.LongType, new scala.Some("UTC"));
      sizes.add(expression("Coalesce", seqOf(length, big(0))));
    }
    return joined("Add", sizes);
  }

  private Object isSkipped() throws Exception {
    List values = new ArrayList();
    for (int i = 0; i < columns.size(); i++) values.add(kept(i));
    return isAmong(rules.skipped, columns, values);
  }

  /** Whether the row has the values of one that the user has skipped, in all the columns that both have. */
  static Object isAmong(List skipped, List columns, List values) throws Exception {
    List rows = new ArrayList();
    rows.add(literal(Boolean.FALSE, DataTypes.BooleanType));
    for (Object row : skipped) {
      Map byName = new HashMap();
      for (int i = 0; i < columns.size(); i++) {
        Object column = columns.get(i), type = Reflect.call(column, "dataType"), name = Reflect.call(column, "name");
        List given = (List) ((Map) row).get(name);
        if (given == null || ((DataType) type).json().matches("(?s).*(\"type\":\"(udt|map)\"|\"variant\").*")) continue;
        Object convert = Reflect.call(Reflect.module("org.apache.spark.sql.execution.python.EvaluatePython"), "makeFromJava", type);
        for (Object value : given) {
          Object internal = ((scala.Function1) convert).apply(value);
          if (internal == null && value != null) continue;
          if (!byName.containsKey(name)) byName.put(name, new ArrayList());
          ((List) byName.get(name)).add(expression("EqualNullSafe", values.get(i), literal(internal, type)));
        }
      }
      List all = new ArrayList();
      for (Object any : byName.values()) all.add(joined("Or", (List) any));
      if (!all.isEmpty()) rows.add(joined("And", all));
    }
    return joined("Or", rows);
  }

  /** A plan of the rows on which this part fails. */
  Object rejectsOf(int number) throws Exception {
    List row = new ArrayList();
    for (Object each : ((Part) parts.get(number)).places) {
      int place = ((Integer) each).intValue();
      row.add(alias(kept(place), (String) Reflect.call(columns.get(place), "name"), null));
    }
    Object fails = expression("And", expression("EqualNullSafe", field(failure, 0), number(number)), expression("Not", wasCounted));
    return plan("Project", seq(row), plan("Filter", fails, explaining));
  }

  private Object kept(int place) throws Exception {
    return field(field(failure, 1), place);
  }

  private static Object field(Object struct, int place) throws Exception {
    return expression("GetStructField", struct, Integer.valueOf(place));
  }

  static Object asText(Object value) throws Exception {
    return expression("Cast", value, DataTypes.StringType, new scala.Some("UTC"));
  }

  private Object[] keptColumns() throws Exception {
    Object[] kept = columns.toArray();
    for (int i = 0; i < kept.length; i++) kept[i] = valueOf(kept[i]);
    return kept;
  }

  static Object valueOf(Object named) throws Exception {
    return kind(named).equals("Alias") ? Reflect.call(named, "child") : named;
  }

  // A call whose result is a Java object is never folded into a constant, and nor is one that uses it.

  private Object state(int place, Class type) throws Exception {
    return invoke(literal(log.state, new ObjectType(AtomicReferenceArray.class)), "get", new ObjectType(type), number(place));
  }

  private Object counters() throws Exception {
    return state(DropLog.COUNTERS, AtomicLongArray.class);
  }

  private Object count(Object place) throws Exception {
    return invoke(counters(), "incrementAndGet", DataTypes.LongType, place);
  }

  private static Object task() throws Exception {
    return called(org.apache.spark.TaskContext.class, "get", org.apache.spark.TaskContext.class, new Object[0]);
  }

  private static Object called(Class owner, String method, Class type, Object[] arguments) throws Exception {
    return expression("objects.StaticInvoke", owner, new ObjectType(type), method, seqOf(arguments));
  }

  private static Object privateField(Object owner, String name, Class type) throws Exception {
    Object[] arguments = new Object[] {owner, held(name, String.class), literal(Boolean.TRUE, DataTypes.BooleanType)};
    return called(org.apache.commons.lang3.reflect.FieldUtils.class, "readField", type, arguments);
  }

  private static Object held(Object value, Class type) throws Exception {
    return literal(value, new ObjectType(type));
  }

  private static Object partition() throws Exception {
    return invoke(task(), "partitionId", DataTypes.IntegerType);
  }

  private static Object action() throws Exception {
    ObjectType string = new ObjectType(String.class);
    return invoke(task(), "getLocalProperty", string, literal(Job.ACTION_PROPERTY, string));
  }

  private static Object invoke(Object target, String method, Object type, Object... arguments) throws Exception {
    return expression("objects.Invoke", target, method, type, seqOf(arguments));
  }

  private static Object oneRow(List fields) throws Exception {
    return expression("CreateArray", seqOf(new Object[] {struct(fields.toArray())}), Boolean.FALSE);
  }

  static Object struct(Object[] fields) throws Exception {
    List named = new ArrayList();
    for (int i = 0; i < fields.length; i++) {
      named.add(text("_" + i));
      named.add(fields[i]);
    }
    return expression("CreateNamedStruct", seq(named));
  }

  /** As a balanced tree, since a step can have hundreds. */
  static Object joined(String operator, List operands) throws Exception {
    int half = operands.size() / 2;
    if (half == 0) return operands.get(0);
    return expression(operator, joined(operator, operands.subList(0, half)), joined(operator, operands.subList(half, operands.size())));
  }

  static Object literal(Object value, Object type) throws Exception {
    return expression("Literal", value, type);
  }

  private static Object big(long value) throws Exception {
    return literal(Long.valueOf(value), DataTypes.LongType);
  }
}
