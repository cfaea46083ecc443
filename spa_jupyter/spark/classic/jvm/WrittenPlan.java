import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;

/**
 * Gives back the user's own plan for one whose steps only skip rows, with a filter for those rows.
 * Any other row still fails in such a step, where a search could not see it.
 */
public class WrittenPlan extends Fallible {
  private final DropStep.Rules rules;
  private final Map sources = new IdentityHashMap();

  private WrittenPlan(DropStep.Rules rules) {
    this.rules = rules;
  }

  /** Null if it has no such step. A micro-batch's plan has other sources than the one that was rewritten. */
  static Object of(Object plan) throws Exception {
    DropStep.Rules rules = skippingRules(plan);
    if (rules == null) return null;
    WrittenPlan written = new WrittenPlan(rules);
    return written.noteSources(rules.rewritten, plan) ? written.restored(rules.written) : null;
  }

  private static DropStep.Rules skippingRules(Object plan) throws Exception {
    DropStep step = DropStep.at(plan);
    DropStep.Rules found = step == null || step.rules.ignores ? null : step.rules;
    for (Object child : list(plan, "children")) if (found == null) found = skippingRules(child);
    for (Object query : list(plan, "subqueries")) if (found == null) found = skippingRules(query);
    return found;
  }

  /** Walks both side by side, and says whether they differ in nothing else. */
  private boolean noteSources(Object before, Object now) throws Exception {
    List old = list(before, "children"), inputs = list(now, "children");
    if (old.isEmpty()) {
      if (before != now) sources.put(Reflect.call(before, "output"), now);
      return true;
    }
    // A micro-batch is searched without its watermark.
    if (kind(before).equals("EventTimeWatermark") && !kind(now).equals(kind(before))) return noteSources(old.get(0), now);
    if (!kind(before).equals(kind(now)) || old.size() != inputs.size()) return false;
    for (int i = 0; i < old.size(); i++) if (!noteSources(old.get(i), inputs.get(i))) return false;
    return true;
  }

  private Object restored(Object node) throws Exception {
    List children = list(node, "children");
    if (children.isEmpty()) return sourceFor(node);
    boolean canFail = false;
    for (Object each : list(node, "expressions")) canFail |= canFail(each);
    for (int i = 0; i < children.size(); i++) children.set(i, canFail ? withoutSkipped(restored(children.get(i))) : restored(children.get(i)));
    return withChildren(node, children);
  }

  private Object sourceFor(Object leaf) throws Exception {
    List output = list(leaf, "output");
    for (Object each : sources.keySet()) {
      if (!output.isEmpty() && ids(Reflect.items(each)).equals(ids(output))) return DropPlan.withOutput(sources.get(each), output);
    }
    return leaf;
  }

  private Object withoutSkipped(Object rows) throws Exception {
    List columns = list(rows, "output"), skipped = new ArrayList();
    Set names = new HashSet();
    for (Object each : columns) names.add(((Attribute) each).name());
    for (Object row : rules.skipped) if (names.containsAll(((Map) row).keySet())) skipped.add(row);
    return skipped.isEmpty() ? rows : plan("Filter", expression("Not", DropStep.isAmong(skipped, columns, columns)), rows);
  }
}
