/*
 * Makes calls of libunspool-names, one for each line of standard input, and answers each with a
 * line: the status, and then an error's message or a result's fields, with tabs between.
 *
 *   create FLAGS LIMIT [SYSROOT]   open SLOT BUILD_ID|- [PATH]   close SLOT   trim SIZE
 *   address SLOT ADDRESS           offset SLOT OFFSET
 *   process PID ADDRESS            hold PID                      release PID
 *
 * With -s it reads all the lines first, runs them under starve.h, and prints the allocations'
 * count.
 */
#include "starve.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/names.h>

#define CALL(call) (is_starving ? STARVED(call) : (call))

static bool is_starving;
static struct usp_names *names;
static struct usp_names_file *files[4096];

static void say(const char *text)
{
    if (is_starving)
        starve_note_text(text);
    else
        printf("\t%s", text ?: "");
}

static void say_number(uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    say(text);
}

static void say_result(const struct usp_names_result *result)
{
    char id[65] = "";
    for (size_t i = 0; i < result->build_id_size; i++)
        snprintf(id + 2 * i, 3, "%02x", result->build_id[i]);
    say_number((uint64_t)result->unnamed);
    say(result->path);
    say(id);
    say_number(result->file_address);
    say(result->problem);
    for (size_t i = 0; i < result->frame_count; i++) {
        say(result->frames[i].function);
        say(result->frames[i].file);
        say_number(result->frames[i].line);
    }
}

static int open_file(char *words, struct usp_names_file **file)
{
    uint8_t id[32];
    const char *text = strsep(&words, " ");
    struct usp_names_file_options options = {sizeof options, words, id, 0};
    for (; options.build_id_size < sizeof id && text[0] && text[1]; text += 2)
        id[options.build_id_size++] = (uint8_t)strtol((char[]){text[0], text[1], 0}, NULL, 16);
    return CALL(usp_names_open(names, &options, file));
}

static int obey(char *line, struct usp_names_result *result)
{
    const char *verb = strsep(&line, " ");
    uint64_t first = strtoull(strsep(&line, " "), NULL, 0);
    struct usp_names_file **file = &files[first % (sizeof files / sizeof *files)];
    if (!strcmp(verb, "open"))
        return open_file(line, file);
    uint64_t second = strtoull(strsep(&line, " ") ?: "0", NULL, 0);
    struct usp_names_options options = {sizeof options, line, second, (uint32_t)first, 0};
    if (!strcmp(verb, "close"))
        return usp_names_close(*file), USP_OK;
    return !strcmp(verb, "create")    ? CALL(usp_names_create(&options, &names))
           : !strcmp(verb, "trim")    ? CALL(usp_names_trim(names, first))
           : !strcmp(verb, "address") ? CALL(usp_names_at_address(*file, second, result))
           : !strcmp(verb, "offset")  ? CALL(usp_names_at_offset(*file, second, result))
           : !strcmp(verb, "process")
               ? CALL(usp_names_in_process(names, (int32_t)first, second, result))
           : !strcmp(verb, "hold") ? CALL(usp_names_hold_process(names, (int32_t)first))
                                   : CALL(usp_names_release_process(names, (int32_t)first));
}

static void answer(const char *text, size_t length)
{
    char line[4096];
    snprintf(line, sizeof line, "%.*s", (int)length, text);
    struct usp_names_result result = {.struct_size = sizeof result, .unnamed = -1};
    int status = obey(line, &result);
    if (!is_starving)
        printf("%d", status);
    if (status)
        say(usp_names_error(names, status));
    else if (result.unnamed >= 0)
        say_result(&result);
}

static void answer_all(void *script)
{
    for (const char *line = script; *line; line += strcspn(line, "\n") + 1)
        answer(line, strcspn(line, "\n"));
    usp_names_destroy(names);
    names = NULL;
}

int main(int argc, char **argv)
{
    static char text[1 << 16];
    is_starving = argc == 2 && !strcmp(argv[1], "-s");
    if (is_starving && fread(text, 1, sizeof text - 1, stdin))
        printf("%zu\n", starve(answer_all, text));
    while (fgets(text, sizeof text, stdin)) {
        answer(text, strcspn(text, "\n"));
        putchar('\n');
        fflush(stdout);
    }
    usp_names_destroy(names);
    return 0;
}
