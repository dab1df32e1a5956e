/** Spins in first() and then in second(). */
public class JitSpin {
    static long first(long state) {
        for (int i = 0; i < 10000; i++) state = state * 31 + i;
        return state;
    }

    static long second(long state) {
        for (int i = 0; i < 10000; i++) state = state * 37 + i;
        return state;
    }

    public static void main(String[] arguments) {
        long state = 1;
        long start = System.currentTimeMillis();
        while (System.currentTimeMillis() < start + 1500) state = first(state);
        while (System.currentTimeMillis() < start + 3000) state = second(state);
        System.out.println(state);
    }
}
