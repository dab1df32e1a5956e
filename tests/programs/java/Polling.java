/**
 * usage: Polling COUNT. Brings a compiled loop to that many safepoints. Prints the times of the
 * first and the last.
 */
public class Polling {
    static volatile boolean isWarm;
    static volatile boolean isDone;
    static volatile int sink;

    static void farLoop(int last) {
        while (!isDone && sink != last) sink = (sink + 1) & 0xfffffff;
    }

    static void farCaller(int last) {
        farLoop(last);
    }

    static void run() {
        for (int i = 0; i < 50000; i++) farCaller(sink + 3);
        isWarm = true;
        farCaller(-1);
    }

    static void awaitProgress() {
        for (int seen = sink; sink == seen; ) java.util.concurrent.locks.LockSupport.parkNanos(1);
    }

    public static void main(String[] arguments) throws Exception {
        Thread poller = new Thread(Polling::run, "poller");
        poller.start();
        while (!isWarm) Thread.sleep(10);
        awaitProgress();
        System.out.println(System.nanoTime());
        for (int i = Integer.parseInt(arguments[0]); i > 0; i--) {
            poller.getStackTrace();
            awaitProgress();
        }
        System.out.println(System.nanoTime());
        isDone = true;
    }
}
