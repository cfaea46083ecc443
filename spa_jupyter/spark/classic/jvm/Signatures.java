import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;

/** Knows an expression again after Spark's rules have put columns' definitions in their places. */
public class Signatures extends Fallible {
  private final Map definitions = new HashMap(), numbers = new HashMap(), known = new IdentityHashMap();
  /** The operators of the analyzed plan, sources first. */
  final List steps = new ArrayList();
  private Map bySignature, byIdentity;

  Signatures(Object analyzed) throws Exception {
    add(analyzed);
  }

  private void add(Object step) throws Exception {
    for (Object child : list(step, "children")) add(child);
    for (Object subquery : list(step, "subqueries")) add(subquery);
    steps.add(step);
    for (Object each : list(step, "expressions")) if (each instanceof Alias) define(idOf(each), ((Alias) each).child());
  }

  void define(Object id, Expression value) throws Exception {
    if (definitions.containsKey(id)) return;
    for (Object each : attributesIn(value, new ArrayList())) if (idOf(each).equals(id)) return;
    definitions.put(id, value);
  }

  Integer of(Object expression) throws Exception {
    if (known.containsKey(expression)) return (Integer) known.get(expression);
    Object definition = expression instanceof Attribute ? definitions.get(idOf(expression)) : null;
    Integer number = definition != null ? of(definition) : numberOf(expression);
    known.put(expression, number);
    return number;
  }

  private Integer numberOf(Object expression) throws Exception {
    List key = new ArrayList();
    if (expression instanceof Attribute) key.add(idOf(expression));
    else {
      key.add(expression.getClass());
      for (Object child : children(expression)) key.add(of(child));
      for (Object each : Reflect.items(((scala.Product) expression).productIterator())) {
        boolean isPart = each instanceof org.apache.spark.sql.catalyst.trees.TreeNode || each instanceof scala.collection.Iterable;
        if (!isPart && !(each instanceof scala.Option)) key.add(each);
      }
    }
    if (!numbers.containsKey(key)) numbers.put(key, Integer.valueOf(numbers.size()));
    return (Integer) numbers.get(key);
  }

  /** The operator of the analyzed plan that holds this, and the very expression there. Null if it has none. */
  Object[] placeOf(Expression written) throws Exception {
    if (bySignature == null) {
      bySignature = new LinkedHashMap();
      byIdentity = new IdentityHashMap();
      for (Object step : steps) for (Object each : list(step, "expressions")) index(step, each);
    }
    if (byIdentity.containsKey(written)) return (Object[]) byIdentity.get(written);
    if (bySignature.containsKey(of(written))) return (Object[]) bySignature.get(of(written));
    // A copy, for a CTE or a side of a union, reads other columns. It keeps the origin, which SQL text and Spark 4 give each part.
    Object[] found = null;
    for (Object each : bySignature.values()) {
      Expression part = (Expression) ((Object[]) each)[1];
      if (part.getClass() != written.getClass() || part.origin() != written.origin() || !part.dataType().equals(written.dataType())) continue;
      if (found != null) return null;
      found = (Object[]) each;
    }
    return found;
  }

  private void index(Object step, Object part) throws Exception {
    List children = children(part);
    if (children.isEmpty() && !is(part, "SubqueryExpression")) return;
    Object[] place = {step, part};
    if (!byIdentity.containsKey(part)) byIdentity.put(part, place);
    if (!bySignature.containsKey(of(part))) bySignature.put(of(part), place);
    for (Object child : children) index(step, child);
  }
}
