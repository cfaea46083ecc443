import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;

/** A rollup copies each row for each of its levels. Its functions' arguments are the same in all, so fail once. */
public class RollupArguments extends Fallible {
  private final List arguments = new ArrayList();
  private Set available;

  /** The plan with those that can fail computed beneath the copying. */
  static Object beforeCopying(Object plan) throws Exception {
    return Reflect.call(plan, "transformUp", new Catalyst.Substitution() {
      Object of(Object node) throws Exception {
        boolean isRollup = Catalyst.kind(node).equals("Aggregate") && Catalyst.kind(Reflect.call(node, "child")).equals("Expand");
        return isRollup ? new RollupArguments().rewritten(node) : null;
      }
    });
  }

  Object rewritten(Object aggregate) throws Exception {
    Object expand = Reflect.call(aggregate, "child"), keys = Reflect.call(expand, "child");
    if (!kind(keys).equals("Project")) return null;
    available = ids(list(Reflect.call(keys, "child"), "output"));
    available.retainAll(ids(list(expand, "output")));
    List results = new ArrayList(), copies = new ArrayList(), columns = new ArrayList();
    for (Object each : list(aggregate, "aggregateExpressions")) results.add(overArguments(each, false));
    if (arguments.isEmpty()) return null;
    for (Object each : arguments) columns.add(((Alias) each).toAttribute());
    for (Object each : list(expand, "projections")) copies.add(joined(Reflect.items(each), columns));
    keys = withArgument(keys, 0, joined(list(keys, "projectList"), arguments));
    expand = plan("Expand", seq(copies), joined(list(expand, "output"), columns), keys);
    return withChildren(withArgument(aggregate, 1, seq(results)), Collections.singletonList(expand));
  }

  private Object overArguments(Object part, boolean isArgument) throws Exception {
    if (isArgument && isValue(part) && canFail(part) && !varies(part) && available.containsAll(ids(list(part, "references")))) {
      Alias argument = (Alias) alias(part, "_spa_argument", null);
      arguments.add(argument);
      return argument.toAttribute();
    }
    List parts = children(part);
    if (isArgument || (kind(part).equals("AggregateExpression") && parts.size() > 1)) return part; // one with a filter
    for (int i = 0; i < parts.size(); i++) parts.set(i, overArguments(parts.get(i), is(part, "aggregate.AggregateFunction")));
    return withParts(part, parts);
  }

  private static Object joined(List first, List more) throws Exception {
    first.addAll(more);
    return seq(first);
  }
}
