/* The daemon's side: starts topofs-transfer, follows it, and ends it. */
#include "topofs/transfer/transfer.h"

#include "protocol.h"
#include "topofs/base/files.h"
#include "wording.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

const char *const archive_suffixes[ARCHIVE_SUFFIX_COUNT] = {
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".zip",
};

struct transfer {
    enum transfer_kind kind;
    char *subject;
    msec stall_timeout;
    msec last_news;
    int job_fd;
    int progress_fd;
    int pidfd; /* -1 once the program is discarded */
    struct transfer_status status;
};

static char *find_program(GError **error)
{
    g_autofree char *folder = NULL;
    char *program = process_find_program(TRANSFER_PROGRAM, &folder);
    if (!program)
        fail(error, FAULT_SYSTEM, "cannot find %s in %s or in PATH: install it there",
             TRANSFER_PROGRAM, folder);
    return program;
}

static bool start_program(struct transfer *transfer, const struct transfer_job *job, GError **error)
{
    g_autofree char *program = find_program(error);
    if (!program)
        return false;
    int ends[2];
    transfer->job_fd = memfd_create("topofs-job", MFD_CLOEXEC);
    if (transfer->job_fd < 0 || !protocol_write_job(transfer->job_fd, job) ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno(error, "cannot start %s", program);
    transfer->progress_fd = ends[0];
    AUTO_CLOSE int writing_end = ends[1];

    bool has_file = job->kind == TRANSFER_PACK || job->kind == TRANSFER_PUT ||
                    job->kind == TRANSFER_READ_LOG_PAGE;
    struct spawn spawn = {
        .program = program,
        .argv = (char *[]){ program, NULL },
        .output = STDERR_FILENO,
        .passed = { transfer->job_fd, writing_end, job->file },
        .passed_count = has_file ? 3 : 2,
        .dies_with_caller = true,
    };
    transfer->pidfd = process_spawn_pidfd(&spawn, error);
    return transfer->pidfd >= 0;
}

struct transfer *transfer_start(const struct transfer_job *job, GError **error)
{
    g_assert(job->stall_timeout > 0);
    struct transfer *transfer = g_new(struct transfer, 1);
    *transfer = (struct transfer){
        .kind = job->kind,
        .subject = transfer_subject(job),
        .stall_timeout = job->stall_timeout,
        .job_fd = -1,
        .progress_fd = -1,
        .pidfd = -1,
        .status.total = UNKNOWN,
    };
    if (!start_program(transfer, job, error)) {
        transfer_free(transfer);
        return NULL;
    }
    transfer->last_news = clock_steady();
    return transfer;
}

void transfer_free(struct transfer *transfer)
{
    if (!transfer)
        return;
    process_discard(&transfer->pidfd);
    files_close(&transfer->job_fd);
    files_close(&transfer->progress_fd);
    transfer_status_clear(&transfer->status);
    g_free(transfer->subject);
    g_free(transfer);
}

int transfer_fd(const struct transfer *transfer)
{
    return transfer->progress_fd;
}

msec transfer_deadline(const struct transfer *transfer)
{
    if (transfer->status.has_ended || transfer->stall_timeout == NEVER)
        return NEVER;
    return transfer->last_news + transfer->stall_timeout;
}

/* Returns false once the program has exited. */
static bool read_progress(struct transfer *transfer)
{
    struct progress_record record;
    ssize_t length = 0;
    while ((length = read(transfer->progress_fd, &record, sizeof record)) == sizeof record) {
        transfer->status.done = record.done;
        transfer->status.total = record.total;
        transfer->last_news = clock_steady();
    }
    return length != 0;
}

const struct transfer_status *transfer_update(struct transfer *transfer)
{
    struct transfer_status *status = &transfer->status;
    if (status->has_ended)
        return status;
    bool is_running = read_progress(transfer);
    if (is_running && clock_steady() < transfer_deadline(transfer))
        return status;

    if (is_running)
        transfer_set_stalled(&status->error, transfer->kind, transfer->stall_timeout);
    else if (!protocol_read_outcome(transfer->job_fd, status))
        fault_set(&status->error, FAULT_SYSTEM,
                  "%s was killed, or could not run: see this daemon's log, and try again",
                  TRANSFER_PROGRAM);
    g_prefix_error(&status->error, "%s: ", transfer->subject);
    status->has_ended = true;
    process_discard(&transfer->pidfd);
    return status;
}

static bool await_end(struct transfer *transfer, int cancel_fd, GError **error)
{
    struct pollfd watched[] = { { transfer_fd(transfer), POLLIN, 0 }, { cancel_fd, POLLIN, 0 } };
    while (!transfer_update(transfer)->has_ended) {
        poll(watched, G_N_ELEMENTS(watched), clock_poll_timeout(transfer_deadline(transfer)));
        if (watched[1].revents)
            return fail(error, FAULT_INTERRUPTED, "interrupted");
    }
    if (!transfer->status.error)
        return true;
    g_propagate_error(error, g_steal_pointer(&transfer->status.error));
    return false;
}

bool transfer_run(const struct transfer_job *job, int cancel_fd, GError **error)
{
    struct transfer *transfer = transfer_start(job, error);
    bool is_done = transfer && await_end(transfer, cancel_fd, error);
    transfer_free(transfer);
    return is_done;
}
