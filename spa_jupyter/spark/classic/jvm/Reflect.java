import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.*;
import java.util.*;

/** Reaches Spark by name, so that one source serves every Spark and Scala version. */
public class Reflect {
  private static final Map FIELDS = new java.util.concurrent.ConcurrentHashMap();
  private static final Map METHODS = Collections.synchronizedMap(new IdentityHashMap());
  private static final ObjectMapper JSON = new ObjectMapper();

  public static Object call(Object target, String name, Object... args) throws Exception {
    Method[] methods = methodsNamed(target.getClass(), name);
    for (int i = 0; i < methods.length; i++) {
      if (accepts(methods[i].getParameterTypes(), args)) {
        methods[i].setAccessible(true);
        try {
          return methods[i].invoke(target, args);
        } catch (InvocationTargetException wrapper) {
          if (wrapper.getCause() instanceof Exception) throw (Exception) wrapper.getCause();
          throw wrapper;
        }
      }
    }
    throw new NoSuchMethodException(target.getClass().getName() + "." + name);
  }

  /** Catalyst's classes have hundreds, which `getMethods` copies each time. */
  private static Method[] methodsNamed(Class type, String name) {
    Map known = (Map) METHODS.get(type);
    if (known == null) METHODS.put(type, known = new java.util.concurrent.ConcurrentHashMap());
    if (!known.containsKey(name)) {
      List found = new ArrayList();
      for (Method each : type.getMethods()) if (each.getName().equals(name)) found.add(each);
      known.put(name, found.toArray(new Method[0]));
    }
    return (Method[]) known.get(name);
  }

  private static boolean accepts(Class[] types, Object[] args) {
    if (types.length != args.length) return false;
    for (int i = 0; i < types.length; i++) {
      Class boxed = types[i] == boolean.class ? Boolean.class : types[i].isPrimitive() ? Number.class : types[i];
      if (args[i] != null && !boxed.isInstance(args[i])) return false;
    }
    return true;
  }

  public static boolean test(Object target, String name) throws Exception {
    return ((Boolean) call(target, name)).booleanValue();
  }

  public static int number(Object target, String name) throws Exception {
    return ((Number) call(target, name)).intValue();
  }

  public static String json(Object value) throws Exception {
    return JSON.writeValueAsString(value);
  }

  public static Object fromJson(String text, Class type) throws Exception {
    return JSON.readValue(text, type);
  }

  /** A Scala `object`. */
  public static Object module(String name) throws Exception {
    return Class.forName(name + "$").getField("MODULE$").get(null);
  }

  /** An RDD that only passes this one's partitions on. Nothing is read to make it. */
  public static Object view(Object rdd) throws Exception {
    Object alone = call(module("scala.collection.immutable.Nil"), "$colon$colon", rdd);
    Constructor union = org.apache.spark.rdd.UnionRDD.class.getConstructors()[0];
    return union.newInstance(new Object[] {call(rdd, "context"), alone, call(rdd, "elementClassTag")});
  }

  /** The items of a Scala collection. */
  public static List items(Object collection) throws Exception {
    List items = new ArrayList();
    if (collection instanceof scala.collection.Iterable) collection = ((scala.collection.Iterable) collection).iterator();
    if (!(collection instanceof scala.collection.Iterator)) collection = call(collection, "iterator");
    scala.collection.Iterator rest = (scala.collection.Iterator) collection;
    while (rest.hasNext()) items.add(rest.next());
    return items;
  }

  /** The instance fields that hold objects, less those of Java's own classes, which are closed. */
  public static Field[] fields(Class type) {
    Field[] known = (Field[]) FIELDS.get(type);
    if (known != null) return known;
    List found = new ArrayList();
    for (Class c = type; c != null && !c.getName().startsWith("java."); c = c.getSuperclass()) {
      Field[] declared = c.getDeclaredFields();
      for (int i = 0; i < declared.length; i++) {
        Field field = declared[i];
        if (Modifier.isStatic(field.getModifiers()) || field.getType().isPrimitive()) continue;
        field.setAccessible(true);
        found.add(field);
      }
    }
    known = (Field[]) found.toArray(new Field[0]);
    FIELDS.put(type, known);
    return known;
  }

  /** A job on this RDD then checkpoints none of its ancestors, which would keep what a scan dropped. */
  public static Object withoutCheckpoints(Object rdd) throws Exception {
    Field[] declared = org.apache.spark.rdd.RDD.class.getDeclaredFields();
    for (int i = 0; i < declared.length; i++) {
      if (!declared[i].getName().endsWith("doCheckpointCalled")) continue;
      declared[i].setAccessible(true);
      declared[i].setBoolean(rdd, true);
      return rdd;
    }
    throw new NoSuchFieldException("RDD.doCheckpointCalled");
  }

  /** The value of the field whose name ends so: Scala prefixes some names with their class. */
  public static Object field(Object target, String name) throws Exception {
    return fieldNamed(target, name).get(target);
  }

  public static void set(Object target, String name, Object value) throws Exception {
    fieldNamed(target, name).set(target, value);
  }

  private static Field fieldNamed(Object target, String name) throws Exception {
    Field[] fields = fields(target.getClass());
    for (int i = 0; i < fields.length; i++) {
      String declared = fields[i].getName();
      if (declared.equals(name) || declared.endsWith("$$" + name)) return fields[i];
    }
    throw new NoSuchFieldException(target.getClass().getName() + "." + name);
  }
}
