import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

/** The first four phases of phases.c, and one on a monitor. */
public class Phases {
    static long milliseconds;
    static final ReentrantLock mutex = new ReentrantLock();
    static final Object monitor = new Object();
    static final Semaphore orders = new Semaphore(0);
    static Pipe data;

    interface Phase {
        void run() throws Exception;
    }

    static void on_cpu() {
        for (long end = System.nanoTime() + milliseconds * 1000000; System.nanoTime() < end;) {}
    }

    static void asleep() throws Exception {
        Thread.sleep(milliseconds);
    }

    static void on_monitor() {
        orders.release();
        synchronized (monitor) {}
    }

    static void on_mutex() {
        orders.release();
        mutex.lock();
    }

    static void on_pipe() throws Exception {
        orders.release();
        data.source().read(ByteBuffer.allocate(1));
    }

    static void await_order() throws Exception {
        orders.acquire();
        Thread.sleep(milliseconds);
    }

    static void release_monitor(Thread waiter) throws Exception {
        synchronized (monitor) {
            waiter.start();
            await_order();
        }
    }

    static void release_mutex() {
        mutex.unlock();
    }

    static void fill_pipe() throws Exception {
        data.sink().write(ByteBuffer.allocate(1));
    }

    static void time(String name, Phase phase) {
        long start = System.nanoTime();
        try {
            phase.run();
        } catch (Exception problem) {
            throw new RuntimeException(problem);
        }
        double seconds = (System.nanoTime() - start) / 1e9;
        System.out.println(name + " " + seconds);
    }

    public static void main(String[] arguments) throws Exception {
        milliseconds = Long.parseLong(arguments[0]);
        data = Pipe.open();
        mutex.lock();
        release_monitor(new Thread(() -> {
            time("on_cpu", Phases::on_cpu);
            time("asleep", Phases::asleep);
            time("on_monitor", Phases::on_monitor);
            time("on_mutex", Phases::on_mutex);
            time("on_pipe", Phases::on_pipe);
        }, "waiter"));
        await_order();
        release_mutex();
        await_order();
        fill_pipe();
        Thread.sleep(200); // a method's name is read from its process
    }
}
