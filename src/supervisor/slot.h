/* One port: the order for it, and the keeper that occupies it. */
#pragma once

#include "state_dir.h"
#include "topofs/keeper/worker_config.h"

enum slot_state {
    SLOT_EMPTY,
    SLOT_KEPT,      /* connected to a keeper */
    SLOT_UNSETTLED, /* a keeper, or what it left, may be running: look again when due */
    SLOT_FAILED,    /* nothing runs, and its worker is started again when due */
};

enum news {
    NEWS_NONE,
    NEWS_MESSAGE, /* only what a worker says of itself */
    NEWS_STATE,
};

struct slot {
    const struct state_dir *state_dir;
    int keeper_program;
    int port;
    char *folder;
    enum slot_state state;
    msec due;       /* while it is kept: before then, its files are not tried again */
    enum news news; /* for the owner to take */

    bool instructed;    /* until then, an adopted worker is left as it is */
    struct order order; /* its topology_id is NULL if there is none */

    struct worker_report *report; /* the occupant, or NULL */
    struct worker_config *config; /* the occupant's, or NULL */
    int keeper;                   /* the connection, or -1 */
    const char *told;             /* the last word sent on it */
    bool dismissed;
    msec unread_since; /* when a word was first found waiting on that connection, or NEVER */
    bool keeper_stalled;
    char *supply_trouble; /* why the occupant's files are not as they should be, or NULL */
};

/* Adopts the keeper that it finds. Freeing a slot leaves its keeper running. */
struct slot *slot_new(const struct state_dir *state_dir, int keeper_program, int port);
void slot_free(struct slot *slot);

/* Copies the order. NULL means that nothing is to run here. */
void slot_instruct(struct slot *slot, const struct order *order);
/* When `keeper` is readable. */
void slot_hear(struct slot *slot);
/* Stops an occupant that has no order, and clears up after a keeper. */
void slot_advance(struct slot *slot);
void slot_pass_status(struct slot *slot);
/* From time to time: finds out whether the keeper still runs, as one that was stopped does not. */
void slot_check_keeper(struct slot *slot);

void slot_set_supply_trouble(struct slot *slot, const char *trouble);
/* The occupant's report, with the troubles that only we know of. The caller frees it. */
struct worker_report *slot_describe(const struct slot *slot);
/* Whether its keeper is waiting for the working folder to be made again. */
bool slot_lacks_files(const struct slot *slot);

/* When its order's worker is to be started; NEVER if it is not. */
msec slot_start_due(const struct slot *slot);
/* One of these three answers that. slot_start takes the charter, or uses the last one for NULL. */
void slot_start(struct slot *slot, struct worker_config *config);
void slot_fail(struct slot *slot, const char *cause);
void slot_postpone(struct slot *slot);

/* For TCP or for UDP. */
bool port_is_in_use(int port);
