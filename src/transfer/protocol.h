/*
 * What passes between a daemon and topofs-transfer. The job is in a memfd, so no process list shows
 * it. The program sends its progress down a pipe, puts its outcome in the job's place, and exits.
 */
#pragma once

#include "topofs/base/process.h"
#include "topofs/transfer/transfer.h"

enum {
    PROTOCOL_JOB_FD = PROCESS_FIRST_PASSED_FD,
    PROTOCOL_PROGRESS_FD,
    PROTOCOL_FILE_FD,
};

/* One write to the pipe. */
struct progress_record {
    int64_t done;
    int64_t total;
};

/* A job as the program has read it. `job` points into the other members. */
struct received_job {
    struct transfer_job job;
    struct settings settings;
    struct account *account;
    GArray *parts;
    GVariant *message;
};

bool protocol_write_job(int fd, const struct transfer_job *job);
/* NULL if `fd` holds no job from this version of topofs. */
struct received_job *protocol_read_job(int fd);
void received_job_free(struct received_job *received);
DEFINE_SCOPED(received_job)

bool protocol_write_outcome(int fd, const struct transfer_status *status);
/* False if the program left none. */
bool protocol_read_outcome(int fd, struct transfer_status *status);
void transfer_status_clear(struct transfer_status *status);
