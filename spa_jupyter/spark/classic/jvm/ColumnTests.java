import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;

/** Writes the columns that are due as the tests of one `RowTester`, each taken apart into what can fail. */
public class ColumnTests extends Fallible {
  /** A part that may be blamed. The tester knows it by its place in the search's list. */
  static class Suspect {
    int probe;
    StepRows rows;
    /** The column that holds it, and the one in which that is written out. */
    StepColumn owner, tested;
    Expression part;
    /** The columns and fields that it reads; or, if it reads none, those of the nearest part around it. */
    List inputs;
    Expression readsInputs;
    Expression[] boundInputs;
    List row;
    Integer mark;
    List conditions;
  }

  final TestProgram program = new TestProgram();
  /** Without those of columns that only later steps' rows would show. */
  final List usedTests = new ArrayList();
  final List unusedColumns = new ArrayList();
  boolean canBlame;

  private final StepRows rows;
  private final FailureMarks marks;
  private final List suspects, conditions;
  private final int probe;
  private StepColumn tested;
  private final Set gathered = new HashSet(), gatheredRows = new HashSet(), evaluated = new HashSet();
  private final Map inlined = new HashMap(), shownRows = new IdentityHashMap(), shownSlots = new IdentityHashMap();

  ColumnTests(StepRows rows, List due, FailureMarks marks, List suspects, int probe) throws Exception {
    this.rows = rows;
    this.marks = marks;
    this.suspects = suspects;
    this.probe = probe;
    conditions = new ArrayList(rows.conditions);
    for (Object each : due) gather((StepColumn) each, !((StepColumn) each).isUnused);
    for (Object each : due) add((StepColumn) each);
    for (Object row : shownRows.values()) for (Object each : (List) row) show((StepColumn) each);
  }

  private void gather(StepColumn column, boolean isTested) throws Exception {
    if (column.isInPlan) program.input(column.attribute);
    if (column.isInPlan || !(isTested ? gatheredRows : gathered).add(column)) return;
    for (Object each : column.sources) gather((StepColumn) each, isTested);
    if (!isTested || shownRows.containsKey(column.row) || !isTestable(column)) return;
    List shown = new ArrayList();
    for (Object each : column.row) if (!((StepColumn) each).attribute.name().matches("_spa_.*|_we?\\d+")) shown.add(each);
    shownRows.put(column.row, shown);
    for (Object each : shown) gather((StepColumn) each, false);
  }

  private boolean isTestable(StepColumn column) throws Exception {
    return column.error != null || mayFail(column.expression);
  }

  private void show(StepColumn column) throws Exception {
    if (column.isInPlan || !evaluated.add(column)) return;
    for (Object each : column.sources) show((StepColumn) each);
    program.shownColumns.add(new Object[] {Integer.valueOf(program.slotOf(column.attribute)), program.bound(plain(column.expression))});
  }

  private void add(StepColumn column) throws Exception {
    tested = column;
    Expression bound = boundColumn(column);
    Object[] part = column.isUnused || !isTestable(column) ? null : part(column.expression, column, null);
    Set reads = new TreeSet();
    addReads(column, reads);
    Integer slot = Integer.valueOf(column.isCondition ? -1 : program.slotOf(column.attribute));
    Object[] test = {slot, bound, numbers(reads), numbers(column.isCondition ? marks.after(column) : new HashSet()), part};
    program.tests.add(test);
    if (column.isUnused) unusedColumns.add(test);
    else usedTests.add(test);
    canBlame |= part != null;
    evaluated.add(column);
  }

  private boolean hasSlot(StepColumn column) {
    return column.isInPlan || evaluated.contains(column);
  }

  private void addReads(StepColumn column, Set reads) {
    for (Object each : column.sources) {
      if (hasSlot((StepColumn) each)) reads.add(Integer.valueOf(program.slotOf(((StepColumn) each).attribute)));
      else addReads((StepColumn) each, reads);
    }
  }

  private Expression boundColumn(StepColumn column) throws Exception {
    if (!inlined.containsKey(column)) inlined.put(column, bound(plain(column.expression)));
    return (Expression) inlined.get(column);
  }

  private Expression bound(Object plain) throws Exception {
    Object value = resolved(plain);
    if (value instanceof Attribute) {
      StepColumn column = rows.column(value);
      return hasSlot(column) ? program.reference(column.attribute) : boundColumn(column);
    }
    if (value != plain) return bound(plain(value));
    if (((Expression) plain).foldable() && !(plain instanceof Literal) && !canFail(plain) && !holdsApart(plain)) return new Literal(((Expression) plain).eval(null), typeOf(plain));
    List parts = children(plain);
    for (int i = 0; i < parts.size(); i++) parts.set(i, bound(parts.get(i)));
    return withParts(plain, parts);
  }

  /** Of a struct that is made only to have one field taken from it, Spark computes only that. */
  private Object resolved(Object node) throws Exception {
    if (!kind(node).equals("GetStructField")) return node;
    Object struct = children(node).get(0);
    while (struct instanceof Attribute && !hasSlot(rows.column(struct))) struct = rows.column(struct).expression;
    return kind(struct).equals("CreateNamedStruct") ? children(struct).get(2 * Reflect.number(node, "ordinal") + 1) : node;
  }

  /** With the columns that are written out in it. */
  private boolean mayFail(Object expression) throws Exception {
    if (canFail(expression)) return true;
    for (Object each : attributesIn(expression, new ArrayList())) {
      if (!hasSlot(rows.column(each)) && mayFail(rows.column(each).expression)) return true;
    }
    return false;
  }

  /** As `RowTester.Part` reads it. */
  private Object[] part(Object node, StepColumn owner, Suspect around) throws Exception {
    if (node instanceof Attribute) return part(rows.column(node).expression, rows.column(node), around);
    if (resolved(node) != node && mayFail(resolved(node))) return part(resolved(node), ownerOfStruct(node, owner), around);
    Suspect suspect = new Suspect();
    Integer number = Integer.valueOf(suspects.size());
    suspects.add(suspect);
    suspect.probe = probe;
    suspect.rows = rows;
    suspect.owner = owner;
    suspect.tested = tested;
    suspect.conditions = conditions;
    suspect.part = suspect.readsInputs = (Expression) node;
    suspect.row = (List) shownRows.get(owner.row);
    suspect.inputs = owner.inputs != null ? attributesOfInputs(owner) : new ArrayList(inputsOf(node, new LinkedHashMap()).values());
    if (suspect.inputs.isEmpty() && around != null) {
      suspect.inputs = around.inputs;
      suspect.readsInputs = around.readsInputs;
    }
    suspect.boundInputs = new Expression[suspect.inputs.size()];
    for (int i = 0; i < suspect.boundInputs.length; i++) suspect.boundInputs[i] = bound(suspect.inputs.get(i));

    List parts = new ArrayList();
    boolean isReplaced = is(node, "RuntimeReplaceable");
    for (Object child : owner.error != null ? new ArrayList() : writtenParts(node)) {
      if (!kind(child).equals("LambdaFunction") && mayFail(child)) parts.add(part(child, owner, suspect));
    }
    boolean hasOwnMark = parts.isEmpty() || failsItself(node);
    suspect.mark = hasOwnMark ? marks.of(node) : (Integer) ((Object[]) parts.get(0))[6];
    Set after = new TreeSet(Collections.singleton(suspect.mark));
    for (Object each : attributesIn(node, new ArrayList())) after.addAll(marks.after(rows.column(each)));
    Boolean chooses = Boolean.valueOf(isReplaced || is(node, "ConditionalExpression"));
    Expression bound = node == owner.expression ? boundColumn(owner) : bound(plain(node));
    return new Object[] {number, bound, parts.toArray(), chooses, suspect.boundInputs, slotsOf(suspect.row), suspect.mark, numbers(after), owner.error};
  }

  private StepColumn ownerOfStruct(Object field, StepColumn owner) throws Exception {
    for (Object struct = children(field).get(0); struct instanceof Attribute; struct = owner.expression) owner = rows.column(struct);
    return owner;
  }

  private static List attributesOfInputs(StepColumn column) {
    List attributes = new ArrayList();
    for (Object each : column.inputs) attributes.add(((StepColumn) each).attribute);
    return attributes;
  }

  /** Such as `nullif` has, for its one child, what Spark replaces it by. The user's arguments are within that. */
  private List writtenParts(Object node) throws Exception {
    if (!is(node, "InheritAnalysisRules")) return children(node);
    Set wanted = new HashSet();
    for (Object each : writtenArguments(node)) wanted.add(marks.signatures.of(each));
    List found = new ArrayList(), left = children(node);
    while (!left.isEmpty()) {
      Object each = left.remove(0);
      if (wanted.remove(marks.signatures.of(each))) found.add(each);
      else left.addAll(0, children(each));
    }
    return found;
  }

  static boolean isInput(Object node) throws Exception {
    return node instanceof Attribute || (kind(node).equals("GetStructField") && isInput(children(node).get(0)));
  }

  private static Map inputsOf(Object node, Map found) throws Exception {
    if (isInput(node)) found.put(((Expression) node).canonicalized(), node);
    else for (Object child : children(node)) inputsOf(child, found);
    return found;
  }

  private int[] slotsOf(List row) {
    if (!shownSlots.containsKey(row)) {
      int[] slots = new int[row.size()];
      for (int i = 0; i < slots.length; i++) slots[i] = program.slotOf(((StepColumn) row.get(i)).attribute);
      shownSlots.put(row, slots);
    }
    return (int[]) shownSlots.get(row);
  }

  private static int[] numbers(Set set) {
    int[] numbers = new int[set.size()];
    int i = 0;
    for (Object each : set) numbers[i++] = ((Integer) each).intValue();
    return numbers;
  }
}
