#include "profile/authorship.h"

#include "base/patterns.h"
#include "walk/module.h"

/* Each list is of patterns, as in base/patterns.h. */
static const char system_modules[] = "libc.* libc-* libpthread* librt[.-]* libdl[.-]* libm[.-]* "
                                     "ld-* libgcc_s* [[]vdso] [[]vsyscall]";

/* In a static program only their names mark the C library's functions. */
static const char system_functions[] =
    "__* _IO_* _start _dl_* start_thread clone clone3 syscall pthread_* sem_* mtx_* cnd_* thrd_* "
    "futex_* lll_* do_futex_wait sleep usleep nanosleep clock_nanosleep pause sigwait* "
    "sigtimedwait "
    "sigsuspend read readv pread pread64 write writev pwrite pwrite64 fread fwrite fgets getline "
    "getdelim fflush fsync fdatasync open open64 openat close flock fcntl recv recvfrom recvmsg "
    "send "
    "sendto sendmsg accept accept4 connect poll ppoll select pselect epoll_*wait* wait wait[34] "
    "waitid waitpid system pclose sched_yield";

/* How Go and the JVM enter the kernel. Their callers say more of what a thread is doing. */
static const char go_primitives[] =
    "runtime.futex* runtime.note* runtime.sema* runtime.mPark runtime.usleep runtime.epollwait "
    "*syscall*.*Syscall* *syscall*.Epoll* threadentry crosscall* x_cgo_* _cgo_*";
static const char runtime_primitives[] =
    "os::Platform* Platform* PosixSemaphore::* Monitor::* Parker::* ObjectMonitor::* "
    "ObjectSynchronizer::* JVM_* Unsafe_* uv_cond_* uv_sem_* uv__sem_*";

/* Also the programs that only start others. */
static const char runtime_modules[] = "sh dash bash zsh sudo time timeout tini dumb-init java "
                                      "libjvm.* libjava.* libjli.* libnio.* libnet.* libuv.* "
                                      "libstdc++* libc++* libgomp* libomp* "
                                      "libstd-* lib[atl]san.*";

static const char runtime_functions[] =
    /* C++ and Rust */
    "std::* <std::* core::* <core::* alloc::* <alloc::* execute_native_thread_routine "
    /* Go */
    "runtime.* runtime/* internal/* sync.* sync/* syscall.* os.* os/* net.* net/* time.* io.* io/* "
    "bufio.* fmt.* log.* context.* crypto/* database/sql.* golang.org/x/sys/* "
    /* Java */
    "java.* javax.* jdk.* sun.* com.sun.* kotlin.* scala.*";

static const char runtime_files[] = "/usr/include/* */include/c++/* /rustc/* */lib/python[23]* "
                                    "*/lib64/python[23]* */lib/ruby/* <frozen* <internal:* node:*";

static const char library_files[] =
    "*-packages/* */node_modules/* */gems/* */pkg/mod/* */.cargo/registry/* */vendor/*";

static bool is_interpreter(const struct usp_profile *profile, const char *module)
{
    USP_EACH (kind, profile->kinds)
        if (usp_is_interpreter_file(*kind, module))
            return true;
    return false;
}

static enum usp_author author_of_module(const struct usp_profile *profile, const char *path)
{
    const char *name = basename(path);
    if (usp_matches_any(system_modules, name))
        return USP_AUTHOR_SYSTEM;
    if (!*path || usp_path_is_anonymous(path) || usp_matches_any(runtime_modules, name) ||
        is_interpreter(profile, path))
        return USP_AUTHOR_RUNTIME;
    if (usp_matches_any(library_files, path))
        return USP_AUTHOR_LIBRARY;
    if (usp_matches_any(runtime_files, path))
        return USP_AUTHOR_RUNTIME;
    return usp_matches_any("/usr/lib*.so* /lib*.so*", path) ? USP_AUTHOR_LIBRARY
                                                            : USP_AUTHOR_APPLICATION;
}

/* A demangled template starts with its return type, as in "void std::this_thread::sleep_for<>". */
static const char *without_return_type(const char *function)
{
    const char *space = strchr(function, ' ');
    return space && space < function + strcspn(function, "<(") ? space + 1 : function;
}

enum usp_author usp_author_of(const struct usp_profile *profile,
                              const struct usp_location *location, const struct usp_line *line)
{
    const char *function = without_return_type(profile->strings[line->function]);
    const char *file = profile->strings[line->file];
    enum usp_author author = USP_AUTHOR_APPLICATION;
    if (location->kind == USP_KIND_KERNEL)
        return USP_AUTHOR_KERNEL;
    if (location->kind == USP_KIND_NATIVE) {
        const struct usp_profile_module *module = &profile->modules[location->module];
        /* Folded stacks have no modules. */
        if (module->path || !*function)
            author = author_of_module(profile, profile->strings[module->path]);
        if (usp_matches_any(system_functions, function) ||
            usp_matches_any(go_primitives, function) ||
            (author == USP_AUTHOR_RUNTIME && usp_matches_any(runtime_primitives, function)))
            return USP_AUTHOR_SYSTEM;
    } else if (!*file || !*function || location->traits.execution == USP_EXECUTION_STUB) {
        /* A script's function with no file is built in. A class may just lack its debug data. */
        bool is_built_in = profile->kinds[location->kind]->names_need_file || !*function ||
                           location->traits.execution == USP_EXECUTION_STUB;
        author = is_built_in ? USP_AUTHOR_RUNTIME : author;
    }
    if (usp_matches_any(library_files, file))
        return USP_MIN(author, USP_AUTHOR_LIBRARY);
    if (usp_matches_any(runtime_functions, function) || usp_matches_any(runtime_files, file))
        return USP_MIN(author, USP_AUTHOR_RUNTIME);
    return author;
}
