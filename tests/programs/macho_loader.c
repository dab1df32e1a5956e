/* usage: macho_loader FILE START SLOT. Maps the file whole, binds its one import, and runs it. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static long outside(long value)
{
    return value + 1;
}

int main(int argc, char **argv)
{
    int fd = open(argv[1], O_RDONLY);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *image = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, fd, 0);
    *(long (**)(long))(image + strtol(argv[3], NULL, 16)) = outside;
    return !((long (*)(long))(image + strtol(argv[2], NULL, 16)))(84);
}
