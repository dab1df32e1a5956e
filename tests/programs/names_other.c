/* A second unit for names_inline.c, which link-time optimisation inlines into the first. */
extern volatile int sink;

int other_unit(int value);
int other_unit(int value)
{
    sink = value;
    return sink + 7;
}
