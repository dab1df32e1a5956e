/*
 * Lets one runtime start another in its own process and thread. Each inner runtime is loaded from
 * the file that an environment variable names, and runs the program of that language in this
 * folder.
 */
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>
#include <stdlib.h>

#pragma weak napi_create_function
int napi_create_function(void *, const char *name, size_t length, void *function, void *, void **);

static void *load(const char *variable, const char *name)
{
    const char *path = getenv(variable);
    void *function = dlsym(dlopen(path ? path : "", RTLD_NOW | RTLD_GLOBAL), name);
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return function;
}

void nest_python(void)
{
    ((void (*)(void))load("NEST_PYTHON", "Py_Initialize"))();
    ((int (*)(const char *))load("NEST_PYTHON", "PyRun_SimpleString"))(
        "import nested; nested.python_outer()");
    exit(1);
}

void nest_ruby(void)
{
    void *stack_start;
    char *arguments[] = {"ruby", "--disable-gems", "nested.rb", NULL};
    ((void (*)(void *))load("NEST_RUBY", "ruby_init_stack"))(&stack_start);
    ((void (*)(void))load("NEST_RUBY", "ruby_init"))();
    void *program = ((void *(*)(int, char **))load("NEST_RUBY", "ruby_options"))(3, arguments);
    exit(((int (*)(void *))load("NEST_RUBY", "ruby_run_node"))(program));
}

static void call_python(void)
{
    nest_python();
}

static void *nest_java(void)
{
    JavaVM *machine;
    JNIEnv *jni;
    JavaVMOption options[] = {{"-Djava.class.path=.", NULL}, {"-Xss4m", NULL}};
    JavaVMInitArgs arguments = {JNI_VERSION_1_8, 2, options, JNI_FALSE};
    if (((__typeof__(JNI_CreateJavaVM) *)load("NEST_JAVA", "JNI_CreateJavaVM"))(
            &machine, (void **)&jni, &arguments))
        exit(1);
    jclass nested = (*jni)->FindClass(jni, "Nested");
    (*jni)->RegisterNatives(jni, nested, &(JNINativeMethod){"python", "()V", call_python}, 1);
    (*jni)->CallStaticVoidMethod(jni, nested,
                                 (*jni)->GetStaticMethodID(jni, nested, "outer", "()V"));
    exit(1);
}

void *napi_register_module_v1(void *environment, void *exports)
{
    napi_create_function(environment, NULL, 0, nest_java, NULL, &exports);
    return exports;
}
