import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.*;

/**
 * Gives Spa's listeners each of the scheduler's events on the thread that posts it.
 *
 * Spark's own queues drop events when they are full, and its status store forgets old tasks, stages
 * and jobs. No count may depend on either. A listener here must be quick, and safe between threads.
 */
public class Events extends AsyncEventQueue {
  /** A JVM has one context at a time. */
  private static Events latest;
  private final CopyOnWriteArrayList queues;
  private final List subscribers = new CopyOnWriteArrayList();
  /** How often a listener has failed, and so missed an event. */
  public final AtomicInteger faults = new AtomicInteger();

  private Events(SparkConf conf, LiveListenerBus bus, CopyOnWriteArrayList queues) {
    super("spa", conf, new LiveListenerBusMetrics(conf), bus);
    this.queues = queues;
    addListener(new org.apache.spark.SparkFirehoseListener()); // the bus removes a queue that has none
  }

  public static synchronized Events of(Object context) throws Exception {
    LiveListenerBus bus = ((SparkContext) context).listenerBus();
    CopyOnWriteArrayList queues = (CopyOnWriteArrayList) Reflect.field(bus, "queues");
    if (latest == null || latest.queues != queues) latest = new Events(((SparkContext) context).conf(), bus, queues);
    queues.addIfAbsent(latest);
    return latest;
  }

  /** Until the next call of `of`. The subscribers stay, as an earlier action may yet be scanned. */
  public static synchronized void leaveBus() {
    if (latest != null) latest.queues.remove(latest);
  }

  public void subscribe(SparkListener listener) {
    ((CopyOnWriteArrayList) subscribers).addIfAbsent(listener);
  }

  public void unsubscribe(SparkListener listener) {
    subscribers.remove(listener);
  }

  public void post(SparkListenerEvent event) {
    for (Object listener : subscribers) {
      try {
        doPostEvent((SparkListenerInterface) listener, event);
      } catch (Throwable error) { // it would stop the scheduler
        faults.incrementAndGet();
      }
    }
  }

  /** As `Reflect.items`, for a listener's methods, which may declare no exception. */
  public static List items(Object collection) {
    List items = new ArrayList();
    scala.collection.Iterator rest = ((scala.collection.Iterable) collection).iterator();
    while (rest.hasNext()) items.add(rest.next());
    return items;
  }

  /** It has no thread. */
  public void stop() {
    subscribers.clear();
  }
}
