/**
 * Two virtual threads spin at the end of a deep chain: one has never left its carrier, and one has
 * yielded there. Prints the JVM's own trace of each, and ends with its input. With an argument, one
 * thread yields again and again instead, for so many milliseconds.
 */
public class Virtual {
    static volatile boolean hasPrinted, isDone;
    static volatile int sink;

    static void farSpin(String name) {
        StringBuilder line = new StringBuilder(name);
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            if (frame.getClassName().equals("Virtual"))
                line.append(" Virtual.").append(frame.getMethodName()).append(':').append(frame.getLineNumber());
        }
        System.out.println(line);
        hasPrinted = true;
        while (!isDone) sink++;
    }

    static void fresh() { farSpin("fresh"); }

    static void resumed() {
        Thread.yield();
        farSpin("resumed");
    }

    static int even(int depth, Runnable end) {
        if (depth > 0) return farOdd(depth - 1, end, 1, 2, 3, 4, 5, 6, 7) + 1;
        end.run();
        return 0;
    }

    static int farOdd(int depth, Runnable end, int a, int b, int c, int d, int e, int f, int g) {
        return even(depth - 1, end) + g;
    }

    public static void main(String[] arguments) throws Exception {
        Runnable[] others = {() -> sink++, () -> sink--, () -> sink += 2};
        for (int i = 0; i < 3000; i++) even(20, others[i % 3]);
        if (arguments.length > 0) {
            Thread.ofVirtual().start(() -> { for (;;) even(20, Thread::yield); });
            Thread.sleep(Long.parseLong(arguments[0]));
            return;
        }
        Thread.ofVirtual().start(() -> even(200, Virtual::resumed));
        while (!hasPrinted) Thread.sleep(10); // to wait for the stream's lock would be to yield
        Thread.ofVirtual().start(() -> even(200, Virtual::fresh));
        while (System.in.read() >= 0) {}
        isDone = true;
    }
}
