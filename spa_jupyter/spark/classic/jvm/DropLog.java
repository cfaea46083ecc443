import java.io.*;
import java.util.*;
import java.util.concurrent.atomic.*;
import javax.crypto.*;
import javax.crypto.spec.IvParameterSpec;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.util.AccumulatorV2;
import org.apache.spark.util.CollectionAccumulator;

/**
 * The accumulator through which the tasks of one `DropStep` report.
 *
 * A task gets only stock classes: a copy of `state`, in which this is a plain `CollectionAccumulator`.
 * At its first row it adds one report to that, which holds the counters and the list that it goes on to fill.
 * It sets each full list aside as a block, which the driver takes when the task has ended.
 */
public class DropLog extends CollectionAccumulator implements Graph.RowDrop {
  /** The places in `state`. */
  static final int ACCUMULATOR = 0, REJECTS = 1, COUNTERS = 2, ACTIONS = 3, ROOM = 4;
  /** The places in a task's counters. From `DROPPED` on each failing part of an expression has one, and then one for those kept. */
  static final int READ = 0, BYTES = 1, AT_HAND = 2, BLOCKS = 3, DROPPED = 4;
  static final long BLOCK_BYTES = 256000L;
  private static final int MOST_ACTIONS = 32;
  private static final long ROOM_IN_TASK = 16000000L, ROOM_IN_MEMORY = 4000000L;

  /** What one task counted, and the rejects that it had room for. */
  static class Tally {
    AtomicLongArray counters;
    String fingerprint;
    /** Each is a serialized list of rejects, or its start and length in the file. */
    final List chunks = new ArrayList();

    int parts() {
      return (counters.length() - DROPPED) / 2;
    }

    long kept(int part) {
      return counters.get(DROPPED + parts() + part);
    }
  }

  /** One action's tallies by partition. Rejects go to a file once they are many, encrypted as a spool is. */
  static class Tallies {
    final Map byPartition = new TreeMap();
    boolean lostOne;
    private long inMemory;
    private RandomAccessFile file;
    private SecretKey key;

    /** False if its rows have been counted. */
    synchronized boolean isNew(Integer partition, Tally tally, boolean mayRepeat) {
      Tally known = (Tally) byPartition.get(partition);
      if (known != null && known.counters.get(READ) > tally.counters.get(READ)) return false;
      for (Object other : mayRepeat ? byPartition.values() : (Collection) new ArrayList()) {
        if (other != known && ((Tally) other).fingerprint.equals(tally.fingerprint)) return false;
      }
      return true;
    }

    synchronized void add(Integer partition, Tally tally) {
      byPartition.put(partition, tally);
    }

    synchronized long read() {
      long read = 0;
      for (Object tally : byPartition.values()) read += ((Tally) tally).counters.get(READ);
      return read;
    }

    synchronized Object stored(byte[] bytes) throws Exception {
      inMemory += bytes.length;
      if (inMemory <= ROOM_IN_MEMORY) return bytes;
      if (file == null) {
        File path = File.createTempFile("spa-rejects", null);
        file = new RandomAccessFile(path, "rw");
        if (!path.delete()) path.deleteOnExit();
        key = KeyGenerator.getInstance("AES").generateKey();
      }
      long start = file.length();
      file.seek(start);
      file.write(ciphered(bytes, start));
      return new long[] {start, bytes.length};
    }

    private byte[] ciphered(byte[] bytes, long start) throws Exception {
      Cipher cipher = Cipher.getInstance("AES/CTR/NoPadding");
      cipher.init(Cipher.ENCRYPT_MODE, key, new IvParameterSpec(java.nio.ByteBuffer.allocate(16).putLong(start).array()));
      return cipher.doFinal(bytes);
    }

    /** The rejects in one of a partition's chunks, or null past the last. */
    synchronized List rejects(int partition, int number) throws Exception {
      List chunks = ((Tally) byPartition.get(Integer.valueOf(partition))).chunks;
      if (number >= chunks.size()) return null;
      Object chunk = chunks.get(number);
      if (chunk instanceof long[]) {
        long[] span = (long[]) chunk;
        byte[] bytes = new byte[(int) span[1]];
        file.seek(span[0]);
        file.readFully(bytes);
        chunk = ciphered(bytes, span[0]);
      }
      return (List) new ObjectInputStream(new ByteArrayInputStream((byte[]) chunk)).readObject();
    }
  }

  /** It is in the names of its tasks' blocks. */
  final String blocks = UUID.randomUUID().toString();
  final AtomicReferenceArray state = new AtomicReferenceArray(ROOM + 1);
  final DropStep step;
  private final Map byAction = new LinkedHashMap();

  DropLog(DropStep step, int parts) {
    this.step = step;
    state.set(ACCUMULATOR, this);
    state.set(REJECTS, new Vector()); // a heartbeat serializes it while the task adds to it
    state.set(COUNTERS, new AtomicLongArray(DROPPED + 2 * parts));
    state.set(ACTIONS, "");
    state.set(ROOM, new AtomicLong());
  }

  public String stepId() {
    return step.id;
  }

  public String toString() {
    return step.id;
  }

  /** In the tasks of any other action, a failing row fails as it would with no step. */
  synchronized void allow(String action, boolean keepsAll) {
    if (!byAction.containsKey(action)) byAction.put(action, new Tallies());
    if (byAction.size() > MOST_ACTIONS) byAction.remove(byAction.keySet().iterator().next());
    state.set(ACTIONS, byAction.keySet().toString());
    state.set(ROOM, new AtomicLong(keepsAll ? Long.MAX_VALUE : ROOM_IN_TASK));
  }

  synchronized void restart(String action) {
    if (byAction.containsKey(action)) byAction.put(action, new Tallies());
  }

  /** Null if the action may not drop rows here. */
  synchronized Tallies of(String action) {
    return (Tallies) byAction.get(action);
  }

  /** The scheduler calls this for each task that succeeds, before the job ends. */
  public void merge(AccumulatorV2 task) {
    List sent = (List) task.value();
    if (sent.isEmpty()) return;
    InternalRow report = (InternalRow) sent.get(0);
    Tallies tallies = of((String) report.get(0, null));
    if (tallies == null) return;
    try {
      Tally tally = new Tally();
      tally.counters = (AtomicLongArray) report.get(2, null);
      tally.fingerprint = tally.counters + " " + report.get(3, null);
      Integer partition = Integer.valueOf(report.getInt(1));
      boolean isNew = tallies.isNew(partition, tally, step.mayRepeat);
      for (long number = 1; number <= tally.counters.get(BLOCKS); number++) {
        byte[] block = new Blocks().taken("" + report.get(5, null) + number);
        if (isNew) tally.chunks.add(tallies.stored(block));
      }
      Vector rest = (Vector) report.get(4, null);
      if (isNew && !rest.isEmpty()) tally.chunks.add(tallies.stored(org.apache.commons.lang3.SerializationUtils.serialize(rest)));
      rest.clear(); // Spark holds each task's accumulators until its stage has ended
      if (isNew) tallies.add(partition, tally);
    } catch (Throwable error) { // the scheduler would only log it
      tallies.lostOne = true;
    }
  }
}
