import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.rdd.RDD;

/** Computes an RDD on the calling thread, with no job. It must read no shuffle, block or broadcast. */
public class DriverTasks {
  /** Memory is granted by this id. The scheduler's count up from 0, and -1024 is the block manager's. */
  static final AtomicLong ATTEMPTS = new AtomicLong(-1L << 32);

  /** To clear one of Spark's pages, of up to 64 MB, takes longer than to compute a few rows. */
  private static class SmallPages extends TaskMemoryManager {
    SmallPages(MemoryManager pool) {
      super(pool, ATTEMPTS.decrementAndGet());
    }

    public long pageSizeBytes() {
      return 1L << 20;
    }
  }

  static boolean givesRows(Object context, RDD rdd, Partition[] partitions) throws Exception {
    Object tasks = Reflect.module("org.apache.spark.TaskContext");
    MemoryManager pool = memoryOf(Reflect.call(context, "env"));
    boolean any = false;
    for (int i = 0; i < partitions.length; i++) {
      TaskContext task = (TaskContext) Reflect.call(tasks, "empty");
      TaskMemoryManager memory = new SmallPages(pool);
      FieldUtils.writeField(task, "partitionId", Integer.valueOf(i), true);
      Reflect.set(task, "taskMemoryManager", memory);
      Reflect.set(task, "localProperties", Reflect.call(context, "getLocalProperties"));
      Reflect.call(tasks, "setTaskContext", task);
      try {
        // To the end, since a later row may fail.
        for (scala.collection.Iterator rows = rdd.iterator(partitions[i], task); rows.hasNext(); rows.next()) any = true;
      } finally {
        try {
          Reflect.call(task, "markTaskCompleted", scala.Option.empty());
        } finally {
          Reflect.call(tasks, "unset");
          memory.cleanUpAllAllocatedMemory();
        }
      }
    }
    return any;
  }

  /** By a handle: to list SparkEnv's methods needs classes that some PySpark packages lack. */
  private static MemoryManager memoryOf(Object environment) {
    try {
      MethodType type = MethodType.methodType(MemoryManager.class);
      return (MemoryManager) MethodHandles.publicLookup().findVirtual(environment.getClass(), "memoryManager", type).invokeWithArguments(new Object[] {environment});
    } catch (Throwable error) {
      throw new IllegalStateException(error);
    }
  }
}
