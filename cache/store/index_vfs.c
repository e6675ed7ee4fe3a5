#include "cache/store/index_vfs.h"

#include <glib.h>
#include <pthread.h>
#include <sqlite3.h>

static constexpr char VFS_NAME[] = "derivefs";
static constexpr int MAX_READ_ATTEMPTS = 3;

/* Follows the base VFS's file structure in the same allocation. */
typedef struct {
    sqlite3_io_methods methods; /* first, so that `pMethods` points to the wrapper */
    const sqlite3_io_methods *base_methods;
} FileWrapper;

static sqlite3_vfs *base_vfs;
static thread_local unsigned failure_count;

static int read_with_retries(sqlite3_file *file, void *buffer, int size, sqlite3_int64 offset)
{
    const FileWrapper *wrapper = (const FileWrapper *)file->pMethods;
    for (int attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
        const int result = wrapper->base_methods->xRead(file, buffer, size, offset);
        if (result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ)
            return result;
    }
    failure_count++;
    return SQLITE_IOERR_READ;
}

static int open_wrapped_file(sqlite3_vfs *, const char *path, sqlite3_file *file, int flags,
                             int *actual_flags)
{
    const int result = base_vfs->xOpen(base_vfs, path, file, flags, actual_flags);
    if (result != SQLITE_OK)
        return result;
    FileWrapper *wrapper = (FileWrapper *)((char *)file + base_vfs->szOsFile);
    *wrapper = (FileWrapper){*file->pMethods, file->pMethods};
    wrapper->methods.xRead = read_with_retries;
    file->pMethods = &wrapper->methods;
    return SQLITE_OK;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    base_vfs = sqlite3_vfs_find("unix-excl");
    g_assert(base_vfs && base_vfs->szOsFile % alignof(FileWrapper) == 0);
    vfs = *base_vfs;
    vfs.zName = VFS_NAME;
    vfs.szOsFile += sizeof(FileWrapper);
    vfs.xOpen = open_wrapped_file;
    sqlite3_vfs_register(&vfs, false);
}

const char *index_vfs_get_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    return VFS_NAME;
}

unsigned index_vfs_get_failure_count(void)
{
    return failure_count;
}
