import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.Selector;
import java.util.concurrent.Callable;

/** Blocks threads in the JDK's native code, and in the library that its argument names. */
public class Waiting {
    static native int block();

    static Thread start(String name, Callable<?> wait) {
        Thread thread = new Thread(() -> {
            try {
                wait.call();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, name);
        thread.start();
        return thread;
    }

    static boolean isInNativeCode(Thread thread) {
        StackTraceElement[] trace = thread.getStackTrace();
        return trace.length > 0 && trace[0].isNativeMethod();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket client = new Socket(server.getInetAddress(), server.getLocalPort());
        Selector selector = Selector.open();
        Thread[] threads = {
            start("selects", () -> selector.select(1000000)),
            start("reads", () -> client.getInputStream().read()),
            start("blocks", Waiting::block),
        };
        for (Thread thread : threads)
            while (!isInNativeCode(thread))
                Thread.sleep(10);
        System.out.println("ready");
        threads[0].join();
    }
}
