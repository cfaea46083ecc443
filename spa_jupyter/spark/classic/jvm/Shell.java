import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import org.apache.spark.api.python.SimplePythonFunction;

/**
 * Wraps a Python function while an action runs.
 *
 * Two of the function's fields get a stand-in. On the driver a stand-in behaves as the original,
 * so plans compare equal and caches are hit as before. Only when a task is serialized does it turn
 * into something else: the command into a pickle that calls Spa's opener with the original bytes,
 * and the broadcasts into a list that includes the opener's. Executors need none of these classes.
 */
public class Shell {
  public interface Replaced extends Serializable {
    Object writeReplace() throws ObjectStreamException;
  }

  public static class Opener {
    /** Pickle opcodes that leave the opener on the stack. */
    public byte[] opcodes;
    public Object broadcast;
  }

  static class StandIn implements InvocationHandler {
    Shell shell;
    Object original;

    public Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
      if (method.getName().equals("writeReplace")) {
        return original == shell.command ? shell.commandForTask() : shell.broadcastsForTask();
      }
      try {
        return method.invoke(original, args);
      } catch (InvocationTargetException error) {
        throw error.getCause();
      }
    }
  }

  /** Stands where an action's id would, in the header of a function that a rewritten plan calls. */
  private static final String MARK = "row-filter";

  Object command;
  private Object broadcasts;
  private Opener opener;
  private final Map armings = new LinkedHashMap();

  private static Field field(String name) throws Exception {
    Field field = SimplePythonFunction.class.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }

  private static Shell of(Object function) throws Exception {
    Object command = field("command").get(function);
    if (!Proxy.isProxyClass(command.getClass())) return null;
    return ((StandIn) Proxy.getInvocationHandler(command)).shell;
  }

  public static byte[] originalBytes(Object function) throws Exception {
    Shell shell = of(function);
    return bytesOf(shell == null ? field("command").get(function) : shell.command);
  }

  private static byte[] bytesOf(Object sequence) throws Exception {
    Object tag = Reflect.call(Reflect.module("scala.reflect.ClassTag"), "Byte");
    return (byte[]) Reflect.call(sequence, "toArray", tag);
  }

  public static synchronized void arm(
      Object function, String action, String header, byte[] config, Opener opener) throws Exception {
    Shell shell = of(function);
    if (shell == null) {
      shell = new Shell();
      shell.opener = opener;
      shell.command = field("command").get(function);
      shell.broadcasts = field("broadcastVars").get(function);
      shell.standIn(function, field("broadcastVars"));
      shell.standIn(function, field("command"));
    }
    shell.armings.put(action, new byte[][] {header.getBytes("UTF-8"), config});
  }

  /** A shell that stays for good, and tells the worker of the function's part in a `RowFilter`. */
  public static void mark(Object function, String part, Opener opener) throws Exception {
    arm(function, MARK, MARK + " " + part, new byte[0], opener);
  }

  public static synchronized boolean isMarked(Object function) throws Exception {
    return of(function) != null && of(function).armings.containsKey(MARK);
  }

  private void standIn(Object function, Field field) throws Exception {
    StandIn standIn = new StandIn();
    standIn.shell = this;
    standIn.original = field.get(function);
    Class[] faces = new Class[] {field.getType(), Replaced.class};
    field.set(function, Proxy.newProxyInstance(Shell.class.getClassLoader(), faces, standIn));
  }

  public static synchronized void release(Object function, String action) throws Exception {
    Shell shell = of(function);
    if (shell == null) return;
    shell.armings.remove(action);
    if (!shell.armings.isEmpty()) return;
    field("command").set(function, shell.command);
    field("broadcastVars").set(function, shell.broadcasts);
  }

  /** Gives a function other code, for good. */
  public static synchronized void replace(Object function, byte[] bytes, List moreBroadcasts) throws Exception {
    Shell shell = of(function);
    if (shell != null && shell.armings.size() > (isMarked(function) ? 1 : 0)) {
      throw new IllegalStateException("another action is running this function");
    }
    byte[][] mark = shell == null ? null : (byte[][]) shell.armings.get(MARK);
    release(function, MARK);
    List broadcasts = new ArrayList((List) field("broadcastVars").get(function));
    broadcasts.addAll(moreBroadcasts);
    field("broadcastVars").set(function, broadcasts);
    field("command").set(function, field("command").get(function(bytes, null)));
    if (mark != null) arm(function, MARK, new String(mark[0], "UTF-8"), mark[1], shell.opener);
  }

  Object broadcastsForTask() {
    List all = new ArrayList((List) broadcasts);
    all.add(opener.broadcast);
    return all;
  }

  Object commandForTask() throws Exception {
    Object[] current;
    synchronized (Shell.class) {
      current = armings.values().toArray();
    }
    if (current.length == 0) return command;
    ByteArrayOutputStream pickle = new ByteArrayOutputStream();
    pickle.write(opener.opcodes);
    pickle.write('(');
    push(pickle, bytesOf(command));
    for (int i = 0; i < current.length; i++) {
      push(pickle, ((byte[][]) current[i])[0]);
      push(pickle, ((byte[][]) current[i])[1]);
    }
    pickle.write("tR.".getBytes("UTF-8")); // TUPLE, REDUCE, STOP
    return field("command").get(function(pickle.toByteArray(), null));
  }

  private static void push(ByteArrayOutputStream pickle, byte[] bytes) throws Exception {
    pickle.write('B');
    for (int shift = 0; shift < 32; shift += 8) pickle.write(bytes.length >>> shift);
    pickle.write(bytes);
  }

  /** A function with these bytes, and in all else like the one given. */
  public static Object function(byte[] bytes, Object like) throws Exception {
    Object[] args = new Object[] {bytes, null, null, null, null, new ArrayList(), null};
    if (like != null) {
      for (int i = 1; i < args.length; i++) args[i] = ((scala.Product) like).productElement(i);
      args[5] = new ArrayList((List) args[5]);
    }
    Constructor[] constructors = SimplePythonFunction.class.getConstructors();
    for (int i = 0; i < constructors.length; i++) {
      if (constructors[i].getParameterTypes()[0] == byte[].class) return constructors[i].newInstance(args);
    }
    throw new NoSuchMethodException("SimplePythonFunction(byte[], ...)");
  }
}
