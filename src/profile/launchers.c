#include "profile/launchers.h"

#include "base/alloc.h"

#include <fnmatch.h>
#include <string.h>

static const struct usp_launcher launchers[] = {
    {.names = "python python3.[0-9][0-9][dt] pypy",
     .flag_letters = "bBdEiIOPqRsSuvx",
     .value_letters = "WX",
     .values = "--check-hash-based-pycs",
     .selectors = "-m",
     .scripts = "*.py *.pyc *.pyz"},
    {.names = "node nodejs",
     .flags = "--no-* --expose[-_]gc --perf[-_]* --prof --cpu-prof --heap-prof --jitless --maglev "
              "--inspect --inspect-brk --enable-source-maps --trace[-_]gc --trace-warnings "
              "--trace[-_]deopt --trace[-_]opt --interpreted[-_]frames[-_]native[-_]stack "
              "--allow[-_]natives[-_]syntax --experimental-*-modules --experimental-*-types "
              "--preserve-symlinks --sparkplug --watch",
     .values = "-r --require --import --loader --experimental-loader -C --conditions --title "
               "--env-file --inspect-port --unhandled-rejections",
     .final = "--eval=* --print=* --run=*",
     .scripts = "*.js *.[cm]js *.ts *.[cm]ts"},
    {.names = "ruby",
     .flag_letters = "adlnpsSUvwW0123456789",
     .value_letters = "CEIr",
     .flags = "--jit --[mryz]jit --[mryz]jit-* --enable-* --disable-* --verbose -W:*",
     .values = "--enable --disable --encoding",
     .scripts = "*.rb"},
    {.names = "perl",
     .flag_letters = "acdflnpsStTUwWX0123456789",
     .value_letters = "I",
     .flags = "-[mMC]?* -d:*",
     .scripts = "*.pl"},
    {.names = "php",
     .flag_letters = "CeHnq",
     .value_letters = "cdz",
     .flags = "--no-php-ini",
     .values = "--define --php-ini",
     .final = "-- --run=* --process-*",
     .selectors = "-f --file",
     .scripts = "*.php *.phar"},
    {.names = "java",
     .flags =
         "-D* -X* -agentlib:* -agentpath:* -javaagent:* -verbose* -server -client -showversion "
         "-[ed]a -[ed]a:* -[ed]sa -enable*assertions* -disable*assertions* --enable-preview",
     .values = "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules "
               "--add-opens --add-exports --add-reads --patch-module --limit-modules --source "
               "--enable-native-access",
     .selectors = "-jar -m --module",
     .scripts = "*.java [a-z]*.*.[A-Z]*"},
    {.names = "sh ash bash dash ksh mksh zsh",
     .flag_letters = "aBCeEfhHilmnpPruvx",
     .value_letters = "o",
     .flags = "--login --noprofile --norc --posix --verbose",
     .values = "--rcfile --init-file +o",
     .scripts = "*.sh *.bash *.zsh"},
    {.names = "env",
     .flag_letters = "iv",
     .value_letters = "Cu",
     .flags = "- --ignore-environment",
     .values = "--chdir --unset",
     .final = "--s*"},
    {.names = "sudo",
     .flag_letters = "AbBEHknPS",
     .value_letters = "CDgpRTu",
     .flags = "--preserve-env --non-interactive --set-home",
     .values = "--user --group --chdir"},
    {.names = "doas", .flag_letters = "n", .value_letters = "u"},
    {.names = "timeout",
     .flag_letters = "fpv",
     .value_letters = "ks",
     .flags = "--foreground --preserve-status --verbose",
     .values = "--kill-after --signal",
     .has_operand = true},
    {.names = "nice", .flag_letters = "0123456789", .value_letters = "n", .values = "--adjustment"},
    {.names = "ionice", .flag_letters = "t", .value_letters = "cn"},
    {.names = "chrt", .flag_letters = "bfioRrv", .has_operand = true},
    {.names = "taskset", .flag_letters = "ac", .flags = "--cpu-list", .has_operand = true},
    {.names = "numactl", .flag_letters = "l", .value_letters = "CimNp", .flags = "--localalloc"},
    {.names = "nohup setsid", .flag_letters = "cfw", .flags = "--fork --wait"},
    {.names = "stdbuf", .value_letters = "eio"},
    {.names = "time", .flag_letters = "apqv", .value_letters = "fo", .flags = "--verbose"},
    {.names = "setpriv",
     .flags = "--clear-groups --init-groups --keep-groups --no-new-privs --reset-env",
     .values = "--reuid --regid --groups --inh-caps --ambient-caps --bounding-set"},
    {.names = "perf",
     .verb = "record",
     .flag_letters = "abBdginNPqRsTvW",
     .value_letters = "cCDeFGjkmoprtu",
     .flags = "--no-* --all-* --*-cpus --sample-* --buildid-* --timestamp* --*-callchains --quiet "
              "--per-thread --switch-events --namespaces --off-cpu --kcore --threads --user-regs "
              "--period --data --strict-freq --group --aio -[ISz]*",
     .values = "--call-graph --event --freq --count --output --mmap-pages --pid --tid --cpu "
               "--delay --clockid --cgroup --filter --branch-filter --max-size --control"},
};

bool usp_list_matches(const char *list, const char *word)
{
    USP_AUTO_FREE char *patterns = list ? usp_strdup(list) : NULL;
    for (char *rest = patterns; rest;)
        if (!fnmatch(strsep(&rest, " "), word, 0))
            return true;
    return false;
}

const struct usp_launcher *usp_launcher_named(const char *program)
{
    /* Strip the version, as in python3.11 and perf_5.10. */
    USP_AUTO_FREE char *name = usp_strdup(basename(program));
    for (size_t length = strlen(name); length && strchr("0123456789._", name[length - 1]);)
        name[--length] = '\0';
    for (size_t i = 0; i < USP_COUNT(launchers); i++)
        if (usp_list_matches(launchers[i].names, name))
            return &launchers[i];
    return NULL;
}
