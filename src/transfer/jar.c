#include "jar.h"

#include "archive_reader.h"
#include "topofs/base/files.h"
#include "wording.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ZIP_MAGIC "PK\3\4"

static bool accept_member(G_GNUC_UNUSED void *context, G_GNUC_UNUSED struct archive_reader *reader,
                          G_GNUC_UNUSED const struct member *member, G_GNUC_UNUSED GError **error)
{
    return true;
}

bool jar_check(const struct transfer_job *job, GError **error)
{
    if (!account_become_in_helper(job->account, error))
        return false;
    AUTO_CLOSE int fd = open(job->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(error, FAULT_NOT_FOUND,
                    "there is no such jar: put it in a folder with its " SPEC_NAME
                    ", or give its whole path on this host");
    if (fd < 0)
        return fail_io(error, "read", "it");
    char magic[sizeof ZIP_MAGIC] = "";
    if (pread(fd, magic, strlen(ZIP_MAGIC), 0) < 0 || strcmp(magic, ZIP_MAGIC) != 0)
        return fail(error, FAULT_INVALID, "it is no jar: it does not start as a zip archive does");
    if (archive_reader_run(fd, accept_member, NULL, error))
        return true;
    g_prefix_error(error, "it is no whole jar: ");
    return false;
}
