import java.lang.reflect.Member;
import java.util.*;

/** Looks for Spark's classes and members by name, and initializes none. */
public class Probe {
  private static final String[] HOMES = {"", "sql.catalyst.expressions.", "sql.catalyst.plans.logical."};

  /** Each line is "Class member", or a class alone. Either may be several names with "|" between. */
  public String missing(String lines) {
    StringBuilder missing = new StringBuilder();
    Set members = null;
    for (String line : lines.split("\n")) {
      String[] parts = line.split(" ");
      if (parts.length == 1) members = membersOf(parts[0]);
      boolean lacks = parts.length == 1 ? members == null
          : members != null && Collections.disjoint(members, Arrays.asList(parts[1].split("\\|")));
      if (lacks) missing.append(line.trim().replace(' ', '.')).append(' ');
    }
    return missing.toString();
  }

  private static Set membersOf(String classes) {
    for (String name : classes.split("\\|")) {
      for (String home : HOMES) {
        Class type = find("org.apache.spark." + home + name);
        if (type == null) continue;
        List members = new ArrayList(Arrays.asList(type.getMethods()));
        for (; type != null; type = type.getSuperclass()) members.addAll(Arrays.asList(type.getDeclaredFields()));
        Set names = new HashSet();
        for (Object member : members) {
          String full = ((Member) member).getName(); // Scala prefixes some with their class
          names.add(full.substring(full.contains("$$") ? full.lastIndexOf("$$") + 2 : 0));
        }
        return names;
      }
    }
    return null;
  }

  private static Class find(String name) {
    try {
      return Class.forName(name, false, Probe.class.getClassLoader());
    } catch (ClassNotFoundException absent) {
      return null;
    }
  }
}
