import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.ObjectType;

/** Expressions, of stock Spark's classes, by which executors compile a class of Spa's and call it. */
public class Shipping extends Catalyst {
  /**
   * The task's instance of the class with this source: what `holder` has, or else what `making` gives.
   * That is Java code, in which `given` is the array. Spark keeps what it compiles, so an executor does that once.
   */
  static Expression instance(String source, String making, Object holder, Object[] given, Class type) throws Exception {
    String body = source.replace("\npublic class ", "\npublic Object generate(Object[] given) { return " + making + "; } public static class ");
    Object code = expression("codegen.CodeAndComment", body, Reflect.call(Reflect.module("scala.collection.immutable.Map"), "empty"));
    Object both = expression("objects.StaticInvoke", Class.forName(EXPRESSIONS + "codegen.CodeGenerator"), new ObjectType(scala.Tuple2.class),
        "compile", seqOf(held(code)), seqOf(), Boolean.FALSE);
    Object compiled = invoke(both, "_1", new ObjectType(Class.forName(EXPRESSIONS + "codegen.GeneratedClass")));
    DataType own = new ObjectType(type);
    return (Expression) expression("Coalesce", seqOf(invoke(held(holder), "get", own), invoke(compiled, "generate", own, held(given))));
  }

  static Expression held(Object value) {
    return new Literal(value, new ObjectType(value.getClass()));
  }

  static Expression invoke(Object target, String method, DataType type, Object... arguments) throws Exception {
    return (Expression) expression("objects.Invoke", target, method, type, seqOf(arguments), seqOf(), Boolean.FALSE);
  }
}
