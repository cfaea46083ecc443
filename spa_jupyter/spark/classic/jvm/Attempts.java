import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.ObjectType;

/** Evaluates an expression so that it does not fail. */
public class Attempts extends Fallible {
  /** Null where it fails. It must hold no UDF or subquery. */
  public static Object caught(Object expression) throws Exception {
    Expression plain = plain(expression);
    if (RowTester.buildsMaps(plain)) return TestProgram.attempt(plain);
    // Spark lifts a repeated subexpression out of a `try`, but not out of a branch that it cannot foresee.
    Object holder = new Literal(new AtomicReference(""), new ObjectType(AtomicReference.class));
    Object always = expression("IsNotNull", expression("objects.Invoke", holder, "get", new ObjectType(String.class)));
    return expression("If", always, expression("TryEval", plain), nullLike(plain));
  }
}
