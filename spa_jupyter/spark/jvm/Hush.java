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
  private volatile long endedAt = 0L;

  public Hush() {
    LoggerContext logs = (LoggerContext) LogManager.getContext(false);
    for (Object appender : logs.getConfiguration().getAppenders().values()) {
      if (appender instanceof ConsoleAppender) ((ConsoleAppender) appender).addFilter(this);
    }
  }

  public void begin() {
    running.incrementAndGet();
  }

  public void end() {
    running.decrementAndGet();
    endedAt = System.currentTimeMillis();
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
