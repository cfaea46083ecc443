import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BoundReference;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** What one `RowTester` is to do, and the expression, of stock Spark's classes, that calls it on executors. */
public class TestProgram extends Fallible {
  /** `bridge.py` writes the class's source here. */
  private static final String TESTER = "@source RowTester";
  /** The first two slots hold the partition's index and the row's marks. */
  private static final int FIRST_SLOT = 2;

  private final Map slots = new HashMap();
  private final List inputs = new ArrayList();
  final List tests = new ArrayList(), shownColumns = new ArrayList();

  /** Give every input before any other slot is asked for. */
  void input(Attribute column) {
    if (!slots.containsKey(column.exprId())) inputs.add(column);
    slotOf(column);
  }

  int slotOf(Attribute column) {
    if (!slots.containsKey(column.exprId())) slots.put(column.exprId(), Integer.valueOf(FIRST_SLOT + slots.size()));
    return ((Integer) slots.get(column.exprId())).intValue();
  }

  Expression reference(Attribute column) {
    return new BoundReference(slotOf(column), column.dataType().asNullable(), true);
  }

  /** A struct of the row's marks and of `outputs`, or null where a condition drops the row. */
  Expression call(Object marks, List tests, List shownColumns, List outputs, Object reports, int probe, int keptRows) throws Exception {
    // A search's call is not deterministic to Spark, which so neither copies it nor moves a filter across it.
    boolean isRandom = false;
    for (Object test : tests) isRandom |= reports != null || !((Expression) ((Object[]) test)[1]).deterministic();
    int[] given = new int[outputs.size()];
    StructField[] fields = new StructField[given.length + 1];
    fields[0] = DataTypes.createStructField("marks", DataTypes.LongType, true);
    for (int i = 0; i < given.length; i++) {
      given[i] = slotOf((Attribute) outputs.get(i));
      fields[i + 1] = DataTypes.createStructField("c" + i, typeOf(outputs.get(i)).asNullable(), true);
    }
    // Each task deserializes its own copy, so this holds the task's tester once its first row has made one.
    AtomicReference holder = new AtomicReference();
    Object[] program = {holder, reports, Integer.valueOf(probe), Integer.valueOf(FIRST_SLOT + slots.size()), tests.toArray(),
        given, shownColumns.toArray(), Integer.valueOf(keptRows)};
    Object tester = Shipping.instance(TESTER, "new RowTester(given)", holder, program, scala.Function1.class);

    List values = new ArrayList(Arrays.asList(new Object[] {isRandom ? expression("SparkPartitionID") : number(0), marks})), row = new ArrayList();
    values.addAll(inputs);
    for (Object value : values) {
      row.add(text("c" + row.size()));
      row.add(value);
    }
    return Shipping.invoke(tester, "apply", DataTypes.createStructType(fields), expression("CreateNamedStruct", seq(row)));
  }

  static Expression field(Object struct, int number) {
    return new GetStructField((Expression) struct, number, scala.Option.apply(null));
  }

  /** Null where the expression fails, for one that Spark's own `try` would leave in a bad state. */
  static Expression attempt(Expression plain) throws Exception {
    TestProgram program = new TestProgram();
    for (Object each : attributesIn(plain, new ArrayList())) program.input((Attribute) each);
    int[] reads = new int[program.inputs.size()];
    for (int i = 0; i < reads.length; i++) reads[i] = FIRST_SLOT + i;
    Attribute result = (Attribute) Reflect.call(alias(plain, "result", null), "toAttribute");
    program.tests.add(new Object[] {Integer.valueOf(program.slotOf(result)), program.bound(plain), reads, new int[0], null});
    return field(program.call(new Literal(Long.valueOf(0), DataTypes.LongType), program.tests, program.shownColumns, Collections.singletonList(result), null, 0, 0), 1);
  }

  /** With each column read from its slot. */
  Expression bound(Object plain) throws Exception {
    if (plain instanceof Attribute) return reference((Attribute) plain);
    List parts = children(plain);
    for (int i = 0; i < parts.size(); i++) parts.set(i, bound(parts.get(i)));
    return withParts(plain, parts);
  }
}
