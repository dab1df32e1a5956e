/**
 * Spins in one method. Prints "ready" after a second, and ends half a second after a line of
 * input. Prints the nanoTime of a moment shortly before it stopped spinning.
 */
public class Lingering {
    static volatile int sink;
    static volatile boolean isDone;

    static void farSpin() {
        while (!isDone) sink++;
    }

    public static void main(String[] arguments) {
        new Thread(() -> {
            try {
                Thread.sleep(1000);
                System.out.println("ready");
                System.in.read();
                Thread.sleep(500);
                System.out.println(System.nanoTime());
            } catch (Exception error) {
                throw new AssertionError(error);
            }
            isDone = true;
        }).start();
        farSpin();
    }
}
