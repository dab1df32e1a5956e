import java.lang.reflect.Method;
import java.util.function.IntUnaryOperator;

/**
 * usage: Chains LIBRARY MILLISECONDS. Runs each chain of calls for so long, on a thread of its name.
 * The first round prints the JVM's own trace of every way to `spin`, innermost call first.
 */
public class Chains {
    static final int SPIN_LENGTH = Integer.getInteger("spin", 60);
    static boolean isTracing;
    static volatile int sink;

    static void trace() {
        StringBuilder line = new StringBuilder(Thread.currentThread().getName());
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            if (frame.getClassName().startsWith("Chains") && !frame.getMethodName().equals("trace"))
                line.append(' ').append(frame.getClassName()).append('.').append(frame.getMethodName())
                    .append(':').append(Math.max(frame.getLineNumber(), 0));
        }
        System.out.println(line);
    }

    static int spin(int x) {
        if (isTracing) trace();
        for (int i = 0; i < SPIN_LENGTH; i++) x = x * 31 + (x >>> 7);
        return x;
    }

    // The tests forbid the inlining of methods whose names start with "far".
    static int farLeaf(int x) { return spin(x) + 1; }
    static int inline1(int x) { return farLeaf(x + 1) ^ 1; }
    static int inline2(int x) { return inline1(x + 2) ^ 2; }
    static int inline3(int x) { return inline2(x + 3) ^ 3; }
    static int inline4(int x) { return inline3(x + 4) ^ 4; }
    static int inline5(int x) { return inline4(x + 5) ^ 5; }
    static int inline6(int x) { return inline5(x + 6) ^ 6; }
    static int farInlining(int x) {
        int first = inline6(x);


        return inline3(first);
    }

    // Too many arguments for the registers, and too many receivers for an inline cache.
    interface Shape { int area(int a, long b, int c, double d, int e, int f, int g, int h, int i, int j); }
    static class Square implements Shape {
        public int area(int a, long b, int c, double d, int e, int f, int g, int h, int i, int j) { return spin(a + j); }
    }
    static class Circle implements Shape {
        public int area(int a, long b, int c, double d, int e, int f, int g, int h, int i, int j) { return spin(a - j); }
    }
    static class Line implements Shape, Comparable<Line> {
        public synchronized int area(int a, long b, int c, double d, int e, int f, int g, int h, int i, int j) { return spin(a ^ j); }
        public int compareTo(Line other) { return 0; }
    }
    static Shape[] shapes = {new Square(), new Circle(), new Line()};
    static int farDispatch(int x) {
        for (Shape shape : shapes) {
            x = shape.area(x, 2, 3, 4, 5, 6, 7, 8, 9, 10);
            x += shape instanceof Comparable ? 1 : 0;
        }
        return x;
    }

    // The tests forbid its compilation, so that calls pass both kinds of adapter.
    static int interpreted(int x) { return farDispatch(x); }
    static int farAdapters(int x) { return interpreted(x) + 1; }

    static native int down(int depth, int x);
    static int up(int depth, int x) {
        if (depth > 0) return down(depth - 1, x);
        // Long enough to be sampled beside the crossings, which an emulator makes slow.
        for (int i = isTracing ? 1 : 8; i > 0; i--) x = spin(x);
        return x;
    }

    static int farApply(IntUnaryOperator operator, int x) { return operator.applyAsInt(x); }
    static int lambdas(int x) {
        int captured = x;
        return farApply(y ->
            farApply(Chains::spin, y + captured), x);
    }

    static final RuntimeException failure = new RuntimeException();
    static int farThrower(int x) {
        sink = spin(x);
        throw failure;
    }
    static int farPasser(int x) { return farThrower(x) + 1; }
    static int exceptions(int x) {
        try {
            return farPasser(x);
        } catch (RuntimeException e) {
            return farLeaf(x);
        }
    }

    static Method method;
    public static int reflected(int x) { return farLeaf(x); }
    static int reflection(int x) throws Exception { return (Integer) method.invoke(null, x); }

    static int größe𠮷(int x) { return farLeaf(x); }

    static int round(int chain, int x) throws Exception {
        switch (chain) {
        case 0: return farInlining(x);
        case 1: return farDispatch(x);
        case 2: return farAdapters(x);
        case 3: return up(3, x);
        case 4: return lambdas(x);
        case 5: return exceptions(x);
        case 6: return reflection(x);
        default: return größe𠮷(x);
        }
    }

    static class Runner extends Thread {
        int chain;
        volatile boolean isDone, hasAdvanced;

        public void run() {
            try {
                for (isTracing = true; isTracing || !isDone; isTracing = false, hasAdvanced = true) sink = round(chain, sink);
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        method = Chains.class.getMethod("reflected", int.class);
        String[] names = {"inlining", "dispatch", "adapters", "callbacks", "lambdas", "exceptions",
                          "reflection", "a-long-name-with-größe-and-𠮷"};
        for (int chain = 0; chain < names.length; chain++) {
            Runner runner = new Runner();
            runner.chain = chain;
            runner.setName(names[chain]);
            runner.start();
            // Time in which it waits, for a compiler or for a class, does not count.
            for (long left = Long.parseLong(arguments[1]); left > 0 && runner.isAlive(); left -= runner.hasAdvanced ? 10 : 0) {
                runner.hasAdvanced = false;
                Thread.sleep(10);
            }
            runner.isDone = true;
            runner.join();
        }
    }
}
