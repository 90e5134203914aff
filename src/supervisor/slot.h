/* One port of this host: the leader's order for it, and the worker that runs there. */
#pragma once

#include "keeper_client.h"
#include "state_dir.h"

#include "topofs/keeper/worker_config.h"

/* In a slot's folder: see KEEPER_LOCK_FD. */
#define SLOT_LOCK "lock"

enum slot_state {
    SLOT_EMPTY,
    SLOT_CONNECTED, /* a keeper runs, and the slot is connected to it */
    SLOT_UNKNOWN,   /* there is no connection, but a keeper or its worker may be running */
    SLOT_FAILED,    /* nothing runs, and the worker starts again after its back-off */
    SLOT_ENDED,     /* nothing runs, and the report has the result of the ordered try */
    SLOT_FETCHING,  /* nothing runs, and the worker starts once a copy of its files is ready */
};

/* What the slot's order needs of its version, in case that is fetched: see KEYS_FETCHED. */
enum slot_need {
    SLOT_NEEDS_NOTHING,    /* it has no order, or its version is known not to be fetched */
    SLOT_NEEDS_PARTS,      /* its worker has a copy, but may need another one day */
    SLOT_NEEDS_COPY_LATER, /* after its back-off */
    SLOT_NEEDS_COPY_SOON,  /* once another worker has stopped, or for a folder that is gone */
    SLOT_NEEDS_COPY_NOW,
};

/* In rising order of how soon the leader should be told. */
enum slot_change {
    SLOT_CHANGE_NONE,
    SLOT_CHANGE_MESSAGE, /* only the worker's own status text */
    SLOT_CHANGE_STATE,
};

/* What all the slots of a supervisor share. It must outlive them. */
struct slot_context {
    const struct state_dir *state_dir;
    int keeper_program;           /* the open executable, or -1 if no worker will be started */
    struct loop_timer *reconcile; /* a slot fires it when there is something to do */
    bool has_limits;              /* workers that start now get a cgroup; the slot table sets it */
};

struct slot {
    const struct slot_context *context;
    int port;
    char *folder;
    enum slot_state state;
    enum slot_change change; /* since the slot table last cleared it */
    /*
     * While this runs, the slot puts off its next step: to look for a keeper (UNKNOWN), to
     * repair the worker's files (CONNECTED), or else to start a worker.
     */
    struct loop_timer retry;

    bool order_known;   /* until it is, an adopted worker is left as it is */
    struct order order; /* its topology_id is NULL if nothing is to run here */

    struct keeper_client *keeper; /* NULL unless the state is SLOT_CONNECTED */
    struct worker_report *report; /* of the worker that has the slot, or NULL */
    struct worker_config *config; /* of that worker, or NULL */
    bool stopping;                /* the order no longer names that worker */
    char *file_trouble;           /* why its files are out of date, or NULL */

    char *wait;      /* why its order's worker may not run yet, or NULL */
    bool has_copy;   /* one of its order's version is ready for it, in this pass */
    bool lost_files; /* its worker has lost a fetched working folder, and has no new one yet */
    char *progress;  /* of a fetch, which is shown as the worker's message; or NULL */
};

/* Adopts the keeper that it finds. Freeing a slot leaves its keeper running. */
struct slot *slot_new(const struct slot_context *context, int port);
void slot_free(struct slot *slot);

/* Copies the order, and does not act on it yet. NULL means that nothing is to run here. */
void slot_set_order(struct slot *slot, const struct order *order);
/* Stops a worker that the order does not name, and cleans up after a keeper that has exited. */
void slot_reconcile(struct slot *slot);
/* Tells the keeper the topology's status, if that has changed. */
void slot_send_status(struct slot *slot);

/* Reads one packet from a connected keeper. The main loop calls this by itself. */
void slot_read_keeper(struct slot *slot);
/* Call it periodically. It notices a keeper that is stuck, or was stopped by a signal. */
void slot_check_keeper(struct slot *slot);

/* Whether the keeper is waiting for the working folder to be made again. */
bool slot_lacks_files(const struct slot *slot);
void slot_set_file_trouble(struct slot *slot, const char *trouble);
/* Whether the ordered worker can start with the configuration and the folder of its last start. */
bool slot_can_start_from_disk(const struct slot *slot);
bool slot_runs_fetched_version(const struct slot *slot);
enum slot_need slot_need(const struct slot *slot);
void slot_set_progress(struct slot *slot, const char *progress);
/* Takes ownership of the text, which may be NULL. */
void slot_set_wait(struct slot *slot, char *wait);
/* Whether the ordered worker has no process, and only a `wait` could keep it from getting one. */
bool slot_is_about_to_run(const struct slot *slot);
/* Tells the keeper of the ordered worker when its lease ends, on clock_boot. */
void slot_send_lease(const struct slot *slot, msec end, bool may_begin);
/* The worker's report with what only the supervisor knows, which the caller frees; or NULL. */
struct worker_report *slot_describe(const struct slot *slot);

/* Whether the ordered worker should start now. If so, call one of the functions below. */
bool slot_should_start(const struct slot *slot);
/* Takes ownership of `config`. NULL means the configuration of the last start. */
void slot_start(struct slot *slot, struct worker_config *config);
/* Counts a failed launch, which the leader will see in the report. */
void slot_fail(struct slot *slot, const char *cause);
/* The same, for a version that could not be fetched or unpacked. */
void slot_fail_fetch(struct slot *slot, const char *cause);
/* Reports the worker as fetching. It should not start until the slot `has_copy`. */
void slot_await_copy(struct slot *slot);
/* Tries again in a second, and counts no failure. */
void slot_postpone(struct slot *slot);
