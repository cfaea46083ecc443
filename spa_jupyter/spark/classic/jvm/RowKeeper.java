import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import java.util.zip.Deflater;
import java.util.zip.DeflaterOutputStream;
import net.razorvine.pickle.Pickler;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Keeps the whole rows that the `RowFilter`s of one task drop, and sends them as a Python worker sends its report.
 *
 * Executors compile it as they do Spark's generated code, so it uses no other class of Spa's.
 * `row_filter.py` writes the tickets, and `whole_rows.py` reads what is sent.
 */
public class RowKeeper extends scala.runtime.AbstractFunction2 implements TaskCompletionListener {
  private static final long OUT_OF_ROOM = -1L, HEADER = -3L;
  private static final int ROWS_PER_CHUNK = 1000, BYTES_PER_CHUNK = 4000000, MOST_BYTES_SENT = 16000;
  /** The places in a ticket. */
  private static final int INDEX = 0, MOST = 8, ROOM = 16, CHANNEL = 24, WORKER = 28;

  /** Writes the few opcodes of protocol 3 that a report needs. Spark's pickler would write bytes as text. */
  static class Pickle {
    private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    private final ByteBuffer number = ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN);

    Pickle opcodes(String opcodes) {
      for (int i = 0; i < opcodes.length(); i++) bytes.write((int) opcodes.charAt(i));
      return this;
    }

    Pickle integer(long value) {
      opcodes("\u008a\u0008").bytes.write(number.putLong(0, value).array(), 0, 8);
      return this;
    }

    Pickle data(byte[] data) {
      opcodes("B").bytes.write(number.putLong(0, (long) data.length).array(), 0, 4);
      bytes.write(data, 0, data.length);
      return this;
    }

    int size() {
      return bytes.size();
    }

    byte[] whole() {
      return opcodes(".").bytes.toByteArray();
    }

    byte[] deflated(int level) throws IOException {
      ByteArrayOutputStream deflated = new ByteArrayOutputStream();
      Deflater deflater = new Deflater(level);
      OutputStream stream = new DeflaterOutputStream(deflated, deflater, 1 << 16);
      opcodes(".").bytes.writeTo(stream);
      stream.close();
      deflater.end();
      return deflated.toByteArray();
    }
  }

  /** The rows whose tickets one worker gave out. */
  static class Kept {
    long most, room;
    int channel, inChunk;
    boolean isFull, hasNoLimit;
    Pickle chunk;
    final Pickle report = new Pickle();

    void add(long index, byte[] data) throws IOException {
      if (chunk == null) chunk = new Pickle().opcodes("(");
      chunk.integer(index).data(data).opcodes("\u0086");
      if (++inChunk == ROWS_PER_CHUNK || chunk.size() > BYTES_PER_CHUNK) endChunk();
    }

    void endChunk() throws IOException {
      if (chunk == null) return;
      byte[] bytes = chunk.opcodes("l").deflated(Deflater.BEST_SPEED);
      report.data(hasNoLimit ? stored(bytes) : bytes);
      chunk = null;
      inChunk = 0;
    }

    /** With no limit on them, the rows wait on the executor's disk. `stored_chunks.py` fetches them by this name. */
    private byte[] stored(byte[] bytes) throws IOException {
      if (report.size() + bytes.length < MOST_BYTES_SENT) return bytes;
      String name = "test_spa_" + UUID.randomUUID();
      try { // by its fields: to list SparkEnv's methods needs classes that some PySpark packages lack
        Object environment = FieldUtils.readField(Class.forName("org.apache.spark.SparkEnv$").getField("MODULE$").get(null), "env", true);
        BlockManager blocks = (BlockManager) FieldUtils.readField(environment, "blockManager", true);
        Object tags = Class.forName("scala.reflect.ClassTag$").getField("MODULE$").get(null);
        Object tag = tags.getClass().getMethod("apply", new Class[] {Class.class}).invoke(tags, new Object[] {byte[].class});
        if (!blocks.putSingle(BlockId.apply(name), bytes, StorageLevel.DISK_ONLY(), true, (scala.reflect.ClassTag) tag)) return bytes;
      } catch (ReflectiveOperationException error) {
        throw new IOException(error);
      }
      return ("block " + name).getBytes("UTF-8");
    }
  }

  private final CollectionAccumulator accumulator;
  private final Map byWorker = new LinkedHashMap();
  private final Pickler pickler = new Pickler(true, false);
  private final Object python;
  private Method toJava;

  private RowKeeper(Object accumulator) throws Exception {
    this.accumulator = (CollectionAccumulator) accumulator;
    python = Class.forName("org.apache.spark.sql.execution.python.EvaluatePython$").getField("MODULE$").get(null);
    python.getClass().getMethod("registerPicklers", new Class[0]).invoke(python, new Object[0]);
    Method[] methods = python.getClass().getMethods();
    for (int i = 0; i < methods.length; i++) if (methods[i].getName().equals("toJava")) toJava = methods[i];
  }

  /** The task's own. It is given the holder of that, and the accumulator of Python's workers. */
  static Object of(Object[] given) {
    AtomicReference holder = (AtomicReference) given[0];
    try {
      RowKeeper keeper = new RowKeeper(given[1]);
      if (holder.compareAndSet(null, keeper)) TaskContext.get().addTaskCompletionListener((TaskCompletionListener) keeper);
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
    return holder.get();
  }

  /** False. It is given a pair of the row's schema and a header for the driver, and a struct of the ticket and the row. */
  public synchronized Object apply(Object described, Object both) {
    byte[] ticket = ((InternalRow) both).getBinary(0);
    ByteBuffer worker = ByteBuffer.wrap(ticket, WORKER, ticket.length - WORKER);
    StructField[] fields = ((StructType) ((scala.Tuple2) described)._1()).fields();
    try {
      Kept kept = (Kept) byWorker.get(worker);
      if (kept == null) byWorker.put(worker, kept = begun(ticket, (String) ((scala.Tuple2) described)._2()));
      if (kept.isFull) return Boolean.FALSE;
      byte[] row = pickled(((InternalRow) both).getStruct(1, fields.length), fields);
      kept.room -= row.length;
      kept.isFull = kept.most-- <= 0 || kept.room < 0;
      kept.add(kept.isFull ? OUT_OF_ROOM : worker.getLong(INDEX), kept.isFull ? new byte[0] : row);
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
    return Boolean.FALSE;
  }

  private static Kept begun(byte[] ticket, String header) throws IOException {
    Kept kept = new Kept();
    ByteBuffer read = ByteBuffer.wrap(ticket);
    kept.most = read.getLong(MOST);
    kept.hasNoLimit = kept.most > Integer.MAX_VALUE;
    kept.room = read.getLong(ROOM);
    kept.channel = read.getInt(CHANNEL);
    kept.report.data(Arrays.copyOfRange(ticket, WORKER, ticket.length)).integer((long) TaskContext.getPartitionId()).opcodes("(");
    kept.add(HEADER, header.getBytes("UTF-8"));
    return kept;
  }

  private byte[] pickled(InternalRow row, StructField[] fields) throws Exception {
    Object[] values = new Object[fields.length];
    Object[] arguments = Arrays.copyOf(new Object[] {null, null, Boolean.TRUE, scala.Option.empty()}, toJava.getParameterCount());
    for (int i = 0; i < values.length; i++) {
      if (row.isNullAt(i)) continue;
      arguments[0] = row.get(i, fields[i].dataType());
      arguments[1] = fields[i].dataType();
      values[i] = toJava.invoke(python, arguments);
    }
    return pickler.dumps(values);
  }

  public synchronized void onTaskCompletion(TaskContext context) {
    if (context.isFailed()) return;
    try {
      for (Object each : byWorker.values()) {
        Kept kept = (Kept) each;
        kept.endChunk();
        byte[] report = kept.report.opcodes("l\u0087").deflated(Deflater.NO_COMPRESSION);
        accumulator.add(new Pickle().integer((long) kept.channel).data(report).opcodes("\u0086").whole());
      }
    } catch (IOException error) {
      throw new IllegalStateException(error);
    }
  }
}
