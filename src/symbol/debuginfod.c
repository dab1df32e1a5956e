#include "symbol/debuginfod.h"

#include "base/alloc.h"
#include "object/debug_file.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* Loaded on demand: with curl and TLS behind it, it takes longer to load than a report to run. */
static struct {
    struct debuginfod_client *(*begin)(void);
    int (*find)(struct debuginfod_client *client, const unsigned char *id, int size, char **path);
    void (*end)(struct debuginfod_client *client);
} library;

static void load_library(void)
{
    void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return;
    library.begin = dlsym(handle, "debuginfod_begin");
    library.find = dlsym(handle, "debuginfod_find_debuginfo");
    library.end = dlsym(handle, "debuginfod_end");
}

static struct debuginfod_client *begin_client(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !urls[strspn(urls, " ")])
        return NULL;
    pthread_once(&once, load_library);
    return library.begin && library.find && library.end ? library.begin() : NULL;
}

struct usp_object *usp_debuginfod_open(const struct usp_build_id *id)
{
    struct debuginfod_client *client = id->size ? begin_client() : NULL;
    if (!client)
        return NULL;
    USP_AUTO_FREE char *path = NULL;
    int fd = library.find(client, id->bytes, id->size, &path);
    library.end(client);
    if (fd < 0)
        return NULL;
    close(fd);
    return usp_debug_file_open_if_id(id, NULL, path);
}
