/* usage: mock_launcher INSTRUCTION */
#include <stdlib.h>

int run_mock_jvm(long instruction);

int main(int argc, char **argv)
{
    return 1 + run_mock_jvm(strtol(argv[1], NULL, 10));
}
