#include "folder_store.h"

#include "draft.h"
#include "topofs/base/files.h"
#include "wording.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A missing folder is not made: it may be a share that is not mounted. */
static char *object_path(const struct transfer_job *job, struct stat *folder, GError **error)
{
    const char *store = job->settings->store;
    if (stat(store, folder) != 0 && errno != ENOENT && errno != ENOTDIR)
        fail_io(error, "use", store);
    else if (!S_ISDIR(folder->st_mode))
        fail(error, FAULT_UNAVAILABLE, "this host has no such folder: mount it, or make it");
    else
        return g_build_filename(store, job->object, NULL);
    return NULL;
}

bool folder_store_put(const struct transfer_job *job, GError **error)
{
    struct stat folder = { 0 };
    g_autofree char *path = object_path(job, &folder, error);
    if (!path)
        return false;
    /* A setgid folder is how daemons of several users share a store. */
    SCOPED(draft) *draft = draft_new(path, folder.st_mode & S_ISGID ? 0640 : 0600, error);
    return draft && chunks_read_file(job->file, "the package", draft_append, draft, error) &&
           draft_commit(draft, error);
}

bool folder_store_get(const struct transfer_job *job, chunk_fn *take, void *context, GError **error)
{
    g_autofree char *path = object_path(job, &(struct stat){ 0 }, error);
    if (!path)
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(error, FAULT_NOT_FOUND, MISSING_OBJECT, job->object);
    if (fd < 0)
        return fail_io(error, "read", path);
    return chunks_read_file(fd, path, take, context, error);
}

bool folder_store_delete(const struct transfer_job *job, GError **error)
{
    g_autofree char *path = object_path(job, &(struct stat){ 0 }, error);
    if (!path)
        return false;
    /* The draft goes first, so that a PUT which still runs cannot rename it afterwards. */
    g_autofree char *draft = draft_name(path);
    if ((unlink(draft) != 0 && errno != ENOENT) || (unlink(path) != 0 && errno != ENOENT))
        return fail_io(error, "remove", path);
    return true;
}
