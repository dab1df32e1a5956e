/* Passes for a Python of a release that nobody knows, and so earns a note under each of its names.
 */
#include <time.h>

const unsigned long Py_Version = 0x03630000;
char _PyRuntime[4096];

const char *Py_GetVersion(void)
{
    return "3.99.0";
}

void _PyEval_EvalFrameDefault(void)
{
    while (clock() < CLOCKS_PER_SEC / 40)
        for (volatile int i = 0; i < 99999; i++)
            ;
}

int main(void)
{
    _PyEval_EvalFrameDefault();
}
