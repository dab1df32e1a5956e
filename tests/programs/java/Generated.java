import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;

/** Sleeps below a lambda, a proxy, reflection and a method handle. An argument shifts their numbers. */
public class Generated {
    public static void rest(boolean isLast) throws InterruptedException {
        if (isLast) {
            System.out.println("ready");
            Thread.sleep(60_000);
        }
    }

    public static void byHandle(boolean isLast) throws Throwable {
        MethodHandle handle = MethodHandles.lookup().findStatic(
            Generated.class, "rest", MethodType.methodType(void.class, boolean.class));
        handle.invokeExact(isLast);
    }

    /** Up to JDK 17, reflection generates an accessor once a method has been called 15 times. */
    static Object reflect(String name, boolean isLast) throws Exception {
        Method method = Generated.class.getMethod(name, boolean.class);
        for (int i = 0; i < 20; i++)
            method.invoke(null, false);
        return method.invoke(null, isLast);
    }

    public static void main(String[] arguments) throws Exception {
        ClassLoader loader = Generated.class.getClassLoader();
        if (arguments.length > 0) {
            reflect("rest", false);
            Proxy.newProxyInstance(new ClassLoader() {}, new Class<?>[] {Cloneable.class}, (p, m, a) -> null);
        }
        Runnable proxy = (Runnable) Proxy.newProxyInstance(
            loader, new Class<?>[] {Runnable.class}, (p, m, a) -> reflect("byHandle", true));
        Runnable job = () -> proxy.run();
        job.run();
    }
}
