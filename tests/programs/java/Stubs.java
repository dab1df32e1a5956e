import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import javax.crypto.Cipher;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * usage: Stubs MILLISECONDS. Spends so long in each kind of the JVM's own code, on a thread that has
 * the name of the method that leads there.
 */
public class Stubs {
    interface Work { void run() throws Throwable; }

    static final byte[] bytes = new byte[2048];
    static final Object[] objects = new Object[64];
    static final String[] strings = new String[64];
    static final BigInteger large = BigInteger.ONE.shiftLeft(1023).subtract(BigInteger.TEN).setBit(0);
    static volatile Object kept;
    static volatile double real = 0.5;
    static volatile int sink;
    static MethodHandle handle;
    static MessageDigest[] hashes;
    static Cipher[] codes;

    static void farDigests() {
        for (MessageDigest hash : hashes) kept = hash.digest(bytes);
        CRC32 crc = new CRC32();
        crc.update(bytes, 0, bytes.length);
        new Adler32().update(bytes, 0, bytes.length);
    }

    static void farCiphers() { for (Cipher code : codes) kept = code.update(bytes); }

    static void farNumbers() {
        kept = large.multiply(large).modPow(BigInteger.TEN, large);
        for (int i = 0; i < 50; i++)
            real = Math.sin(real) + Math.pow(real, 0.3) + Math.log(real + 2) + Math.exp(-real) % 0.7;
    }

    static void farCopies() {
        System.arraycopy(bytes, 0, bytes, 3, 1000 + sink % 7);
        Arrays.fill(objects, "text");
        System.arraycopy(objects, 0, strings, 0, objects.length);
        kept = Arrays.copyOf(strings, 40 + sink % 7);
    }

    static void farAllocations() {
        objects[++sink & 63] = new int[sink % 9][3];
        kept = new byte[sink % 50000];
        synchronized (kept) { sink += kept.hashCode() & 1; }
    }

    static int twice(int x) { return 2 * x; }
    static void farHandles() throws Throwable { sink = (int) handle.invokeExact(sink & 255) & 255; }

    static int farLength(Object[] array) { return array.length + 10 / array.length; }
    static void farFaults() {
        try {
            sink += farLength(sink % 3 == 0 ? null : new Object[sink % 2]) & 1;
        } catch (NullPointerException | ArithmeticException e) {
            sink++;
        }
    }

    static void spend(String name, long duration, Work work) throws Exception {
        sink = 0;
        Thread thread = new Thread(() -> {
            try {
                for (long end = System.nanoTime() + duration; System.nanoTime() < end; ) work.run();
            } catch (Throwable e) {
                e.printStackTrace();
                System.exit(1);
            }
        }, name);
        thread.start();
        thread.join();
    }

    static Cipher cipher(String mode) throws Exception {
        Cipher code = Cipher.getInstance("AES/" + mode + "/NoPadding");
        code.init(Cipher.DECRYPT_MODE, new SecretKeySpec(new byte[16], "AES"), new IvParameterSpec(new byte[16]));
        return code;
    }

    public static void main(String[] arguments) throws Exception {
        long duration = Long.parseLong(arguments[0]) * 1000000;
        hashes = new MessageDigest[] {MessageDigest.getInstance("MD5"), MessageDigest.getInstance("SHA-1"),
                                      MessageDigest.getInstance("SHA-256"), MessageDigest.getInstance("SHA-512")};
        codes = new Cipher[] {cipher("CBC"), cipher("CTR")};
        handle = MethodHandles.lookup().findStatic(Stubs.class, "twice", MethodType.methodType(int.class, int.class));
        spend("farDigests", duration, Stubs::farDigests);
        spend("farCiphers", duration, Stubs::farCiphers);
        spend("farNumbers", duration, Stubs::farNumbers);
        spend("farCopies", duration, Stubs::farCopies);
        spend("farAllocations", duration, Stubs::farAllocations);
        spend("farHandles", duration, Stubs::farHandles);
        spend("farFaults", duration, Stubs::farFaults);
    }
}
