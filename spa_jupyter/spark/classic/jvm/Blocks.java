/** Takes the blocks in which tasks have set their rejects aside. */
public class Blocks {
  static Object bytesTag() throws Exception {
    return Reflect.call(Reflect.module("scala.reflect.ClassTag"), "apply", byte[].class);
  }

  /** Call it as soon as the task has ended, since its executor may not last. */
  public byte[] taken(String name) throws Exception {
    Object environment = org.apache.commons.lang3.reflect.FieldUtils.readField(Reflect.module("org.apache.spark.SparkEnv"), "env", true);
    Object blocks = Reflect.field(environment, "blockManager"), id = org.apache.spark.storage.BlockId.apply(name);
    scala.collection.Iterator values = (scala.collection.Iterator) Reflect.call(Reflect.call(Reflect.call(blocks, "get", id, bytesTag()), "get"), "data");
    byte[] bytes = null;
    while (values.hasNext()) bytes = (byte[]) values.next(); // to its end, which frees the block's lock
    Reflect.call(Reflect.call(blocks, "master"), "removeBlock", id);
    return bytes;
  }
}
