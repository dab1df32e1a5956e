/** Swap also makes a version of this in which every "workA" is "workB", and the reverse. */
public class Swapped implements Runnable {
    static int state;

    static void workA() { for (int i = 0; i < 2000; i++) state += i; }
    static void workB() { for (int i = 0; i < 2000; i++) state -= i; }

    public void run() { workA(); }
}
