import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.IntUnaryOperator;

/**
 * usage: Displace FOLDER, with -Xbatch. At a line of input it spins in one call of compiled code,
 * frees that code, and has adapters made in its place. Prints the nanoTime of the call's start and
 * end, and waits for the end of its input.
 */
public class Displace {
    static volatile int sink;

    public static class Spin implements IntUnaryOperator {
        public int applyAsInt(int rounds) {
            int value = rounds;
            for (int i = 0; i < rounds; i++) value = value * 31 + (value >>> 7);
            return value;
        }
    }

    public static class Shaped {
        static native void take(int a, int b, int c, int d, int e, int f);
    }

    static Object load(String text) throws Exception {
        byte[] bytes = text.getBytes(StandardCharsets.ISO_8859_1);
        return new Churn.Loader().define(bytes).getConstructor().newInstance();
    }

    static String read(String folder, String name) throws Exception {
        byte[] file = Files.readAllBytes(Paths.get(folder, "Displace$" + name + ".class"));
        return new String(file, StandardCharsets.ISO_8859_1);
    }

    static long[] spin(String text) throws Exception {
        IntUnaryOperator work = (IntUnaryOperator) load(text);
        for (int i = 0; i < 50000; i++) sink += work.applyAsInt(20);
        long start = System.nanoTime();
        sink += work.applyAsInt(100000000);
        return new long[] {start, System.nanoTime()};
    }

    public static void main(String[] arguments) throws Exception {
        String shaped = read(arguments[0], "Shaped");
        System.out.println("ready");
        System.in.read();
        long[] call = spin(read(arguments[0], "Spin"));
        System.gc();
        System.gc();
        // The JVM makes an adapter for each new list of parameters, as it links a class.
        for (int number = 0; number < 729; number++) {
            StringBuilder types = new StringBuilder();
            for (int i = 0, rest = number; i < 6; i++, rest /= 3) types.append("IJD".charAt(rest % 3));
            load(shaped.replace("IIIIII", types));
        }
        System.out.println(call[0] + " " + call[1]);
        System.in.read();
    }
}
