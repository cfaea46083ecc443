import java.util.*;
import java.util.regex.Pattern;

/**
 * Which columns of an analyzed plan Spark computes, and which more it could compute with no risk.
 *
 * A column that nobody reads is pruned with the errors that it holds, so a rewrite must not wake it.
 */
public class ColumnUse {
  private static final String INFALLIBLE =
      "AttributeReference|Literal|Alias|UpCast|Concat|ConcatWs|Upper|Lower|StringTrim|Substring|Length|If|CaseWhen|Coalesce"
          + "|And|Or|Not|In|IsNull|IsNotNull|EqualTo|EqualNullSafe|(Less|Greater)Than(OrEqual)?"
          + "|CreateNamedStruct|CreateArray|GetStructField|AggregateExpression|Count|Min|Max";

  private final Map cteColumns = new HashMap();
  private final Map harmless = new IdentityHashMap();
  /** False once a file has turned out to hold a column that cannot be read. */
  final boolean readsUnused;

  ColumnUse(boolean readsUnused) {
    this.readsUnused = readsUnused;
  }

  /** The ids of the columns that an action reads, given the text that names them. Null names all. */
  static Set namedIn(String text, Object plan) throws Exception {
    Set found = new HashSet();
    for (Object column : Catalyst.list(plan, "output")) {
      String word = "(?iu)(?<!\\w)" + Pattern.quote((String) Reflect.call(column, "name")) + "(?!\\w)";
      if (text == null || Pattern.compile(word).matcher(text).find()) found.add(Catalyst.id(column));
    }
    return found;
  }

  /** The expressions that name an operator's new columns, or null if it is not of that sort. */
  static List namedExpressions(Object plan) throws Exception {
    String kind = Catalyst.kind(plan);
    if (kind.equals("Project")) return Catalyst.list(plan, "projectList");
    if (kind.equals("Aggregate")) return Catalyst.list(plan, "aggregateExpressions");
    return kind.equals("Window") ? Catalyst.list(plan, "windowExpressions") : null;
  }

  /** The operator's expressions that are evaluated when only the `needed` columns are read. */
  static List evaluated(Object plan, Set needed) throws Exception {
    List found = new ArrayList();
    if (Catalyst.kind(plan).equals("Expand")) { // of a rollup or an unpivot
      Set positions = positions(plan, needed);
      for (Object projection : Catalyst.list(plan, "projections")) {
        List expressions = Reflect.items(projection);
        for (Object position : positions) found.add(expressions.get(((Integer) position).intValue()));
      }
      return found;
    }
    List named = namedExpressions(plan);
    if (named == null) return Catalyst.list(plan, "expressions");
    if (Catalyst.kind(plan).equals("Aggregate")) found.addAll(Catalyst.list(plan, "groupingExpressions"));
    for (Object each : named) if (needed.contains(Catalyst.id(each))) found.add(each);
    return found;
  }

  /** A reference to a CTE must be shown here before its definition is asked about. */
  void note(Object plan, Set needed) throws Exception {
    if (!Catalyst.kind(plan).equals("CTERelationRef")) return;
    Object id = Reflect.call(plan, "cteId");
    if (!cteColumns.containsKey(id)) cteColumns.put(id, new HashSet());
    ((Set) cteColumns.get(id)).addAll(positions(plan, needed));
  }

  /** The columns that are read of one child. */
  Set neededOf(Object child, Object plan, Set needed) throws Exception {
    String kind = Catalyst.kind(plan);
    if (kind.matches("Distinct|Except|Intersect|UnionLoop")) return Catalyst.ids(Catalyst.list(child, "output"));
    if (kind.equals("Union")) return at(child, positions(plan, needed));
    if (kind.equals("CTERelationDef")) {
      Set positions = (Set) cteColumns.get(Reflect.call(plan, "id"));
      return positions == null ? new HashSet() : at(child, positions);
    }
    Set found = Catalyst.references(evaluated(plan, needed));
    if (namedExpressions(plan) == null && !kind.equals("Expand")) found.addAll(Catalyst.ids(Catalyst.list(plan, "references")));
    found.addAll(needed);
    return found;
  }

  /** The columns that can be read though the query reads none of them. */
  Set harmless(Object plan) throws Exception {
    if (!harmless.containsKey(plan)) harmless.put(plan, findHarmless(plan));
    return (Set) harmless.get(plan);
  }

  private Set findHarmless(Object plan) throws Exception {
    List children = Catalyst.list(plan, "children");
    Set found = new HashSet();
    if (children.isEmpty()) {
      return !readsUnused || Catalyst.kind(plan).equals("CTERelationRef") || parsesStrictly(plan) ? found : Catalyst.ids(Catalyst.list(plan, "output"));
    }
    // One more column would change what a stream keeps as its state.
    if (Catalyst.joinsStreams(plan) || (Catalyst.kind(plan).equals("Aggregate") && Reflect.test(plan, "isStreaming"))) return found;
    if (Catalyst.kind(plan).equals("Union")) {
      Set positions = positions(children.get(0), harmless(children.get(0)));
      for (Object child : children) positions.retainAll(positions(child, harmless(child)));
      return at(plan, positions);
    }
    for (Object child : children) found.addAll(harmless(child));
    if (!Catalyst.kind(plan).equals("Expand")) found.addAll(Catalyst.ids(Catalyst.list(plan, "producedAttributes")));
    List named = namedExpressions(plan);
    for (Object each : named == null ? new ArrayList() : named) {
      boolean isHarmless = cannotFail(each) && found.containsAll(Catalyst.ids(Catalyst.list(each, "references")));
      if (isHarmless) found.add(Catalyst.id(each));
      else found.remove(Catalyst.id(each));
    }
    return found;
  }

  private static boolean cannotFail(Object expression) throws Exception {
    String[] kinds = Catalyst.kinds(expression).split(" ");
    for (int i = 0; i < kinds.length; i++) if (!kinds[i].matches(INFALLIBLE)) return false;
    return true;
  }

  /** Which lines or files such a reader takes for malformed depends on the columns that it is asked for. */
  private static boolean parsesStrictly(Object leaf) throws Exception {
    if (!Catalyst.kind(leaf).equals("LogicalRelation")) return false;
    Object relation = Reflect.call(leaf, "relation");
    if (!Catalyst.kind(relation).equals("HadoopFsRelation")) return false;
    String described = (Reflect.call(relation, "options") + " " + Reflect.call(relation, "dataSchema")).toLowerCase();
    Object skipsFiles = Reflect.call(Reflect.call(Reflect.call(Reflect.call(relation, "sparkSession"), "sessionState"), "conf"), "ignoreCorruptFiles");
    return Boolean.TRUE.equals(skipsFiles) || described.matches("(?s).*(mode -> (dropmalformed|failfast)|corrupt_?record|ignorecorruptfiles -> true).*");
  }

  private static Set positions(Object plan, Set ids) throws Exception {
    List output = Catalyst.list(plan, "output");
    Set found = new HashSet();
    for (int i = 0; i < output.size(); i++) if (ids.contains(Catalyst.id(output.get(i)))) found.add(Integer.valueOf(i));
    return found;
  }

  private static Set at(Object plan, Set positions) throws Exception {
    List output = Catalyst.list(plan, "output");
    Set found = new HashSet();
    for (Object position : positions) found.add(Catalyst.id(output.get(((Integer) position).intValue())));
    return found;
  }
}
