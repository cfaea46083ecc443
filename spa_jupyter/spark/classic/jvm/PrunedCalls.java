import java.util.*;

/**
 * Asks the optimizer which calls of a function it removes, such as one in a sort beneath a count.
 *
 * Each distinct call first gets a name of its own, or one that is merged with another would seem gone.
 */
public class PrunedCalls {
  /** Their result ids. The calls that fill a cache are never among them. */
  static Set of(Object dataset) throws Exception {
    final Map names = new HashMap();
    final Map calls = new HashMap();
    Object plan = Catalyst.withCachedData(dataset);
    Object named = Reflect.call(plan, "transformAllExpressionsWithSubqueries", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        if (!Catalyst.kind(expression).equals("PythonUDF")) return null;
        Object key = Catalyst.keyOf(expression);
        if (!names.containsKey(key)) names.put(key, "call " + names.size());
        Object name = names.get(key);
        if (!calls.containsKey(name)) calls.put(name, new HashSet());
        ((Set) calls.get(name)).add(Reflect.call(expression, "resultId"));
        return Catalyst.replacing(expression, Reflect.call(expression, "name"), name);
      }
    });
    Set pruned = new HashSet();
    if (calls.isEmpty()) return pruned;
    final Set kept = new HashSet();
    Object optimizer = Reflect.call(Reflect.call(Reflect.call(dataset, "sparkSession"), "sessionState"), "optimizer");
    Reflect.call(Reflect.call(optimizer, "execute", named), "transformAllExpressionsWithSubqueries", new Catalyst.Substitution() {
      Object of(Object expression) throws Exception {
        Set ids = Catalyst.kind(expression).equals("PythonUDF") ? (Set) calls.get(Reflect.call(expression, "name")) : null;
        if (ids != null) kept.addAll(ids);
        return null;
      }
    });
    for (Object ids : calls.values()) pruned.addAll((Set) ids);
    pruned.removeAll(kept);
    return pruned;
  }
}
