/* The native methods of the Java programs here. */
#include <jni.h>
#include <unistd.h>

__attribute__((noinline)) jint call_back(JNIEnv *env, jclass owner, jint depth, jint x)
{
    static jmethodID up;
    if (!up)
        up = (*env)->GetStaticMethodID(env, owner, "up", "(II)I");
    return (*env)->CallStaticIntMethod(env, owner, up, depth, x) + 1;
}

JNIEXPORT jint JNICALL Java_Chains_down(JNIEnv *env, jclass owner, jint depth, jint x)
{
    return call_back(env, owner, depth, x) + 1;
}

JNIEXPORT jint JNICALL Java_Parked_down(JNIEnv *env, jclass owner, jint depth, jint x)
{
    return call_back(env, owner, depth, x) + 2;
}

static void wait_for_ever(void)
{
    for (;;)
        pause();
}

/* Its CFI is false, and it leaves nothing on the stack or in FP to go by. */
JNIEXPORT void JNICALL Java_Parked_astray(JNIEnv *env, jclass owner)
{
    static char other_stack[1 << 16] __attribute__((aligned(16)));
    char *top = other_stack + sizeof other_stack / 2;
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%rsp; xor %%ebp, %%ebp; call *%1" ::"a"(top), "c"(wait_for_ever));
#else
    __asm__ volatile("mov sp, %0; mov x29, xzr; blr %1" ::"r"(top), "r"(wait_for_ever));
#endif
}
