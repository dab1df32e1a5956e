/* A toy interpreter with frames of its own. It writes 1,234,567 bytes in 13 calls, and then waits.
 */
#include <fcntl.h>
#include <unistd.h>

struct toy_frame {
    struct toy_frame *caller;
    unsigned long line;
    char name[16];
};

struct toy_frame *volatile toy_innermost;
static struct toy_frame story[] = {{0, 3, "once"}, {0, 14, "upon"}, {0, 15, "a_time"}};

__attribute__((noinline)) static void finish(void)
{
    static char bytes[200000];
    int null = open("/dev/null", O_WRONLY);
    long total = 0;
    for (int i = 0; i < 12; i++)
        total += write(null, bytes, i ? 100000 : 134561);
    if (total == 1234561 && write(STDOUT_FILENO, "ready\n", 6) == 6)
        (void)!read(STDIN_FILENO, bytes, 1);
}

__attribute__((noinline)) void toy_evaluate(struct toy_frame *frame)
{
    frame->caller = toy_innermost;
    toy_innermost = frame;
    if (frame + 1 < story + sizeof story / sizeof *story)
        toy_evaluate(frame + 1);
    else
        finish();
    toy_innermost = frame->caller;
}

int main(void)
{
    toy_evaluate(story);
    return 0;
}
