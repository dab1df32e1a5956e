/* BACKWARDS changes only the order of some functions. It loops for 0.2 s of CPU time. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                       \
    ".type " name ", @function; " name ": .cfi_startproc; " body "; .cfi_endproc;"                 \
    ".size " name ", . - " name ";"
#define IDLE(size) FUNCTION("shuffled_" #size, ".skip " #size)
#define LOOP FUNCTION("shuffled_loop", "jmp shuffled_loop")

#ifdef BACKWARDS
__asm__(".text;" LOOP IDLE(600) IDLE(500) IDLE(400) IDLE(300) IDLE(200));
#else
__asm__(".text;" IDLE(200) IDLE(300) IDLE(400) IDLE(500) IDLE(600) LOOP);
#endif

void shuffled_loop(void);

static void finish(int number)
{
    (void)number;
    _exit(0);
}

int main(void)
{
    signal(SIGVTALRM, finish);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
    shuffled_loop();
}
