/** usage: Clock MILLISECONDS. Reads the clock for so long, and prints when it did, by nanoTime. */
public class Clock {
    static void farLoop(long duration) {
        long end = System.currentTimeMillis() + duration;
        while (System.currentTimeMillis() < end) {}
    }

    public static void main(String[] arguments) {
        long duration = Long.parseLong(arguments[0]);
        for (int i = 0; i < 20000; i++) farLoop(0);
        // A recorder on a busy machine is still reading the JVM's tables.
        farLoop(400);
        long start = System.nanoTime();
        farLoop(duration);
        long end = System.nanoTime();
        System.out.println(start);
        System.out.println(end);
    }
}
