import java.util.*;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/**
 * One step of a plan that drops the rows for which a value could not be computed.
 *
 * It reads results of the form `struct<value, ticket>`, where the ticket is null for a good row.
 * It is made of generators: Spark evaluates those once for each row, moves later filters on other
 * columns beneath them as it would have, and moves no limit and no use of the values there.
 */
public class RowFilter {
  static final String PREFIX = "__spa_";
  /** `bridge.py` writes the class's source here. */
  private static final String KEEPER = "@source RowKeeper";
  /** Each task gets its own copy, to hold its `RowKeeper`. All steps share it, so that equal plans stay equal. */
  private static final Object HOLDER = new java.util.concurrent.atomic.AtomicReference();
  private static final java.util.concurrent.atomic.AtomicLong STEPS = new java.util.concurrent.atomic.AtomicLong();

  /** What its workers report under: the data beneath it, a number of its own, and "+" if it follows another. */
  final String step;
  /** The attributes that hold the values, above the step. */
  final List values = new ArrayList();

  RowFilter(Object input) throws Exception {
    List leaves = new ArrayList();
    for (Object leaf : Catalyst.list(input, "collectLeaves")) leaves.add(Graph.leafHash(leaf));
    step = leaves.hashCode() + "/" + STEPS.incrementAndGet() + (followsStep(input) ? "+" : "");
  }

  /** Whether all these rows have come through a step. */
  private static boolean followsStep(Object plan) throws Exception {
    List children = Catalyst.list(plan, "children");
    if (children.size() != 1) return false;
    return generates(plan, "") || followsStep(children.get(0));
  }

  /** Whether it is a generator of Spa's, with a column whose own name starts so. */
  static boolean generates(Object plan, String column) throws Exception {
    return Catalyst.kind(plan).equals("Generate") && Reflect.call(plan, "generatorOutput").toString().contains(PREFIX + column);
  }

  static DataType resultType(Object valueType) {
    return new StructType().add("value", (DataType) valueType).add("ticket", DataTypes.BinaryType);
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

  /**
   * The input without the failed rows, whose `row` columns go to the rejects. `like` is any Python function.
   * `arguments` are those that the worker's rejects have as they are.
   */
  Object over(Object input, List results, List row, Object like, List arguments) throws Exception {
    List tickets = new ArrayList();
    List unpacked = new ArrayList();
    for (Object result : results) {
      unpacked.add(Catalyst.expression("GetStructField", result, Integer.valueOf(0)));
      tickets.add(Catalyst.expression("GetStructField", result, Integer.valueOf(1)));
    }
    Object ticket = Catalyst.expression("Coalesce", new Object[] {Catalyst.seq(tickets)});
    Map sentByWorker = new TreeMap(), header = new TreeMap();
    for (int i = 0; i < row.size(); i++) {
      for (int j = 0; j < arguments.size(); j++) {
        boolean isText = Reflect.call(row.get(i), "dataType").equals(DataTypes.StringType);
        if (isText && Boolean.TRUE.equals(Reflect.call(row.get(i), "semanticEquals", arguments.get(j)))) sentByWorker.put(Integer.valueOf(i), Integer.valueOf(j));
      }
    }
    Object whole = structOf(row, sentByWorker.keySet());
    DataType schema = (DataType) Reflect.call(whole, "dataType");
    header.put("schema", schema.json());
    header.put("arguments", sentByWorker);
    Object both = Catalyst.expression("CreateNamedStruct", new Object[] {Catalyst.seqOf(text("ticket"), ticket, text("row"), whole)});
    Object[] given = {HOLDER, Reflect.call(like, "accumulator")};
    Object keeper = Shipping.instance(KEEPER, "RowKeeper.of(given)", HOLDER, given, scala.Function2.class);
    Object keeps = Shipping.invoke(keeper, "apply", DataTypes.BooleanType, Shipping.held(new scala.Tuple2(schema, Reflect.json(header))), both);
    Object isGood = Catalyst.expression("Or", Catalyst.expression("IsNull", ticket), keeps);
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

  private static Object structOf(List columns, Set leftNull) throws Exception {
    List fields = new ArrayList();
    for (Object column : columns) {
      boolean isNull = leftNull.contains(Integer.valueOf(fields.size() / 2));
      fields.add(text((String) Reflect.call(column, "name")));
      // Python cannot read every type.
      String type = (String) Reflect.call(Reflect.call(column, "dataType"), "json");
      boolean isExotic = type.matches("(?s).*((?<!\"name\":)\"(udt|interval|interval (year|month)[a-z ]*)\"|\"keyType\":\\{).*");
      if (isExotic) column = Catalyst.expression("Cast", column, DataTypes.StringType, new scala.Some("UTC"));
      fields.add(isNull ? Catalyst.expression("Literal", null, DataTypes.StringType) : column);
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
