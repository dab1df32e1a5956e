import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Paths;
import sun.misc.Unsafe;

/**
 * usage: Scribble FOLDER COUNT, on JDK 8 with -Xbatch. Runs Churn, and makes the headers of its
 * freed code look used. A JVM does that by chance, when a new neighbour's last bytes land on one.
 */
public class Scribble {
    static final int SEGMENT = 64;
    static final int USED_FLAG = 8;
    static Unsafe unsafe;
    static long start, end;

    /** The JVM reads nothing in a free block but its first segment. Compiling this would use one. */
    static void interpreted() {
        for (long block = start, size; block < end; block += size) {
            size = unsafe.getLong(block) * SEGMENT;
            if (size == 0) return;
            if (unsafe.getByte(block + USED_FLAG) != 0) continue;
            for (long at = SEGMENT; at < size; at += SEGMENT) unsafe.putByte(block + at + USED_FLAG, (byte) 1);
        }
    }

    static void interpreted(long spare) {
        for (int i = 0; i < 30000; i++) unsafe.putByte(spare, (byte) (unsafe.getLong(spare) + unsafe.getByte(spare)));
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        for (String line : Files.readAllLines(Paths.get("/proc/self/maps"))) {
            String[] words = line.split("[- ]");
            if (!line.contains(" rwxp ")) continue;
            start = Long.parseLong(words[0], 16);
            end = Long.parseLong(words[1], 16);
        }
        // The wrappers of these native methods must be compiled beforehand, for the same reason.
        interpreted(unsafe.allocateMemory(8));
        Churn.afterPhase = Scribble::interpreted;
        Churn.main(arguments);
    }
}
