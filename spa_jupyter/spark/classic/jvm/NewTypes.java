import java.util.*;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.*;

/**
 * Resolves a plan's later steps again, once an edit has given a value another type.
 *
 * Spark chose their casts and functions for the old type. That can be undone only where it added no
 * more than a cast, so any other use of the value is an obstacle.
 */
public class NewTypes extends Catalyst {
  private static final String STEPS = "Project|Filter|Aggregate|Sort|Join|SubqueryAlias|ResolvedHint|(Global|Local)Limit|Offset|Tail"
      + "|Repartition.*|RebalancePartitions|Deduplicate|Distinct|Sample|WithCTE|Window|Generate";
  private static final String OF_ANY_TYPE = "Alias|SortOrder|IsNull|IsNotNull|AggregateExpression|Count|Min|Max|First|Last|PythonUDF";
  private static final String OF_NUMBERS = "Add|Subtract|Multiply|Divide|Remainder|UnaryMinus|Abs|Sum|Average|Round|Coalesce";
  private static final String COMPARISONS = "Equal(To|NullSafe)|(Greater|Less)Than(OrEqual)?";

  /** The first use that cannot be resolved again. */
  String obstacle;
  private final Object analyzer;
  /** The edited expressions, and what has been made of them, that now have another type. */
  private final Map retyped = new IdentityHashMap();

  NewTypes(Object session) throws Exception {
    analyzer = Reflect.call(Reflect.call(session, "sessionState"), "analyzer");
  }

  void note(Object old, Object value) throws Exception {
    if (!Fallible.typeOf(old).sameType(Fallible.typeOf(value))) retyped.put(value, Fallible.typeOf(old));
  }

  boolean isNeeded() {
    return !retyped.isEmpty();
  }

  /** The ids of a plan's columns whose types are not those that they were `before`, each with its new type. */
  static Map changes(List before, List now) throws Exception {
    Map changed = new HashMap();
    for (int i = 0; i < before.size(); i++) {
      if (!Fallible.typeOf(before.get(i)).sameType(Fallible.typeOf(now.get(i)))) changed.put(id(before.get(i)), Fallible.typeOf(now.get(i)));
    }
    return changed;
  }

  Object resolved(Object written, Object step) throws Exception {
    final Map columns = changes(ExpressionEdit.inputOf(written), ExpressionEdit.inputOf(step));
    final NewTypes types = this;
    boolean isTouched = !columns.isEmpty();
    for (Object part : ExpressionEdit.partsOf(step)) isTouched |= retyped.containsKey(part);
    if (!isTouched || obstacle != null) return step;
    Object open = Reflect.call(step, "mapExpressions", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        return types.withoutCasts(expression, columns);
      }
    });
    // A view of SQL text casts its columns to the types that it had.
    boolean isFrame = kind(step).equals("View") && Reflect.test(step, "isTempViewStoringAnalyzedPlan");
    if (!kind(step).matches(STEPS) && !isFrame) obstacle = kind(step);
    if (obstacle != null) return step;
    Object done = Reflect.call(analyzer, "execute", open);
    if (!Reflect.test(done, "resolved")) Reflect.call(analyzer, "checkAnalysis", done);
    return done;
  }

  Object withoutCasts(Object part, Map columns) throws Exception {
    if (retyped.containsKey(part)) return part;
    if (part instanceof AttributeReference) {
      if (!columns.containsKey(id(part))) return part;
      return marked(Reflect.call(part, "withDataType", columns.get(id(part))), part);
    }
    List before = list(part, "children"), parts = new ArrayList();
    boolean isTouched = false, isOfNumbers = true;
    for (Object each : before) {
      Object bare = isImplicit(each) ? ((Cast) each).child() : each, now = withoutCasts(bare, columns);
      isTouched |= retyped.containsKey(now);
      isOfNumbers &= isNumber(bare) && isNumber(now);
      // Spark may have rounded a decimal, to compare it with an integer.
      isOfNumbers &= !(kind(part).matches(COMPARISONS) && bare instanceof Literal && Fallible.typeOf(bare) instanceof LongType);
      parts.add(now);
    }
    if (!isTouched) {
      for (int i = 0; i < parts.size(); i++) {
        if (isImplicit(before.get(i))) parts.set(i, Fallible.withParts(before.get(i), parts.subList(i, i + 1)));
      }
      return Fallible.withParts(part, parts);
    }
    boolean keepsType = part instanceof Cast || kind(part).matches("IsNull|IsNotNull|Count|PythonUDF|" + COMPARISONS);
    boolean isKnown = kind(part).matches(OF_ANY_TYPE) || (isOfNumbers && kind(part).matches(OF_NUMBERS + "|" + COMPARISONS));
    if (kind(part).equals("Alias") && isImplicit(before.get(0))) obstacle = "a cast to the type of a view or a union";
    else if (!isKnown && !(part instanceof Cast)) obstacle = (String) Reflect.call(part, "prettyName");
    Object now = withChildren(part, parts);
    return keepsType ? now : marked(now, part);
  }

  private Object marked(Object now, Object old) {
    retyped.put(now, old);
    return now;
  }

  private boolean isImplicit(Object part) {
    return part instanceof Cast && !retyped.containsKey(part) && !((Cast) part).getTagValue(Cast.USER_SPECIFIED_CAST()).isDefined();
  }

  private static boolean isNumber(Object part) throws Exception {
    return !Reflect.test(part, "resolved") || Fallible.typeOf(part) instanceof NumericType;
  }
}
