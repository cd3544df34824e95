import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** The tasks of worker.mjs on real Redisson, with a thread for each caller. */
public class Bench {
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();
  private static RedissonClient client;

  private interface Caller {
    void run(int index) throws Exception;
  }

  public static void main(String[] ports) throws Exception {
    Config config = new Config();
    if (ports.length == 1) config.useSingleServer().setAddress("redis://127.0.0.1:" + ports[0]);
    else for (String port : ports) config.useClusterServers().addNodeAddress("redis://127.0.0.1:" + port);
    client = Redisson.create(config);
    System.out.println("{}");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split(" ");
      Thread.sleep(Math.max(Long.parseLong(words[1]) - System.currentTimeMillis(), 0));
      int callers = Integer.parseInt(words[3]);
      if (words[0].equals("loop")) System.out.println(loop(words[2], callers, words[4].equals("1"), Long.parseLong(words[5])));
      else System.out.println(words[0].equals("stampede") ? stampede(words[2], callers) : occupy(words[2], callers));
    }
    Runtime.getRuntime().halt(0);
  }

  private static String loop(String name, int callers, boolean shared, long duration) throws Exception {
    long end = System.nanoTime() + duration * 1_000_000;
    Queue<Float> waits = new ConcurrentLinkedQueue<>();
    AtomicInteger inTime = new AtomicInteger();
    RBucket<String> value = client.getBucket(name + "-value", StringCodec.INSTANCE);
    together(callers, index -> {
      RLock lock = client.getLock(shared ? name : name + "-" + index);
      for (long askedAt; (askedAt = System.nanoTime()) < end; ) {
        lock.lock();
        waits.add((System.nanoTime() - askedAt) / 1e6f);
        if (shared) {
          String old = value.get();
          value.set(String.valueOf(old == null ? 1 : Integer.parseInt(old) + 1));
        }
        lock.unlock();
        if (System.nanoTime() < end) inTime.incrementAndGet();
      }
    });
    return "{\"inTime\":" + inTime + ",\"waits\":" + waits + "}";
  }

  private static String stampede(String name, int callers) throws Exception {
    long start = System.nanoTime();
    AtomicInteger loads = new AtomicInteger();
    RBucket<String> value = client.getBucket(name + "-value", StringCodec.INSTANCE);
    together(callers, index -> {
      if (value.get() != null) return;
      RLock lock = client.getLock(name);
      lock.lock();
      if (value.get() == null) {
        loads.incrementAndGet();
        Thread.sleep(50);
        value.set("1");
      }
      lock.unlock();
    });
    return "{\"loads\":" + loads + ",\"time\":" + (System.nanoTime() - start) / 1e6 + "}";
  }

  private static String occupy(String name, int callers) {
    for (int i = 0; i < callers; i++) new Thread(() -> client.getLock(name).lock()).start();
    return "{}";
  }

  private static void together(int callers, Caller caller) throws Exception {
    List<Callable<Void>> tasks = new ArrayList<>();
    for (int i = 0; i < callers; i++) {
      int index = i;
      tasks.add(() -> {
        caller.run(index);
        return null;
      });
    }
    for (Future<Void> done : THREADS.invokeAll(tasks)) done.get();
  }
}
