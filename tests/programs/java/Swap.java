import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Random;

/**
 * usage: Swap FOLDER unload|redefine. Puts one version of Swapped in the place of the other, again
 * and again. callA only ever leads to workA, and callB to workB.
 */
public class Swap {
    static Instrumentation agent;

    public static void premain(String options, Instrumentation given) { agent = given; }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    static void callA(Runnable work, long end) { while (System.nanoTime() < end) work.run(); }
    static void callB(Runnable work, long end) { while (System.nanoTime() < end) work.run(); }

    static void once(String version, boolean isA, boolean redefines) throws Exception {
        byte[] bytes = version.getBytes(StandardCharsets.ISO_8859_1);
        if (redefines) agent.redefineClasses(new ClassDefinition(Swapped.class, bytes));
        Class<?> made = redefines ? Swapped.class : new Loader().define(bytes);
        Runnable work = (Runnable) made.getConstructor().newInstance();
        long end = System.nanoTime() + 10000000;
        if (isA) callA(work, end); else callB(work, end);
    }

    public static void main(String[] arguments) throws Exception {
        byte[] file = Files.readAllBytes(Paths.get(arguments[0], "Swapped.class"));
        String a = new String(file, StandardCharsets.ISO_8859_1);
        String b = a.replace("workA", "work?").replace("workB", "workA").replace("work?", "workB");
        Random random = new Random(1);
        for (int i = 0; i < 80; i++) {
            boolean isA = random.nextBoolean();
            once(isA ? a : b, isA, arguments[1].equals("redefine"));
            System.gc();
        }
    }
}
