import java.util.*;
import org.apache.spark.sql.Row;

/** Reads where a DataFrame's writer writes, and what the session knows of that place. */
public class Writers {
  /** JSON: the format, mode, options and table, as far as this kind of writer has them. */
  public String describe(Object writer) throws Exception {
    Map found = new HashMap();
    java.lang.reflect.Field[] fields = Reflect.fields(writer.getClass());
    for (int i = 0; i < fields.length; i++) {
      String name = fields[i].getName().replaceAll(".*\\$\\$", "");
      Object value = fields[i].get(writer);
      if (value instanceof scala.Option) value = Reflect.test(value, "isEmpty") ? null : Reflect.call(value, "get");
      if (value == null) continue;
      if (value instanceof org.apache.spark.sql.SaveMode) found.put("mode", value.toString());
      if (name.equals("source") || name.equals("provider")) found.put("format", value);
      if (name.equals("tableName")) found.put("table", Reflect.items(value));
      if (name.equals("extraOptions") || name.equals("options")) found.put("options", optionsIn(value));
    }
    return Reflect.json(found);
  }

  static Map optionsIn(Object pairs) throws Exception {
    Map options = new HashMap();
    for (Object pair : Reflect.items(pairs)) {
      options.put(((String) ((scala.Tuple2) pair)._1()).toLowerCase(Locale.ROOT), ((scala.Tuple2) pair)._2());
    }
    return options;
  }

  /** JSON: the options of a writer that has written by JDBC, and by name what Spark's schema leaves out of its columns. */
  public String describeJdbc(Object writer) throws Exception {
    Object given = Reflect.field(writer, "extraOptions");
    Map options = new HashMap();
    for (Object pair : Catalyst.list(given, "originalMap")) options.put(((scala.Tuple2) pair)._1(), ((scala.Tuple2) pair)._2());
    Object parsed = new org.apache.spark.sql.execution.datasources.jdbc.JDBCOptions((org.apache.spark.sql.catalyst.util.CaseInsensitiveMap) given);
    Object dialect = Reflect.call(Reflect.module("org.apache.spark.sql.jdbc.JdbcDialects"), "get", Reflect.call(parsed, "url"));
    String query = (String) Reflect.call(dialect, "getSchemaQuery", Reflect.call(parsed, "tableOrQuery"));
    scala.Function1 connect = (scala.Function1) Reflect.call(dialect, "createConnectionFactory", parsed);
    java.sql.Connection connection = (java.sql.Connection) connect.apply(Integer.valueOf(-1));
    Map columns = new HashMap();
    try {
      java.sql.ResultSetMetaData all = connection.createStatement().executeQuery(query).getMetaData();
      for (int i = 1; i <= all.getColumnCount(); i++) {
        boolean nullable = all.isNullable(i) != java.sql.ResultSetMetaData.columnNoNulls || all.isAutoIncrement(i);
        columns.put(all.getColumnLabel(i), new Object[] {
          all.getColumnTypeName(i), Integer.valueOf(all.getPrecision(i)), Boolean.valueOf(nullable)});
      }
    } finally {
      connection.close();
    }
    return Reflect.json(new Object[] {options, columns});
  }

  public Object setting(Object session, String name) throws Exception {
    return Reflect.call(Reflect.call(Reflect.call(session, "sessionState"), "newHadoopConf"), "get", name);
  }

  /** JSON: the rows of DESCRIBE TABLE EXTENDED, or null if there is no such table. */
  public String describeTable(Object session, String table) throws Exception {
    if (!((Boolean) Reflect.call(Reflect.call(session, "catalog"), "tableExists", table)).booleanValue()) return "null";
    List rows = new ArrayList();
    Object described = Reflect.call(session, "sql", "DESCRIBE TABLE EXTENDED " + table);
    for (Object row : (List) Reflect.call(described, "collectAsList")) {
      rows.add(new Object[] {((Row) row).get(0), ((Row) row).get(1)});
    }
    return Reflect.json(rows);
  }
}
