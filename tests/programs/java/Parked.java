import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** usage: Parked LIBRARY [astray]. Prints a line once its threads wait, and ends with its input. */
public class Parked {
    static final Object lock = new Object();
    static final CountDownLatch ready = new CountDownLatch(7);
    static volatile int sink;

    static void park() {
        ready.countDown();
        for (;;) LockSupport.park();
    }

    static int recurse(int depth) {
        if (depth == 0) park();
        return recurse(depth - 1) + 1;
    }

    // Warmed up on both paths, so that it stays compiled.
    static int farWait(int x) {
        if (x % 2 == 0) LockSupport.parkNanos(x == 0 ? Long.MAX_VALUE : 0);
        return x;
    }
    static int inner(int x) { return farWait(x) + 1; }
    static int middle(int x) { return inner(x) + 2; }
    static int farOuter(int x) { return middle(x) + 3; }
    static void compiled() {
        for (int x = 60000; ; x--) {
            if (x == 0) ready.countDown();
            sink = farOuter(x);
        }
    }

    // Compiled while Base has no subclass, which comes once the thread waits.
    static class Base { int call(int x) { return farWait(x) + 1; } }
    static class Late extends Base { int call(int x) { return 0; } }
    static Base base = new Base();
    static int farOptimistic(int x) { return base.call(x) + 1; }
    static void deoptimised() {
        for (int x = 60000; ; x--) {
            if (x == 0) ready.countDown();
            sink = farOptimistic(x);
        }
    }

    static native int down(int depth, int x);
    static native void astray();
    static int up(int depth, int x) {
        if (depth == 0) park();
        return down(depth - 1, x);
    }

    static void blocked() {
        ready.countDown();
        synchronized (lock) { sink++; }
    }

    static void waiting() {
        Object own = new Object();
        ready.countDown();
        synchronized (own) {
            try { own.wait(); } catch (InterruptedException e) { throw new AssertionError(e); }
        }
    }

    static void start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        synchronized (lock) {
            start("deep", () -> recurse(600));
            start("compiled", Parked::compiled);
            start("deoptimised", Parked::deoptimised);
            start("callbacks", () -> up(5, 0));
            start("blocked", Parked::blocked);
            start("waiting on a monitor", Parked::waiting);
            start("größe <b>\u001b[31m 名前", Parked::park);
            if (arguments.length > 1) start("astray", Parked::astray);
            ready.await();
            Thread.sleep(300);
            Class.forName("Parked$Late");
            System.out.println("ready");
            while (System.in.read() >= 0) {}
        }
    }
}
