/*
 * Names the hexadecimal addresses on standard input, as addr2line does.
 *
 *     names FILE          the file's own addresses
 *     names -p PID        those of a running process
 *     names -b BUILD_ID   offsets in the binary of that build
 *
 *     cc names.c -o names $(pkg-config --cflags --libs unspool-names)
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/names.h>

static void print(const struct usp_names_result *result)
{
    if (!result->frame_count)
        printf("?? in %s\n", result->problem ? result->problem
                             : result->path  ? result->path
                                             : "??");
    /* The innermost inlined call comes first. */
    for (size_t i = 0; i < result->frame_count; i++) {
        const struct usp_source_frame *frame = &result->frames[i];
        fputs(i ? "  inlined in " : "", stdout);
        fputs(frame->function ? frame->function : "??", stdout);
        if (frame->file)
            printf(" at %s:%u", frame->file, (unsigned)frame->line);
        putchar('\n');
    }
}

static int open_build(struct usp_names *names, const char *text, struct usp_names_file **file)
{
    unsigned char id[32];
    struct usp_names_file_options options = {.struct_size = sizeof options, .build_id = id};
    for (; options.build_id_size < sizeof id && text[0] && text[1]; text += 2)
        id[options.build_id_size++] =
            (unsigned char)strtol((char[]){text[0], text[1], 0}, NULL, 16);
    return usp_names_open(names, &options, file);
}

int main(int argc, char **argv)
{
    int is_build = argc == 3 && !strcmp(argv[1], "-b");
    int32_t pid = argc == 3 && !strcmp(argv[1], "-p") ? (int32_t)strtol(argv[2], NULL, 10) : 0;
    if (argc != 2 && !is_build && !pid) {
        fputs("usage: names (FILE | -p PID | -b BUILD_ID) < ADDRESSES\n", stderr);
        return 2;
    }
    struct usp_names *names = NULL;
    struct usp_names_file *file = NULL;
    struct usp_names_options options = {.struct_size = sizeof options,
                                        .flags = USP_NAMES_DEBUGINFOD};
    struct usp_names_file_options by_path = {.struct_size = sizeof by_path, .path = argv[1]};
    int status = usp_names_create(&options, &names);
    if (status == USP_OK && !pid)
        status =
            is_build ? open_build(names, argv[2], &file) : usp_names_open(names, &by_path, &file);

    for (char line[64]; status == USP_OK && fgets(line, sizeof line, stdin);) {
        uint64_t address = strtoull(line, NULL, 16);
        struct usp_names_result result = {.struct_size = sizeof result};
        status = pid        ? usp_names_in_process(names, pid, address, &result)
                 : is_build ? usp_names_at_offset(file, address, &result)
                            : usp_names_at_address(file, address, &result);
        if (status == USP_OK)
            print(&result);
    }
    if (status != USP_OK)
        fprintf(stderr, "names: %s\n", usp_names_error(names, status));
    usp_names_destroy(names);
    return status != USP_OK;
}
