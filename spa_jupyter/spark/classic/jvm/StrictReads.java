import java.util.*;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.types.*;

/** Turns a FAILFAST reader into a permissive one, under a step that fails on each line that it would refuse. */
public class StrictReads extends FileReaders {
  /** Null unless `guarded` has made one. */
  DropStep step;
  private final Object leaf;
  private final Set needed;

  StrictReads(Object leaf, Set needed) {
    this.leaf = leaf;
    this.needed = needed;
  }

  /** The same columns. The leaf itself unless it is strict. The reader has the `conditions` of the filter above it. */
  Object guarded(DropStep.Rules rules, List conditions) throws Exception {
    if (!isStrict(leaf)) return leaf;
    Object files = filesOf(leaf);
    Map options = optionsOf(files);
    String format = kind(Reflect.call(files, "fileFormat")).replace("FileFormat", "").toLowerCase(Locale.ROOT);
    // Such a file is one record, and nobody can count the rows in it.
    if (!format.matches("csv|json|xml") || (format.equals("json") && "true".equalsIgnoreCase((String) options.get("multiline")))) return leaf;
    StructType schema = (StructType) Reflect.call(files, "dataSchema");
    Object own = options.get("columnnameofcorruptrecord");
    if (own == null) own = Reflect.call(Reflect.call(Reflect.call(rules.session, "sessionState"), "conf"), "columnNameOfCorruptRecord");
    List names = Arrays.asList(schema.fieldNames()), output = list(leaf, "output"), read = new ArrayList(), passed = new ArrayList();
    Map renamed = new HashMap();
    Object text = null;
    for (Object column : output) {
      Object name = Reflect.call(column, "name");
      boolean isParsed = needed.contains(id(column)) && names.contains(name) && !name.equals(own);
      read.add(isParsed ? Reflect.call(column, "newInstance") : column);
      if (name.equals(own) && names.contains(name)) text = column;
      if (!isParsed) continue;
      passed.add(read.get(read.size() - 1));
      renamed.put(Reflect.call(column, "canonicalized"), read.get(read.size() - 1));
    }
    if (passed.isEmpty() && format.equals("csv")) return leaf; // it parses nothing
    List added = new ArrayList();
    if (text == null) added.add(text = hidden("line"));
    Object isBad = expression("IsNotNull", text);
    if (passed.isEmpty()) { // Spark refuses a query of the malformed lines alone
      added.add(hidden("absent"));
      isBad = expression("And", isBad, expression("IsNull", added.get(added.size() - 1)));
    }
    for (Object column : added) schema = schema.add((String) Reflect.call(column, "name"), DataTypes.StringType);
    read.addAll(added);
    options.put("mode", "PERMISSIVE");
    options.put("columnnameofcorruptrecord", Reflect.call(text, "name"));
    Object permissive = withArgument(withArgument(leaf, 0, copy(files, schema, options)), 1, seq(read));

    Object yes = literal(Boolean.TRUE, DataTypes.BooleanType);
    for (Object condition : conditions) {
      // The parser skips a line that its filter rules out. A field that it cannot parse is null here.
      if (!Pushdown.isAppliedByReader(condition, leaf) || canFail(condition) || kinds(condition).matches(".*(IsNotNull|EqualNullSafe).*")) continue;
      isBad = expression("And", isBad, expression("Coalesce", seqOf(FailingParts.replaced(condition, renamed), yes)));
    }
    DropStep.Part part = new DropStep.Part();
    part.expression = part.test = isBad;
    part.text = "read." + format;
    part.identity = UUID.nameUUIDFromBytes((Graph.leafHash(leaf) + conditions.toString().replaceAll("#\\d+", "")).getBytes("UTF-8")).toString();
    part.isLine = true;
    part.row = new ArrayList(passed);
    part.row.add(alias(text, DropStep.LINE, null));
    Object message = expression("Concat", seqOf(Fallible.text("[MALFORMED_RECORD_IN_PARSING] This record does not fit the schema: "), text));
    Object sound = DropStep.struct(new Object[] {yes});
    step = new DropStep(rules, permissive);
    step.add(expression("If", isBad, DropStep.raising(message, yes), yes), expression("If", isBad, nullLike(sound), sound), Collections.singletonList(part));
    for (int i = 0; i < output.size(); i++) {
      Attribute column = (Attribute) output.get(i);
      if (renamed.containsKey(column.canonicalized())) output.set(i, Evaluation.named(step.value(column, false), column));
    }
    Object plan = step.build(passed);
    if (step.counted != null) output.add(step.counted);
    return plan("Project", seq(output), plan);
  }

  private static Object hidden(String name) throws Exception {
    return Reflect.call(alias(literal(null, DataTypes.StringType), RowFilter.PREFIX + name, null), "toAttribute");
  }
}
