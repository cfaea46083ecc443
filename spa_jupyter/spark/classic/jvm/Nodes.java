import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;

/** The other end of `nodes.py`: holds what Python knows by number, and carries out its commands. */
public class Nodes extends Catalyst {
  /** Python chooses the negative numbers. */
  private final Map numbered = new HashMap();

  public synchronized int hold(Object value) {
    int number = numbered.size();
    numbered.put(Integer.valueOf(number), value);
    return number;
  }

  /** Each command has the number of its result, a method, its target (null for this) and its arguments. */
  public synchronized Object fetch(String commands, int number) throws Exception {
    for (Object each : (List) Reflect.fromJson(commands, List.class)) {
      List command = (List) each;
      Object target = command.get(2) == null ? this : decoded(command.subList(2, 3))[0];
      numbered.put(command.get(0), Reflect.call(target, (String) command.get(1), decoded(command.subList(3, command.size()))));
    }
    return valueOf(Integer.valueOf(number));
  }

  private Object valueOf(Object number) {
    if (!numbered.containsKey(number)) throw new NoSuchElementException("an earlier command failed");
    return numbered.get(number);
  }

  private Object[] decoded(List arguments) throws Exception {
    Object[] values = arguments.toArray();
    for (int i = 0; i < values.length; i++) {
      if (values[i] instanceof Map) values[i] = valueOf(((Map) values[i]).get("number"));
      else if (values[i] instanceof List) values[i] = seqOf(decoded((List) values[i]));
    }
    return values;
  }

  /** JSON: the numbers of a collection's items, and the facts of each and, in expressions, of all its parts. */
  public String describe(Object collection) throws Exception {
    List facts = new ArrayList();
    List numbers = describeAll(collection, facts);
    return Reflect.json(new Object[] {numbers, facts});
  }

  private List describeAll(Object collection, List facts) throws Exception {
    List numbers = new ArrayList();
    for (Object item : Reflect.items(collection)) {
      Integer number = Integer.valueOf(hold(item));
      numbers.add(number);
      Map fact = new HashMap();
      fact.put("number", number);
      fact.put("kind", kind(item));
      if (item instanceof Expression) {
        Expression expression = (Expression) item;
        fact.put("children", describeAll(expression.children(), facts));
        fact.put("kinds", ownKinds(item));
        fact.put("is_deterministic", Boolean.valueOf(expression.deterministic()));
        List references = new ArrayList();
        for (Object each : Reflect.items(expression.references())) references.add(idOf(each));
        fact.put("references", references);
        if (item instanceof Attribute || item instanceof Alias) fact.put("id", idOf(item));
      }
      facts.add(fact);
    }
    return numbers;
  }

  private static Long idOf(Object named) {
    boolean hasNone = named instanceof Attribute && !((Attribute) named).resolved();
    return hasNone ? null : Long.valueOf(((NamedExpression) named).exprId().id());
  }

  public Object construct(String name, Object arguments) throws Exception {
    return make(name, Reflect.items(arguments).toArray());
  }

  /** The plan with other leaves, in its subqueries too. */
  public Object withLeaves(Object plan, Object leaves, Object replacements) throws Exception {
    final List before = Reflect.items(leaves), after = Reflect.items(replacements);
    return Reflect.call(plan, "transformUpWithSubqueries", new Catalyst.Substitution() {
      Object of(Object node) {
        int place = before.indexOf(node);
        return place < 0 ? null : after.get(place);
      }
    });
  }

  public Object withJoinConditions(Object plan) throws Exception {
    return new CommaJoins().withConditions(plan);
  }

  public byte[] command(Object udf) throws Exception {
    return Shell.originalBytes(Reflect.call(udf, "func"));
  }

  public int identity(Object value) {
    return System.identityHashCode(value);
  }

  public Object module(String name) throws Exception {
    return Reflect.module(name);
  }

  /** JSON: the id and name of each attribute. */
  public String attributes(Object attributes) throws Exception {
    List found = new ArrayList();
    for (Object each : Reflect.items(attributes)) {
      found.add(new Object[] {idOf(each), ((NamedExpression) each).name()});
    }
    return Reflect.json(found);
  }

  public Object plain(Object expression) throws Exception {
    return Fallible.plain(expression);
  }
}
