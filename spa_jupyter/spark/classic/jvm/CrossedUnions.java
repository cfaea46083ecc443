import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Cast;

/** The columns that a union by position puts under the name of another of their side's columns. */
public class CrossedUnions extends Fallible {
  /** By a column's id, the pairs of names that its union crosses. */
  private final Map crossed = new HashMap();

  CrossedUnions(List steps) throws Exception {
    for (Object step : steps) {
      List sides = kind(step).equals("Union") ? list(step, "children") : new ArrayList();
      for (int i = 1; i < sides.size(); i++) compare(sides.get(0), sides.get(i));
    }
  }

  private void compare(Object first, Object other) throws Exception {
    List ours = list(first, "output"), theirs = list(other, "output"), ourNames = names(ours), theirNames = names(theirs), pairs = new ArrayList();
    for (int i = 0; i < ours.size(); i++) {
      if (ourNames.get(i).equals(theirNames.get(i)) || !ourNames.contains(theirNames.get(i)) || !theirNames.contains(ourNames.get(i))) continue;
      pairs.add(new Object[] {((Attribute) ours.get(i)).name(), ((Attribute) theirs.get(i)).name()});
      crossed.put(idOf(theirs.get(i)), pairs);
      addWidened(first, i, pairs);
      addWidened(other, i, pairs);
    }
  }

  /** Spark casts both sides to one type. */
  private void addWidened(Object side, int place, List pairs) throws Exception {
    Object item = kind(side).equals("Project") ? list(side, "projectList").get(place) : null;
    if (!(item instanceof Alias) || !(((Alias) item).child() instanceof Cast)) return;
    Cast cast = (Cast) ((Alias) item).child();
    if (cast.child() instanceof Attribute && cast.getTagValue(Cast.USER_SPECIFIED_CAST()).isEmpty()) crossed.put(idOf(cast.child()), pairs);
  }

  private static List names(List columns) {
    List names = new ArrayList();
    for (Object each : columns) names.add(((Attribute) each).name().toLowerCase(Locale.ROOT));
    return names;
  }

  /** Null unless the column is one of them, or is made from one. */
  Object behind(StepColumn column, Set seen) {
    if (crossed.isEmpty() || !seen.add(column)) return null;
    Object pairs = column.attribute == null ? null : crossed.get(column.attribute.exprId());
    for (Object each : column.sources) if (pairs == null) pairs = behind((StepColumn) each, seen);
    return pairs;
  }
}
