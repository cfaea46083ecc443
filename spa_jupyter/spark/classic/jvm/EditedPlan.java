import java.util.*;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.types.DataType;

/** Puts `ExpressionEdit`s into an analyzed plan. Each column keeps its id, and what is not above an edit stays as it is. */
public class EditedPlan extends Catalyst {
  private final List edits;
  final NewTypes types;
  /** Whether a value may now be null that could not. Spark would read such a null as zero. */
  private boolean hasNewNulls;

  EditedPlan(List edits, Object session) throws Exception {
    this.edits = edits;
    types = new NewTypes(session);
  }

  Object of(Object step) throws Exception {
    List children = list(step, "children");
    boolean changed = false;
    for (int i = 0; i < children.size(); i++) {
      Object child = of(children.get(i));
      changed |= child != children.get(i);
      children.set(i, child);
    }
    final Map replacements = new IdentityHashMap();
    for (Object part : ExpressionEdit.partsOf(step)) {
      if (!is(part, "SubqueryExpression")) continue;
      Object written = Reflect.call(part, "plan"), query = of(written);
      if (query == written) continue;
      replacements.put(part, Reflect.call(part, "withNewPlan", query));
      if (!NewTypes.changes(list(written, "output"), list(query, "output")).isEmpty()) types.obstacle = "a subquery";
    }
    for (Object each : edits) {
      ExpressionEdit edit = (ExpressionEdit) each;
      for (Object part : edit.partsIn(step)) {
        Object value = edit.replacementFor(part, step);
        replacements.put(part, value);
        types.note(part, value);
        hasNewNulls |= Reflect.test(value, "nullable") && !Reflect.test(part, "nullable");
        hasNewNulls |= !Reflect.call(value, "dataType").equals(Reflect.call(part, "dataType"));
      }
    }
    if (!changed && replacements.isEmpty() && !(hasNewNulls && kind(step).equals("CTERelationRef"))) return step;
    if (kind(step).equals("Aggregate")) spreadOverKeys(step, replacements);
    Object edited = Reflect.call(changed ? withChildren(step, children) : step, "mapExpressions", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        return EditedPlan.replaced(expression, replacements);
      }
    });
    if (types.isNeeded()) edited = types.resolved(step, edited);
    return hasNewNulls && types.obstacle == null ? nullable(edited) : edited;
  }

  /** A key of GROUP BY is written twice, and must stay the one that is selected. Other equal parts are the user's to edit. */
  private static void spreadOverKeys(Object step, Map replacements) throws Exception {
    for (Object key : list(step, "groupingExpressions")) {
      List copies = new ArrayList();
      for (Object each : list(step, "expressions")) addCopies(each, key, copies);
      for (Object edited : replacements.keySet().toArray()) {
        List equal = new ArrayList();
        for (Object copy : copies) addCopies(copy, edited, equal);
        boolean isInKey = false;
        for (Object each : equal) isInKey |= each == edited;
        for (Object each : isInKey ? equal : new ArrayList()) replacements.put(each, replacements.get(edited));
      }
    }
  }

  /** Not within an aggregate function, which reads the rows and not the key. */
  private static void addCopies(Object part, Object wanted, List found) throws Exception {
    if (isSame(part, wanted)) found.add(part);
    else if (!kind(part).equals("AggregateExpression")) for (Object each : list(part, "children")) addCopies(each, wanted, found);
  }

  static Object replaced(Object expression, Map replacements) throws Exception {
    if (replacements.containsKey(expression)) {
      // Its replacement may spell out a part of it that was edited too.
      Map inner = new IdentityHashMap();
      Object value = replacements.get(expression);
      for (Object part : ExpressionEdit.partsOf(expression)) {
        if (part == expression || !replacements.containsKey(part)) continue;
        for (Object each : ExpressionEdit.partsOf(value)) if (isSame(each, part)) inner.put(each, replacements.get(part));
      }
      return replaced(value, inner);
    }
    List children = list(expression, "children");
    boolean changed = false;
    for (int i = 0; i < children.size(); i++) {
      Object child = replaced(children.get(i), replacements);
      changed |= child != children.get(i);
      children.set(i, child);
    }
    return changed ? withChildren(expression, children) : expression;
  }

  private static boolean isSame(Object one, Object other) throws Exception {
    if (one == other) return true;
    return one.getClass() == other.getClass() && !is(one, "SubqueryExpression") && ((Boolean) Reflect.call(one, "semanticEquals", other)).booleanValue();
  }

  /** The analyzer then takes back what is not so of whole columns. */
  private static Object nullable(Object step) throws Exception {
    return Reflect.call(step, "transformExpressionsUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        if (!(node instanceof AttributeReference) && !Catalyst.kind(node).equals("NamedLambdaVariable")) return null;
        DataType type = ((DataType) Reflect.call(node, "dataType")).asNullable();
        if (node instanceof AttributeReference) return Reflect.call(Reflect.call(node, "withNullability", Boolean.TRUE), "withDataType", type);
        return Catalyst.withArgument(Catalyst.withArgument(node, 1, type), 2, Boolean.TRUE);
      }
    });
  }
}
