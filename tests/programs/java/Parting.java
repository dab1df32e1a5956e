import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.IntUnaryOperator;

/**
 * usage: Parting FOLDER. Runs one of Churn's classes, and prints "ready" after a quiet time. At a
 * line of input it puts the next class in that one's place, runs it briefly and ends. Prints the
 * lives of the classes as Churn does.
 */
public class Parting {
    static final long MILLISECOND = 1000000;
    static final StringBuilder log = new StringBuilder();
    static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    static volatile int sink;

    static void run(IntUnaryOperator work) {
        for (int i = 0; i < 100; i++) sink += work.applyAsInt(0);
    }

    static void farLive(String pattern, int number, long duration, boolean waits) throws Exception {
        String text = pattern.replace("000000", "00000" + number);
        long start = System.nanoTime();
        Class<?> made = new Churn.Loader().define(text.getBytes(StandardCharsets.ISO_8859_1));
        IntUnaryOperator work = (IntUnaryOperator) made.getConstructor().newInstance();
        // CPU time gives as many samples on a busy machine as on an idle one.
        long end = threads.getCurrentThreadCpuTime() + duration;
        while (threads.getCurrentThreadCpuTime() < end) run(work);
        if (waits) System.out.println("ready");
        while (waits && System.in.available() == 0) run(work);
        log.append(number).append(' ').append(start).append(' ').append(System.nanoTime()).append('\n');
    }

    public static void main(String[] arguments) throws Exception {
        byte[] file = Files.readAllBytes(Paths.get(arguments[0], "Made000000.class"));
        String pattern = new String(file, StandardCharsets.ISO_8859_1);
        for (int number = 1; number <= 4; number++) {
            farLive(pattern, number, (number == 3 ? 1500 : 60) * MILLISECOND, number == 3);
            System.gc();
        }
        System.out.print(log);
    }
}
