/* The C side of stacks.ml. It declares the little that it uses, so that it builds without OCaml. */
#include <stdint.h>
#include <unistd.h>

typedef intptr_t value; /* an integer n is 2n + 1 */

value caml_callback(value function, value argument);
void caml_enter_blocking_section(void);
void caml_leave_blocking_section(void);
void caml_raise_not_found(void);

static volatile value sink;

__attribute__((noinline)) value c_spin(value count)
{
    for (value i = 0; i < count / 2; i++)
        sink = i;
    return sink | 1;
}

value c_allocating(value count)
{
    return c_spin(count) + 2;
}

value c_noalloc(value count)
{
    /* It needs the register in which its caller keeps OCaml's SP. */
    return (c_spin(count) ^ count) | 1;
}

value c_blocking(value count)
{
    caml_enter_blocking_section();
    value result = c_spin(count);
    caml_leave_blocking_section();
    return result;
}

value c_many(value count, value a, value b, value c, value d, value e, value f, value g)
{
    return (c_spin(count) + a + b + c + d + e + f + g) | 1;
}

value c_calling_back(value function, value argument)
{
    return caml_callback(function, argument) + 2;
}

value c_raising(value count)
{
    c_spin(count);
    caml_raise_not_found();
    return count;
}

value c_wait(value unit)
{
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) + read(STDIN_FILENO, &byte, 1) > 0 ? unit : 3;
}
