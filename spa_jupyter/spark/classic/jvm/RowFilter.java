import java.util.*;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/**
 * One step of a plan that drops the rows for which a value could not be computed.
 *
 * It reads results of the form `struct<value, ticket>`, where the ticket is -1 for a good row.
 * It is made of generators: Spark evaluates those once for each row, moves later filters on other
 * columns beneath them as it would have, and moves no limit and no use of the values there.
 */
public class RowFilter {
  static final String PREFIX = "__spa_";
  private static final Integer PICKLED_UDF = Integer.valueOf(100);
  private static final java.util.concurrent.atomic.AtomicLong STEPS = new java.util.concurrent.atomic.AtomicLong();

  /** What its workers report under: the data beneath it, a number of its own, and "+" if it follows another. */
  final String step;
  /** The attributes that hold the values, above the step. */
  final List values = new ArrayList();
  private final Shell.Opener opener;

  RowFilter(Object input, Shell.Opener opener) throws Exception {
    this.opener = opener;
    List leaves = new ArrayList();
    for (Object leaf : Catalyst.list(input, "collectLeaves")) leaves.add(Graph.leafHash(leaf));
    step = leaves.hashCode() + "/" + STEPS.incrementAndGet() + (followsStep(input) ? "+" : "");
  }

  /** Whether all these rows have come through a step. */
  private static boolean followsStep(Object plan) throws Exception {
    List children = Catalyst.list(plan, "children");
    if (children.size() != 1) return false;
    boolean isStep = Catalyst.kind(plan).equals("Generate") && Reflect.call(plan, "generatorOutput").toString().contains(PREFIX);
    return isStep || followsStep(children.get(0));
  }

  static DataType resultType(Object valueType) {
    return new StructType().add("value", (DataType) valueType).add("ticket", DataTypes.LongType);
  }

  /** The input, with a column for each result. Those are added to `columns`. */
  static Object evaluating(List results, Object input, List columns) throws Exception {
    boolean deterministic = true;
    for (Object result : results) deterministic &= Reflect.test(result, "deterministic");
    if (deterministic) return generate(inOneRow(results), results, input, columns);
    // Spark moves nothing across such a projection, and copies it nowhere.
    List all = Catalyst.list(input, "output");
    for (Object result : results) {
      Object named = Catalyst.alias(result, PREFIX + "result", null);
      all.add(named);
      columns.add(Reflect.call(named, "toAttribute"));
    }
    return Catalyst.plan("Project", Catalyst.seq(all), input);
  }

  /** The input without the failed rows, whose `row` columns go to the rejects. `like` is any Python function. */
  Object over(Object input, List results, List row, Object like) throws Exception {
    List tickets = new ArrayList();
    List unpacked = new ArrayList();
    for (Object result : results) {
      unpacked.add(Catalyst.expression("GetStructField", result, Integer.valueOf(0)));
      tickets.add(Catalyst.expression("GetStructField", result, Integer.valueOf(1)));
    }
    Object ticket = tickets.size() == 1 ? tickets.get(0) : Catalyst.expression("Greatest", new Object[] {Catalyst.seq(tickets)});
    Object failed = Catalyst.expression("GreaterThanOrEqual", ticket, Catalyst.expression("Literal", Long.valueOf(0L), DataTypes.LongType));
    Object function = Shell.function(Graph.REJECTS.getBytes("UTF-8"), like);
    Shell.mark(function, "rejects " + step, opener);
    Object isGood = Catalyst.expression(
        "PythonUDF", "spa_keeps_row", function, DataTypes.BooleanType, Catalyst.seqOf(ticket, onlyIf(failed, structOf(row))), PICKLED_UDF, Boolean.TRUE);
    return generate(onlyIf(isGood, inOneRow(unpacked)), unpacked, input, values);
  }

  private static Object generate(Object rows, List like, Object input, List columns) throws Exception {
    for (Object each : like) columns.add(Reflect.call(Catalyst.alias(each, PREFIX + "value", null), "toAttribute"));
    Object inline = Catalyst.expression("Inline", new Object[] {rows});
    return Catalyst.plan("Generate", inline, Catalyst.seqOf(), Boolean.FALSE, Reflect.module("scala.None"), Catalyst.seq(columns), input);
  }

  private static Object inOneRow(List expressions) throws Exception {
    List fields = new ArrayList();
    for (int i = 0; i < expressions.size(); i++) {
      fields.add(text("_" + i));
      fields.add(expressions.get(i));
    }
    Object struct = Catalyst.expression("CreateNamedStruct", new Object[] {Catalyst.seq(fields)});
    return Catalyst.expression("CreateArray", Catalyst.seqOf(new Object[] {struct}), Boolean.FALSE);
  }

  private static Object structOf(List columns) throws Exception {
    List fields = new ArrayList();
    for (Object column : columns) {
      fields.add(text((String) Reflect.call(column, "name")));
      // Python cannot read every type.
      String type = (String) Reflect.call(Reflect.call(column, "dataType"), "json");
      boolean isExotic = type.matches("(?s).*((?<!\"name\":)\"(udt|interval|interval (year|month)[a-z ]*)\"|\"keyType\":\\{).*");
      fields.add(isExotic ? Catalyst.expression("Cast", column, DataTypes.StringType, new scala.Some("UTC")) : column);
    }
    return Catalyst.expression("CreateNamedStruct", new Object[] {Catalyst.seq(fields)});
  }

  private static Object onlyIf(Object condition, Object value) throws Exception {
    return Catalyst.expression("If", condition, value, Catalyst.expression("Literal", null, Reflect.call(value, "dataType")));
  }

  private static Object text(String text) throws Exception {
    return Catalyst.expression("Literal", org.apache.spark.unsafe.types.UTF8String.fromString(text), DataTypes.StringType);
  }
}
