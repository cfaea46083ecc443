import java.io.*;
import java.util.*;

/** What Python calls: py4j can reach an object of these classes, but not the classes by name. */
public class Bridge {
  public final Shell.Opener opener = new Shell.Opener();
  private Object context;
  private Status.Registry statuses;

  /** Tries a shell once, so that a Spark on which it does not work is found before any job. */
  public void prepare(Object context, byte[] opcodes, Object broadcast, List givingNull) throws Exception {
    Graph.GIVING_NULL.addAll(givingNull);
    this.context = context;
    statuses = new Status.Registry(context);
    opener.opcodes = opcodes;
    opener.broadcast = broadcast;
    Object function = Shell.function(new byte[] {1}, null);
    Object twin = Shell.function(new byte[] {1}, null);
    Shell.arm(function, "trial", "a trial header", new byte[0], opener);
    ByteArrayOutputStream task = new ByteArrayOutputStream();
    new ObjectOutputStream(task).writeObject(function);
    boolean equal = function.equals(twin) && twin.equals(function) && function.hashCode() == twin.hashCode();
    if (!equal || !task.toString("ISO-8859-1").contains("a trial header")) {
      throw new IllegalStateException("a function could not be wrapped");
    }
  }

  public Job job(String action) throws Exception {
    Job job = new Job(context, action, opener, statuses.follow(context, action));
    job.enter();
    return job;
  }

  public boolean retriesTasks() throws Exception {
    return Reflect.number(Reflect.call(context, "taskScheduler"), "maxTaskFailures") > 1;
  }
}
