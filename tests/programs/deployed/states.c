/* What embedders of Python do with threads and their states. */
#include <pthread.h>

void *PyInterpreterState_Main(void);
void *PyThreadState_New(void *interpreter);
void *PyThreadState_Swap(void *state);
int PyRun_SimpleString(const char *code);

void in_new_state(const char *code)
{
    void *old = PyThreadState_Swap(PyThreadState_New(PyInterpreterState_Main()));
    PyRun_SimpleString(code);
    PyThreadState_Swap(old);
}

static void *native_only(void *argument)
{
    for (volatile long i = 0; i < 60000000; i++)
        ;
    return argument;
}

void in_native_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, native_only, NULL);
    pthread_join(thread, NULL);
}
