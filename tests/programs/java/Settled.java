/**
 * usage: Settled FOLDER. Frees code and classes as a JVM of some age has, and prints "ready". Spins
 * from the first line of its input on, and ends at the second.
 */
public class Settled {
    static volatile boolean isDone;
    static volatile int sink;

    static void farSpin() {
        while (!isDone) sink++;
    }

    public static void main(String[] arguments) throws Exception {
        java.io.PrintStream out = System.out;
        System.setOut(new java.io.PrintStream(new java.io.ByteArrayOutputStream()));
        Churn.main(new String[] {arguments[0], "12"});
        Thread spinner = new Thread(Settled::farSpin, "spinner");
        spinner.setDaemon(true);
        Thread.sleep(200);
        out.println("ready");
        System.in.read();
        spinner.start();
        System.in.read();
    }
}
