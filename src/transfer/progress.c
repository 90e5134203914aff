#include "progress.h"

#include "topofs/base/files.h"

enum {
    LONGEST_INTERVAL_MS = 100
};

static struct {
    int fd;
    msec stall_timeout;
    msec last_sent;
    struct progress_record record;
} progress = { .fd = -1, .record.total = UNKNOWN };

static void send_record(void)
{
    progress.last_sent = clock_steady();
    /* If the pipe is full, the daemon has news enough. */
    files_write_all(progress.fd, &progress.record, sizeof progress.record);
}

void progress_open(int fd, msec stall_timeout)
{
    progress.fd = fd;
    progress.stall_timeout = stall_timeout;
    send_record();
}

void progress_note(void)
{
    if (clock_steady() - progress.last_sent >=
        MIN(LONGEST_INTERVAL_MS, progress.stall_timeout / 10))
        send_record();
}

void progress_set_total(int64_t total)
{
    if (total == progress.record.total)
        return;
    progress.record.total = total;
    send_record();
}

void progress_set_done(int64_t done)
{
    int64_t total = progress.record.total;
    progress.record.done = total == UNKNOWN ? done : MIN(done, total);
    progress_note();
}

void progress_add(int64_t bytes)
{
    progress_set_done(progress.record.done + bytes);
}

struct progress_record progress_current(void)
{
    return progress.record;
}

msec progress_time_left(void)
{
    return progress.stall_timeout - (clock_steady() - progress.last_sent);
}
