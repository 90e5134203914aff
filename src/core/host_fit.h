/*
 * Whether a new worker can go to a host, and if not, why. Placement, the monitor, drains and a
 * supervisor's `reason` all ask here. A worker that keeps its slot and its version is not checked
 * again.
 */
#pragma once

#include "entries.h"

/* In the order in which they are checked: a host gets the first cause that applies. */
enum host_fit {
    FIT_OK,
    FIT_UNREGISTERED, /* the leader has not made its record yet */
    FIT_SILENT,       /* it has sent no report for heartbeat-timeout, or is declared lost */
    FIT_AWAY,         /* it has no ZooKeeper session */
    FIT_TOO_OLD,      /* it cannot read the cluster's format */
    FIT_HOLDING,      /* it follows no orders */
    FIT_DRAINING,     /* it is draining or drained */
    FIT_LACKS_KEY,    /* it does not support a key of the topology file, or this mount does not */
};

/* The worker that is looking for a host. It points into the records, and owns nothing. */
struct worker_needs {
    const struct topology *topology;
    int version;             /* the one that the worker will run */
    const struct spec *spec; /* of that version; NULL if its stored copy is missing or damaged */
};

/* The needs of a worker of this topology that runs a version which is already stored. */
struct worker_needs host_fit_needs(const struct topology_entry *entry, int version);

/*
 * It does not ask whether the host has a free slot. With NULL for `needs`, it says whether the host
 * takes any worker at all, and `free_slots` counts the slots of such hosts.
 */
enum host_fit host_fit_check(const struct supervisor_entry *host, const struct worker_needs *needs);

/* Whether its topology file has a key that only a later release knows. No host fits then. */
bool host_fit_is_unknown(const struct worker_needs *needs);
/* The keys that the worker needs and that the host, by its last report, does not support. */
key_set host_fit_missing_keys(const struct supervisor_entry *host,
                              const struct worker_needs *needs);

/* Whether a host that fits has a free slot. `except` does not count, and may be NULL. */
bool host_fit_has_free_slot(const struct state *state, const struct worker_needs *needs,
                            const struct supervisor_entry *except);
