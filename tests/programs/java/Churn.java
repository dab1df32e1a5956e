import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.IntUnaryOperator;

/**
 * usage: Churn FOLDER COUNT. Makes so many classes from one pattern, each with its number
 * in all its names. Each is compiled, deoptimised, compiled again and thrown away. Prints each
 * one's number, and the nanoTime of its start and its end.
 */
public class Churn {
    static volatile int sink;
    static Runnable afterPhase;

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] file = Files.readAllBytes(Paths.get(arguments[0], "Made000000.class"));
        String pattern = new String(file, StandardCharsets.ISO_8859_1);
        StringBuilder log = new StringBuilder();
        for (int number = 1; number <= Integer.parseInt(arguments[1]); number++) {
            String text = pattern.replace("000000", String.format("%06d", number));
            long start = System.nanoTime();
            Class<?> made = new Loader().define(text.getBytes(StandardCharsets.ISO_8859_1));
            IntUnaryOperator work = (IntUnaryOperator) made.getConstructor().newInstance();
            for (int phase = 0; phase < 3; phase++) {
                for (int i = 0; i < 4000; i++) sink += work.applyAsInt(phase);
                if (afterPhase != null) afterPhase.run();
            }
            log.append(number).append(' ').append(start).append(' ').append(System.nanoTime()).append('\n');
            if (number % 4 == 0) System.gc();
        }
        System.out.print(log);
    }
}
