/* Crashes four calls deep, or with any argument by running out of stack. */
static int *volatile nowhere;

__attribute__((noinline)) void descend(long left)
{
    if (left)
        descend(left - 1);
    *nowhere = 0;
}

int main(int argc, char **argv)
{
    descend(argc > 1 ? -1 : 3);
    return *nowhere;
}
