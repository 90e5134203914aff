/*
 * Runs one job in topofs-transfer. Only that program links libcurl and libarchive, and it runs only
 * while there is a job, so no daemon pays for them. Only transfer_run blocks.
 */
#pragma once

#include "topofs/base/account.h"
#include "topofs/base/settings.h"

#define TRANSFER_PROGRAM "topofs-transfer"
/* The topology file of an inbox entry that is a folder or an archive. */
#define SPEC_NAME "topology.ini"

enum transfer_kind {
    /*
     * Packs the inbox entry at `path`, which is a folder or an archive, into the open `file`. The
     * same files always give the same bytes. The result has `spec`, `sha256`, `size` and
     * `is_inline`. While an archive is packed, `file` is sparse, and holds its files twice.
     */
    TRANSFER_PACK,
    /* Stores the open `file`, whose digest is `sha256`, as `object`. */
    TRANSFER_PUT,
    /* Reads `object`, or else `url`, and checks it against `sha256`. It goes to `path`, if set. */
    TRANSFER_GET,
    /* Removes `object`, if it is there, and anything that a cut PUT of it left. */
    TRANSFER_DELETE,
    /*
     * Fills the empty folder at `path` from `parts`, in their order, as `account`. It syncs
     * nothing, and after a failure the caller removes the folder.
     */
    TRANSFER_UNPACK,
    /* Checks, as `account`, that the file at `path` is a whole jar. */
    TRANSFER_CHECK_JAR,
    /* Writes to the open `file` the log that a page of Storm's logviewer, at `url`, shows. */
    TRANSFER_READ_LOG_PAGE,
    TRANSFER_KIND_COUNT
};

enum {
    /* Of a name in the inbox that says it is an archive. */
    ARCHIVE_SUFFIX_COUNT = 6
};

extern const char *const archive_suffixes[ARCHIVE_SUFFIX_COUNT];

/* One local file that TRANSFER_UNPACK puts into the folder. */
struct transfer_part {
    const char *source; /* the file, which `account` need not be able to read */
    const char *target; /* as in struct download: "./" and "assets/" unpack, "bin/server" copies */
    const char *label;  /* what messages call it */
};

/* transfer_start copies all that it needs. A kind ignores the members that it does not name. */
struct transfer_job {
    enum transfer_kind kind;
    const struct settings *settings; /* for store, store-region and netrc-file */
    msec stall_timeout;              /* a job that makes no progress for this long fails */

    const char *path; /* GET makes this file whole or not at all, readable only by us */
    int file;
    const char *object;
    const char *url;
    const char *sha256;

    const char *label; /* PACK and CHECK_JAR: what messages call it, such as "inbox/web" */
    dev_t device;      /* PACK: `path` must be on this device, unless it is 0 */
    /* PACK: if set, an entry too large for ZooKeeper fails at once, with this advice. */
    const char *no_store_advice;

    const struct transfer_part *parts;
    size_t part_count;
    const struct account *account;
};

struct transfer_status {
    int64_t done;  /* bytes so far; a GET that tries again starts from 0 */
    int64_t total; /* or UNKNOWN */

    bool has_ended;
    GError *error; /* once it has ended: NULL for success */

    /* Of a PACK that has succeeded. */
    GBytes *spec;        /* the entry's topology.ini, which the archive leaves out */
    GPtrArray *warnings; /* strings, about scripts that cannot run */
    char *sha256;
    int64_t size;
    bool is_inline; /* it is within a bundle's limits, and LIMIT_INLINE_PACKAGE_BYTES */
};

struct transfer;

/* The program gets SIGKILL when the calling thread ends. */
struct transfer *transfer_start(const struct transfer_job *job, GError **error);
/* Kills the program if it still runs, and does not wait for it. Accepts NULL. */
void transfer_free(struct transfer *transfer);

/* Becomes readable when there is news. Stop polling it once the job has ended. */
int transfer_fd(const struct transfer *transfer);
/* When the job counts as stalled, unless there is news first. It may be stuck in the kernel. */
msec transfer_deadline(const struct transfer *transfer);
/* Call it on either of those two. The transfer owns the status. */
const struct transfer_status *transfer_update(struct transfer *transfer);

/* Runs a job to its end. It gives FAULT_INTERRUPTED once `cancel_fd` is readable. */
bool transfer_run(const struct transfer_job *job, int cancel_fd, GError **error);
