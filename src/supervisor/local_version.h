/*
 * One version's files on this host: the copies that are ready for workers, the attempt to make
 * more, and the back-off after a failure. Version numbers that have one source share it.
 */
#pragma once

#include "preparation.h"

/* In rising order of who is served first. The last two do not wait for the back-off. */
enum urgency {
    URGENCY_KEPT,    /* only its parts are needed */
    URGENCY_SPARE,   /* for a deferred order, or a working folder that is gone */
    URGENCY_ROLLOUT, /* the leader waits for a result */
    URGENCY_START,   /* a worker waits to start */
};

struct version_need {
    bool is_needed;
    int copies;  /* to make */
    int spare;   /* to keep as well, if they are made already */
    int offered; /* of the ready ones, to slots */
    enum urgency urgency;
};

struct local_version {
    struct preparation_context *context;
    char *topology_id;
    int source;
    struct version_need need; /* its owner sets this */

    GPtrArray *digests; /* of its parts: empty if it is not fetched, and NULL until that is known */
    GPtrArray *copies;  /* the paths of the folders that are ready */
    struct preparation *preparation; /* or NULL */
    msec began;                      /* the last attempt */
    int failures;                    /* in a row */
    msec failed_at;
    char *failure;                /* the cause of the last of them, or NULL */
    struct loop_timer read_retry; /* runs after ZooKeeper has failed to answer */
};

struct local_version *local_version_new(struct preparation_context *context,
                                        const char *topology_id, int source);
/* Cancels its work. Its ready copies stay on the disk. */
void local_version_free(struct local_version *version);

bool local_version_is_fetched(const struct local_version *version);
bool local_version_lacks_copies(const struct local_version *version);
/* Removes the ready copies that it has beyond its need. */
void local_version_discard_copies(struct local_version *version);

/* Whether it needs an attempt now, and has none. */
bool local_version_is_due(const struct local_version *version);
/*
 * These two return false if the attempt has failed. The first reads the version's records anew,
 * since an `apply` may have replaced them.
 */
bool local_version_begin(struct local_version *version, struct zk *zk);
bool local_version_advance(struct local_version *version);

/* What a worker that waits for it shows, which the caller frees; or NULL. */
char *local_version_describe(const struct local_version *version, int number);
