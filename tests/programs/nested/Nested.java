/** Runs inside Node, and calls Python. */
public class Nested {
    static native void python();

    static void inner() {
        python();
    }

    static void outer() {
        inner();
    }
}
