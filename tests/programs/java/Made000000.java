/** The pattern of Churn's classes. Each phase takes a branch that the compiled code left out. */
public class Made000000 implements java.util.function.IntUnaryOperator {
    int state;

    public int applyAsInt(int phase) { return outer000000(phase) + 1; }

    int outer000000(int phase) { return middle000000(phase) + (phase == 2 ? state / 3 : 0); }

    int middle000000(int phase) { return inner000000(phase) + 1; }

    int inner000000(int phase) {
        for (int i = 0; i < 200; i++) state = state * 31 + (state >>> 7) + 1;
        return phase == 1 ? state / 7 : state;
    }
}
