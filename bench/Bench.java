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

/** The loop and occupy tasks of worker.mjs on real Redisson, with a thread for each caller. */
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
      if (words[0].equals("loop")) System.out.println(loop(words[2], callers, Integer.parseInt(words[4]), words[5].equals("counter"), Double.parseDouble(words[6])));
      else System.out.println(occupy(words[2], callers));
    }
    Runtime.getRuntime().halt(0);
  }

  private static String loop(String name, int callers, int names, boolean counts, double duration) throws Exception {
    long end = System.nanoTime() + (long) (duration * 1e6);
    Queue<Float> waits = new ConcurrentLinkedQueue<>();
    AtomicInteger inTime = new AtomicInteger();
    together(callers, index -> {
      RLock lock = client.getLock(name + "-" + index % names);
      RBucket<String> value = client.getBucket(lock.getName() + "-value", StringCodec.INSTANCE);
      for (long askedAt; (askedAt = System.nanoTime()) < end; ) {
        lock.lock();
        waits.add((System.nanoTime() - askedAt) / 1e6f);
        if (counts) {
          String old = value.get();
          value.set(String.valueOf(old == null ? 1 : Integer.parseInt(old) + 1));
        }
        lock.unlock();
        if (System.nanoTime() < end) inTime.incrementAndGet();
      }
    });
    double time = duration + (System.nanoTime() - end) / 1e6;
    return "{\"time\":" + time + ",\"inTime\":" + inTime + ",\"calls\":" + waits.size() + ",\"waits\":" + waits + "}";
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
