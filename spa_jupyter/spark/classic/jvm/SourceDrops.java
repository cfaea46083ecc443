import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.types.DataTypes;

/**
 * Drops a source's row at the source, where another part of the query would see it before it fails: a second
 * reader of that source, or an operator that chooses among rows.
 *
 * A first walk of the plan, whose steps count nothing, notes each reader and each value that can fail. In the
 * second, every reader of such a source gets the same step, so the row counts once.
 */
public class SourceDrops extends Fallible {
  private static final String CHOOSING = "Window|GlobalLimit|LocalLimit|Offset|Tail|Deduplicate";
  private static final String PASSING = "Filter|Join|Generate|Sample|Distinct|Union";

  private static class Source {
    Object leaf;
    final List readers = new ArrayList();
    /** The places of the columns that some reader reads. */
    final Set read = new HashSet();
    boolean dropsRows;
  }

  private static class Reader {
    Source source;
    List output;
    final List sites = new ArrayList();
    /** By the input of the step. */
    final Map lookups = new IdentityHashMap();
  }

  /** Finds the rows of a reader that get to one step and fail there, by running the query beneath it once more. */
  private static class Lookup {
    Object input, keyAtStep, keyAtReader;
    final List tested = new ArrayList();

    Object failingKeys() throws Exception {
      Object fails = Catalyst.expression("IsNull", Attempts.caught(DropStep.struct(tested.toArray())));
      Object key = Catalyst.alias(keyAtStep, RowFilter.PREFIX + "key", null);
      return Catalyst.plan("Project", Catalyst.seqOf(new Object[] {key}), Catalyst.plan("Filter", fails, input));
    }
  }

  /** A value that can fail, over the input of its step. */
  private static class Value {
    final Object input, expression;
    /** It fails for the rows on which the query would fail in the expression. */
    final Object tested;
    final List parts = new ArrayList(), names = new ArrayList();
    /** The ids of the columns that the plan does not really have. */
    final Set absent;

    Value(Object input, Object expression, Object tested, Set absent) {
      this.input = input;
      this.expression = expression;
      this.tested = tested;
      this.absent = absent;
    }

    void add(String name, Object part) {
      names.add(name);
      parts.add(part);
    }
  }

  /** The same over one reader's columns. */
  private static class Site {
    Object value;
    List parts, names;
    boolean passedChoice;
    /** Whether the value alone says which rows fail. If not, `lookup` does, unless it is null. */
    boolean isExact;
    Lookup lookup;
  }

  private final List sources = new ArrayList();
  private final Map readers = new IdentityHashMap();
  /** The names of the parts that must fail the query if they still fail in their own place. */
  private final Set refused = new HashSet();

  /** A quick look, which spares most plans the first walk. */
  static boolean mayApply(Object query) throws Exception {
    List plans = new ArrayList(Collections.singletonList(query)), leaves = new ArrayList();
    for (int i = 0; i < plans.size(); i++) {
      Object node = plans.get(i);
      if (kind(node).matches(CHOOSING + "|WithCTE")) return true;
      plans.addAll(list(node, "children"));
      plans.addAll(list(node, "subqueries"));
      if (!list(node, "children").isEmpty()) continue;
      for (Object other : leaves) if (isSame(node, other)) return true;
      leaves.add(node);
    }
    return false;
  }

  private static boolean isSame(Object leaf, Object other) throws Exception {
    return kind(leaf).equals(kind(other)) && Boolean.TRUE.equals(Reflect.call(leaf, "sameResult", other));
  }

  private Source sourceOf(Object leaf) throws Exception {
    for (Object each : sources) if (isSame(leaf, ((Source) each).leaf)) return (Source) each;
    Source source = new Source();
    source.leaf = leaf;
    sources.add(source);
    return source;
  }

  // The first walk.

  /** `plan` stands for the leaf, and is no other reader's. */
  void noteReader(Object leaf, Object plan, Set used) throws Exception {
    Reader reader = new Reader();
    reader.source = sourceOf(leaf);
    reader.output = list(leaf, "output");
    reader.source.readers.add(reader);
    readers.put(plan, reader);
    noteRead(reader, used);
  }

  private static void noteRead(Reader reader, Set ids) {
    for (int i = 0; i < reader.output.size(); i++) if (ids.contains(idOf(reader.output.get(i)))) reader.source.read.add(Integer.valueOf(i));
  }

  void noteValue(String name, Object input, Object value, List parts, Set absent) throws Exception {
    // `EarlyDrop` and `JoinPartners` have it evaluated only for the rows that a column of theirs picks.
    boolean isPicked = kind(value).equals("If") && children(value).get(0).toString().matches("\\(?" + RowFilter.PREFIX + "(ahead|paired)#.*");
    Value whole = new Value(input, isPicked ? children(value).get(1) : value, value, absent);
    for (int i = 0; i < parts.size(); i++) whole.add(name + i, parts.get(i));
    if (follow(new RowPath(input), whole, !isPicked, false)) return;
    // In `int(text) / total`, the cast still reads just one row of the source.
    Object fails = expression("IsNull", Attempts.caught(DropStep.struct(new Object[] {value})));
    for (int i = 0; i < parts.size(); i++) {
      DropStep.Part part = (DropStep.Part) parts.get(i);
      Value own = new Value(input, part.expression, RowPath.onlyIf(fails, part.test), absent);
      own.add(name + i, part);
      follow(new RowPath(input), own, false, false);
    }
  }

  /** False if it ends at no reader: the value reads what an aggregate, a window or both sides of a join have made. */
  private boolean follow(RowPath path, Value value, boolean isExact, boolean passedChoice) throws Exception {
    Object node = path.at, lowered = path.lowered(value.expression);
    if (lowered == null || list(lowered, "references").isEmpty()) return false;
    Reader reader = (Reader) readers.get(node);
    if (reader != null) {
      Site site = new Site();
      site.names = value.names;
      site.value = path.whereReached(value.expression);
      site.parts = path.loweredParts(value.parts);
      site.passedChoice = passedChoice;
      site.isExact = isExact && path.laterConditions().isEmpty();
      if (!site.isExact && !reader.lookups.containsKey(value.input)) reader.lookups.put(value.input, lookupFor(path, value));
      if (!site.isExact) site.lookup = (Lookup) reader.lookups.get(value.input);
      if (site.lookup != null) site.lookup.tested.add(value.tested);
      reader.sites.add(site);
      return true;
    }
    String kind = kind(node);
    if (!RowPath.passesEachRow(node) && !RowPath.isSpas(node)) {
      if (!kind.matches(CHOOSING) && !kind.matches(PASSING)) return false;
      // Equal rows fail alike, so it does not matter which of them was chosen.
      boolean areEqual = kind.equals("Distinct") || (kind.equals("Deduplicate") && ids(list(node, "keys")).containsAll(ids(list(lowered, "references"))));
      passedChoice |= kind.matches(CHOOSING) && !areEqual;
      isExact &= areEqual || kind.matches("Filter|Union|Window");
    }
    boolean isFound = false;
    for (int i = 0; i < list(node, "children").size(); i++) isFound |= follow(path.into(i), value, isExact, passedChoice);
    return isFound;
  }

  private static Lookup lookupFor(RowPath path, Value value) throws Exception {
    Object input = value.input;
    if (!mayRunAgain(input, false) || JoinPartners.callsUsersCode(input)) return null;
    List there = new ArrayList(), here = new ArrayList();
    for (Object column : list(input, "output")) {
      Object lowered = path.lowered(column);
      if (lowered == null || canFail(lowered) || list(lowered, "references").isEmpty() || !Collections.disjoint(ids(list(lowered, "references")), value.absent)) continue;
      if (((Attribute) column).name().startsWith(RowFilter.PREFIX)) continue;
      there.add(column);
      here.add(lowered);
    }
    if (there.isEmpty()) return null;
    Lookup lookup = new Lookup();
    lookup.input = input;
    lookup.keyAtStep = keyOfRow(there);
    lookup.keyAtReader = keyOfRow(here);
    return lookup;
  }

  /** Whether it stands alone, and gives the same rows each time. What Spa has added only looks random. */
  private static boolean mayRunAgain(Object plan, boolean isSubquery) throws Exception {
    for (Object each : list(plan, "expressions")) if (isRandom(each) || (!isSubquery && holds(each, "OuterReference"))) return false;
    for (Object each : list(plan, "subqueries")) if (!mayRunAgain(each, true)) return false;
    for (Object each : list(plan, "children")) if (!mayRunAgain(each, isSubquery)) return false;
    return !kind(plan).equals("CTERelationRef");
  }

  private static boolean isRandom(Object expression) throws Exception {
    if (expression.equals(barrier())) return false;
    if (kind(expression).equals("Alias") && Reflect.call(expression, "name").equals(EarlyDrop.POSITION)) return false;
    for (Object child : children(expression)) if (isRandom(child)) return true;
    return is(expression, "Nondeterministic");
  }

  private static Object keyOfRow(List columns) throws Exception {
    return expression("XxHash64", seqOf(new Object[] {DropStep.asText(DropStep.struct(columns.toArray()))}), Long.valueOf(0));
  }

  /** After the first walk. Readers that all drop the same rows can each do so where those fail. */
  void decide(boolean isStream) throws Exception {
    for (Object each : sources) {
      Source source = (Source) each;
      Set ways = new HashSet();
      boolean isExact = true;
      for (Object reader : source.readers) {
        Set identities = new HashSet();
        for (Object site : ((Reader) reader).sites) {
          source.dropsRows |= ((Site) site).passedChoice;
          isExact &= ((Site) site).isExact;
          for (Object part : ((Site) site).parts) identities.add(((DropStep.Part) part).identity);
        }
        ways.add(identities);
      }
      source.dropsRows |= ways.size() > 1;
      // Spark allows no lookup in any part of a stream's query.
      source.dropsRows &= isExact || !isStream;
      for (Object reader : source.dropsRows ? source.readers : new ArrayList()) {
        for (Object site : ((Reader) reader).sites) noteMoved((Reader) reader, (Site) site);
      }
    }
  }

  private void noteMoved(Reader reader, Site site) throws Exception {
    if (!site.isExact) refused.addAll(site.names);
    List read = new ArrayList(Collections.singletonList(site.value));
    if (site.lookup != null) read.add(site.lookup.keyAtReader);
    for (Object part : site.parts) read.addAll(((DropStep.Part) part).row);
    noteRead(reader, references(read));
  }

  // The second walk.

  /** A row that fails there has come in the place of a dropped one, or could not be found at its source. */
  boolean refuses(String name, int part) {
    return refused.contains(name + part);
  }

  /** With the columns that its other readers need. Those decide which lines a strict reader refuses. */
  Set columnsRead(Object leaf, Set used) throws Exception {
    Source source = sourceOf(leaf);
    Set all = new HashSet(used);
    List output = list(leaf, "output");
    if (source.dropsRows || StrictReads.isStrict(leaf)) for (Object place : source.read) all.add(idOf(output.get(((Integer) place).intValue())));
    return all;
  }

  /** The same columns as `plan`, which stands for the leaf. */
  Object guarded(Object leaf, Object plan, DropPlan walk) throws Exception {
    Source source = sourceOf(leaf);
    Object input = plan;
    List values = new ArrayList(), parts = new ArrayList(), output = list(leaf, "output");
    for (Object reader : source.dropsRows ? source.readers : new ArrayList()) {
      Map own = new HashMap(), flags = new IdentityHashMap();
      for (int i = 0; i < output.size(); i++) own.put(((Expression) ((Reader) reader).output.get(i)).canonicalized(), output.get(i));
      for (Object each : ((Reader) reader).sites) {
        Site site = (Site) each;
        if (!site.isExact && site.lookup == null) continue;
        if (!site.isExact && !flags.containsKey(site.lookup)) {
          Object isFound = Reflect.call(alias(DropStep.literal(Boolean.TRUE, DataTypes.BooleanType), RowFilter.PREFIX + "found", null), "toAttribute");
          Object keys = site.lookup.failingKeys();
          Object isEqual = expression("EqualTo", FailingParts.replaced(site.lookup.keyAtReader, own), list(keys, "output").get(0));
          input = JoinPartners.flagging(input, keys, isFound, isEqual, JoinPartners.broadcast());
          flags.put(site.lookup, isFound);
        }
        values.add(RowPath.onlyIf(flags.get(site.lookup), FailingParts.replaced(site.value, own)));
        parts.add(renamed(site.parts, own));
      }
    }
    if (values.isEmpty()) return plan;
    DropStep step = new DropStep(walk.rules, input);
    step.source = source.leaf;
    for (int i = 0; i < values.size(); i++) step.add(values.get(i), (List) parts.get(i));
    return plan("Project", seq(list(plan, "output")), walk.built(step));
  }

  private static List renamed(List parts, Map columns) throws Exception {
    List copies = new ArrayList();
    for (Object each : parts) {
      DropStep.Part part = (DropStep.Part) each, copy = part.copy();
      copy.expression = FailingParts.replaced(part.expression, columns);
      copy.test = FailingParts.replaced(part.test, columns);
      for (Object column : part.row) {
        Object value = FailingParts.replaced(DropStep.valueOf(column), columns);
        copy.row.add(column instanceof Attribute ? value : alias(value, (String) Reflect.call(column, "name"), null));
      }
      copies.add(copy);
    }
    return copies;
  }
}
