import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.*;
import org.apache.logging.log4j.core.appender.ConsoleAppender;
import org.apache.logging.log4j.core.filter.AbstractFilter;

/**
 * Keeps an armed job's failure out of the console, which in a notebook is the cell's output.
 * Log files, other warnings and unarmed jobs are left alone.
 */
public class Hush extends AbstractFilter {
  private static final Pattern FAILURE_LOGGERS = Pattern.compile(
      ".*(\\.Executor|TaskSetManager|\\.Utils|Writer|Python\\w*Runner|BlockManager|TaskContextImpl"
      + "|DataWritingSparkTask|\\.v2\\.\\w+Exec|Instrumentation|SparkHadoopMapRedUtil|OutputCommitter)");
  // The tasks of an aborted job go on dying, and logging, after the action has raised.
  private static final Pattern AFTERMATH = Pattern.compile("TaskKilled|Incomplete task|This may have been caused");
  private static final long AFTERMATH_MILLIS = 10000L;

  private final AtomicInteger running = new AtomicInteger();
  private long usualDelay;
  private volatile long endedAt = 0L;

  public Hush() {
    LoggerContext logs = (LoggerContext) LogManager.getContext(false);
    for (Object appender : logs.getConfiguration().getAppenders().values()) {
      if (appender instanceof ConsoleAppender) ((ConsoleAppender) appender).addFilter(this);
    }
  }

  public synchronized void begin(org.apache.spark.SparkContext context) throws Exception {
    if (running.incrementAndGet() == 1) usualDelay = delayConsoleBar(context, Long.MAX_VALUE);
  }

  public synchronized void end(org.apache.spark.SparkContext context) throws Exception {
    if (running.decrementAndGet() == 0) delayConsoleBar(context, usualDelay);
    endedAt = System.currentTimeMillis();
  }

  /** The panel shows progress, so Spark's text bar would only litter the cell. Returns the old delay. */
  private static long delayConsoleBar(org.apache.spark.SparkContext context, long millis) throws Exception {
    if (context.progressBar().isEmpty()) return 0L;
    Object bar = context.progressBar().get();
    try {
      java.lang.reflect.Field delay = bar.getClass().getDeclaredField("firstDelayMSec");
      delay.setAccessible(true);
      long before = delay.getLong(bar);
      delay.setLong(bar, millis);
      return before;
    } catch (NoSuchFieldException anotherSpark) {
      return 0L;
    }
  }

  public Filter.Result filter(LogEvent event) {
    if (!event.getLevel().isMoreSpecificThan(org.apache.logging.log4j.Level.WARN)) return Filter.Result.NEUTRAL;
    String text = event.getMessage().getFormattedMessage() + event.getThrown();
    boolean armed = running.get() > 0
        || event.getContextData().containsKey("mdc.spa")
        || (System.currentTimeMillis() - endedAt < AFTERMATH_MILLIS && AFTERMATH.matcher(text).find());
    boolean hidden = text.contains("[spa-sealed:") || (armed && FAILURE_LOGGERS.matcher(event.getLoggerName()).matches());
    return hidden ? Filter.Result.DENY : Filter.Result.NEUTRAL;
  }
}
