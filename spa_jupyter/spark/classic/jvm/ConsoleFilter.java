import java.util.BitSet;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.*;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.*;
import org.apache.logging.log4j.core.appender.ConsoleAppender;
import org.apache.logging.log4j.core.filter.AbstractFilter;

/**
 * Keeps an armed job's failure out of the console, which in a notebook is the cell's output.
 * Log files, other warnings and unarmed jobs are left alone.
 */
public class ConsoleFilter extends AbstractFilter {
  private static final Pattern FAILURE_LOGGERS = Pattern.compile(
      ".*(\\.Executor|TaskSetManager|\\.Utils|Writer|Python\\w*Runner|BlockManager|TaskContextImpl"
      + "|DataWritingSparkTask|\\.v2\\.\\w+Exec|Instrumentation|SparkHadoopMapRedUtil|OutputCommitter)");
  private static final Pattern STAGE = Pattern.compile("in stage (\\d{1,9})");
  private static final String ACTION_PROPERTY = "mdc.spa";

  private final AtomicInteger running = new AtomicInteger();
  private final ArmedStages stages = new ArmedStages(running);
  private volatile org.apache.spark.SparkContext context;
  private long usualDelay;
  private boolean filtering;

  /** Takes this filter off the console, and Spa's listeners off the bus. */
  public synchronized void remove() {
    setFiltering(false);
    Events.leaveBus();
  }

  private void setFiltering(boolean on) {
    if (on == filtering) return;
    filtering = on;
    LoggerContext logs = (LoggerContext) LogManager.getContext(false);
    for (Object appender : logs.getConfiguration().getAppenders().values()) {
      if (!(appender instanceof ConsoleAppender)) continue;
      if (on) ((ConsoleAppender) appender).addFilter(this);
      else ((ConsoleAppender) appender).removeFilter(this);
    }
  }

  public synchronized void begin(org.apache.spark.SparkContext context) throws Exception {
    this.context = context;
    setFiltering(true);
    Events.of(context).subscribe(stages);
    if (running.incrementAndGet() == 1) usualDelay = delayConsoleBar(context, Long.MAX_VALUE);
  }

  public synchronized void end(org.apache.spark.SparkContext context) throws Exception {
    if (running.decrementAndGet() == 0) delayConsoleBar(context, usualDelay);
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
    String text = event.getMessage().getFormattedMessage() + event.getContextData() + event.getThrown();
    boolean hidden = text.contains("[spa-sealed:") || (FAILURE_LOGGERS.matcher(event.getLoggerName()).matches() && isArmed(text));
    return hidden ? Filter.Result.DENY : Filter.Result.NEUTRAL;
  }

  /** A line is of its thread's task, or of the stage that it names, or else of its thread's action. */
  private boolean isArmed(String text) {
    org.apache.spark.TaskContext task = org.apache.spark.TaskContext.get();
    if (task != null) return stages.holds(task.stageId());
    Matcher named = STAGE.matcher(text);
    if (named.find()) return stages.holds(Integer.parseInt(named.group(1)));
    return running.get() > 0 && context.getLocalProperty(ACTION_PROPERTY) != null;
  }

  /** The tasks of an aborted job go on dying, and logging, after the action has raised. */
  static class ArmedStages extends org.apache.spark.scheduler.SparkListener {
    private final BitSet ids = new BitSet();
    private final AtomicInteger running;

    ArmedStages(AtomicInteger running) {
      this.running = running;
    }

    public synchronized void onStageSubmitted(org.apache.spark.scheduler.SparkListenerStageSubmitted event) {
      boolean marked = event.properties() != null && event.properties().getProperty(ACTION_PROPERTY) != null;
      ids.set(event.stageInfo().stageId(), marked && running.get() > 0);
    }

    synchronized boolean holds(int stage) {
      return ids.get(stage);
    }
  }
}
