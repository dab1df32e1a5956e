import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Paths;
import sun.misc.Unsafe;

/**
 * usage: Scribble FOLDER COUNT. Runs Churn, and makes the headers of its freed code look used. A
 * JVM does that by chance, when a new neighbour's last bytes land on one.
 *
 * Nothing may be compiled into a free block while this writes to it. So it needs JDK 8, -Xbatch,
 * and the rule that keeps methods named "interpreted" from being compiled.
 */
public class Scribble {
    static final int SEGMENT = 64;
    static final int USED_FLAG = 8;
    static Unsafe unsafe;
    static long start, end, written;

    /** Marks each segment of each free block but the first, which is all that the JVM reads. */
    static void interpreted() {
        for (long block = start, size; block < end; block += size) {
            size = unsafe.getLong(block) * SEGMENT;
            if (size == 0) return;
            if (unsafe.getByte(block + USED_FLAG) != 0) continue;
            for (long at = SEGMENT; at < size; at += SEGMENT, written++)
                unsafe.putByte(block + at + USED_FLAG, (byte) 1);
        }
    }

    /** Has the wrappers of those native methods compiled beforehand. */
    static void interpreted(long spare) {
        for (int i = 0; i < 30000; i++)
            unsafe.putByte(spare, (byte) (unsafe.getLong(spare) + unsafe.getByte(spare)));
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        for (String line : Files.readAllLines(Paths.get("/proc/self/maps"))) {
            if (!line.contains(" rwxp ")) continue;
            if (start != 0) throw new AssertionError("two mappings look like the code heap");
            String[] words = line.split("[- ]");
            start = Long.parseLong(words[0], 16);
            end = Long.parseLong(words[1], 16);
        }
        interpreted(unsafe.allocateMemory(8));
        Churn.afterPhase = Scribble::interpreted;
        Churn.main(arguments);
        if (written == 0) throw new AssertionError("found no free block");
    }
}
