import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** A way down a plan from a step, along which the step's expressions are written over earlier and earlier columns. */
public class RowPath extends Fallible {
  private static final String ROW_BY_ROW = "Project|Sort|Repartition|RepartitionByExpression|RebalancePartitions|CollectMetrics";

  /** The node whose output has been reached. */
  final Object at;
  /** Those of the filters that were passed, lowest first. */
  final List conditions = new ArrayList();
  private final Map definitions = new HashMap();
  private final Set columns;

  RowPath(Object at) throws Exception {
    this.at = at;
    columns = ids(list(at, "output"));
  }

  /** Whether each row that enters the node leaves it once, whatever the other rows are. */
  static boolean passesEachRow(Object node) {
    return kind(node).matches(ROW_BY_ROW);
  }

  /** Whether the node is one that Spa has added, and that changes no row. */
  static boolean isSpas(Object node) throws Exception {
    if (kind(node).equals("Filter")) return Reflect.call(node, "condition").equals(barrier());
    List made = kind(node).equals("Window") ? list(node, "windowExpressions") : kind(node).equals("Generate") ? list(node, "generatorOutput") : new ArrayList();
    return !made.isEmpty() && ((String) Reflect.call(made.get(0), "name")).startsWith(RowFilter.PREFIX);
  }

  /** One node further, at this child. */
  RowPath into(int child) throws Exception {
    RowPath next = new RowPath(list(at, "children").get(child));
    next.definitions.putAll(definitions);
    if (kind(at).equals("Filter") && !isSpas(at)) {
      List tests = conjuncts(Reflect.call(at, "condition")), ofRows = new ArrayList();
      for (Object each : tests) if (!Watermarks.picksWindows(each, next.at)) ofRows.add(each);
      if (!ofRows.isEmpty()) next.conditions.add(ofRows.size() == tests.size() ? Reflect.call(at, "condition") : conjunction(ofRows));
    }
    next.conditions.addAll(conditions);
    for (Object each : kind(at).equals("Project") ? list(at, "projectList") : new ArrayList()) {
      if (kind(each).equals("Alias")) next.definitions.put(idOf(each), DropStep.valueOf(each));
    }
    if (kind(at).equals("Union")) {
      List united = list(at, "output"), own = list(next.at, "output");
      for (int i = 0; i < own.size(); i++) if (!idOf(own.get(i)).equals(idOf(united.get(i)))) next.definitions.put(idOf(united.get(i)), own.get(i));
    }
    return next;
  }

  /** The same over the columns here. Null if it needs a later one, or may not be evaluated once more. */
  Object lowered(Object expression) throws Exception {
    if (!((Expression) expression).deterministic() || holdsApart(expression) || holds(expression, "OuterReference")) return null;
    return FailingParts.callsUsersCode(expression) ? null : withDefinitions(expression);
  }

  private Object withDefinitions(Object expression) throws Exception {
    if (expression instanceof Attribute) {
      if (columns.contains(idOf(expression))) return expression;
      Object definition = definitions.get(idOf(expression));
      return definition == null ? null : lowered(definition);
    }
    List parts = children(expression);
    for (int i = 0; i < parts.size(); i++) parts.set(i, withDefinitions(parts.get(i)));
    return parts.contains(null) ? null : withParts(expression, parts);
  }

  /** The conditions that cannot be tested here. */
  List laterConditions() throws Exception {
    List later = new ArrayList();
    for (Object each : conditions) if (lowered(each) == null) later.add(each);
    return later;
  }

  /** The value here, evaluated only for the rows that meet the other conditions. */
  Object whereReached(Object value) throws Exception {
    List known = new ArrayList();
    for (Object each : conditions) {
      Object condition = lowered(each);
      if (condition != null) known.add(canFail(condition) ? Attempts.caught(condition) : condition);
    }
    return onlyIf(OperatorEvaluation.conjunction(known), lowered(value));
  }

  static Object onlyIf(Object condition, Object value) throws Exception {
    return condition == null ? value : expression("If", condition, value, nullLike(value));
  }

  /** Copies of these parts of a value, whose rows have the columns that can be computed here. */
  List loweredParts(List parts) throws Exception {
    List copies = new ArrayList();
    for (Object each : parts) {
      DropStep.Part part = (DropStep.Part) each, copy = part.copy();
      copy.expression = lowered(part.expression);
      copy.test = lowered(part.test);
      if (copy.test == null) copy.test = copy.expression;
      for (Object column : part.row) {
        Object shown = lowered(DropStep.valueOf(column));
        if (shown == null) continue;
        if (canFail(shown)) shown = Attempts.caught(shown);
        copy.row.add(shown == column ? column : Evaluation.named(shown, (Attribute) Reflect.call(column, "toAttribute")));
      }
      copies.add(copy);
    }
    return copies;
  }
}
