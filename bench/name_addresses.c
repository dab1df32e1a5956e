/*
 * Names the addresses on standard input with libunspool-names. Like the program on blazesym, it
 * copies its answers into a buffer: printf would take as long as the naming.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/names.h>

static char output[64 << 10];
static size_t used;

static void flush(void)
{
    fwrite(output, 1, used, stdout);
    used = 0;
}

static void put(const char *text)
{
    size_t length = strlen(text);
    if (length > sizeof output - used) {
        flush();
        fputs(text, stdout);
        return;
    }
    used = (size_t)((char *)mempcpy(output + used, text, length) - output);
}

static void print(const struct usp_source_frame *frame)
{
    char tail[] = ":4294967295\n";
    char *start = tail + sizeof tail - 2;
    uint32_t line = frame->line;
    do
        *--start = (char)('0' + line % 10);
    while (line /= 10);
    *--start = ':';
    put(frame->function ?: "??");
    put(" at ");
    put(frame->file ?: "??");
    put(start);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    struct usp_names *names = NULL;
    struct usp_names_file *file = NULL;
    struct usp_names_file_options options = {.struct_size = sizeof options, .path = argv[1]};
    int status = usp_names_create(NULL, &names) ?: usp_names_open(names, &options, &file);
    for (char line[64]; !status && fgets_unlocked(line, sizeof line, stdin);) {
        struct usp_names_result result = {.struct_size = sizeof result};
        status = usp_names_at_address(file, strtoull(line, NULL, 16), &result);
        for (size_t i = 0; i < result.frame_count; i++)
            print(&result.frames[i]);
    }
    flush();
    if (status)
        fprintf(stderr, "%s\n", usp_names_error(names, status));
    usp_names_destroy(names);
    return status != USP_OK;
}
