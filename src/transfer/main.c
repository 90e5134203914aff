/* topofs-transfer: does one job for the daemon that started it, and exits. */
#include "jar.h"
#include "log_page.h"
#include "objects.h"
#include "pack.h"
#include "progress.h"
#include "topofs/base/limits.h"
#include "unpack.h"
#include "wording.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void set_limits(void)
{
    /* Each level of a deep folder holds a descriptor. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });

        /* libarchive allocates whatever window an archive asks for. A sanitizer maps terabytes. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    const rlim_t most_memory = 512 * MIB;
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur > most_memory)
        setrlimit(RLIMIT_DATA, &(struct rlimit){ most_memory, limit.rlim_max });
#endif
}

static bool run(const struct transfer_job *job, struct transfer_status *status)
{
    switch (job->kind) {
    case TRANSFER_PACK:
        return pack_run(job, status, &status->error);
    case TRANSFER_PUT:
        return objects_put(job, &status->error);
    case TRANSFER_GET:
        return objects_get(job, &status->error);
    case TRANSFER_DELETE:
        return objects_delete(job, &status->error);
    case TRANSFER_UNPACK:
        return unpack_run(job, &status->error);
    case TRANSFER_CHECK_JAR:
        return jar_check(job, &status->error);
    case TRANSFER_READ_LOG_PAGE:
        return log_page_read(job, &status->error);
    default:
        g_assert_not_reached();
    }
}

int main(int argc, char **argv)
{
    (void)argv;
    SCOPED(received_job) *received = argc == 1 ? protocol_read_job(PROTOCOL_JOB_FD) : NULL;
    if (!received) {
        fputs(TRANSFER_PROGRAM
              " " TOPOFS_VERSION ": only topofs and topofs-supervisor run this "
              "program. If one of them did, restart it, as it is of another version.\n",
              stderr);
        return EXIT_USAGE;
    }
    const struct transfer_job *job = &received->job;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    umask(0);
    set_limits();
    progress_open(PROTOCOL_PROGRESS_FD, job->stall_timeout);

    struct transfer_status status = { 0 };
    if (!run(job, &status) && fault_of(status.error) == FAULT_UNAVAILABLE &&
        progress_time_left() < 0) {
        g_clear_error(&status.error);
        transfer_set_stalled(&status.error, job->kind, job->stall_timeout);
    }
    status.done = progress_current().done;
    status.total = status.error ? progress_current().total : status.done;
    bool is_told = protocol_write_outcome(PROTOCOL_JOB_FD, &status);
    transfer_status_clear(&status);
    return is_told ? EXIT_SUCCESS : EXIT_FAILURE;
}
