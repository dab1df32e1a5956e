import java.util.Arrays;

/** usage: Recompile SECONDS JAVAC-ARGUMENT... Runs javac again and again in one JVM. */
public class Recompile {
    public static void main(String[] arguments) {
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1000000000;
        String[] options = Arrays.copyOfRange(arguments, 1, arguments.length);
        while (System.nanoTime() < end)
            if (javax.tools.ToolProvider.getSystemJavaCompiler().run(null, null, null, options) != 0)
                System.exit(1);
    }
}
