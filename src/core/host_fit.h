/*
 * Whether a worker can go to a host, and if not, why. Placement, the monitor, drains and every
 * `reason` ask here. A worker that keeps its slot and its version is not checked again, except by
 * the two functions at the end.
 */
#pragma once

#include "needs.h"

/* In the order in which they are checked: a host gets the first cause that applies. */
enum host_fit {
    FIT_OK,
    /* It takes no worker at all. */
    FIT_UNREGISTERED, /* the leader has not made its record yet */
    FIT_SILENT,       /* it has sent no report for heartbeat-timeout, or is declared lost */
    FIT_AWAY,         /* it has no ZooKeeper session */
    FIT_TOO_OLD,      /* it cannot read the cluster's format */
    FIT_HOLDING,      /* it follows no orders */
    FIT_DRAINING,     /* it is draining or drained */
    /* It does not take this one of a topology's workers. */
    FIT_ELSEWHERE,  /* the worker belongs on another host, or is leaving this one */
    FIT_OLD_FOLDER, /* it has an unused folder where the worker's would be */
    FIT_MANY_FOLDERS,
    /* It takes no worker of this version. */
    FIT_LACKS_KEY, /* it does not support a key of the topology file, or this mount does not */
    FIT_LABELS,
    /* It has no room. */
    FIT_MEMORY,
    FIT_CPU,
    FIT_SLOTS,
};

/* Whether the host takes any worker. `free_slots` counts the slots of such hosts. */
enum host_fit host_fit_status(const struct supervisor_entry *host);
/* What is left of the host now. */
struct room host_fit_room(const struct supervisor_entry *host);

/* The one predicate. A caller that places several workers keeps its own count of the room. */
enum host_fit host_fit_check(const struct supervisor_entry *host, const struct worker_needs *needs,
                             struct room room);
/* The same without the host's status, for a worker that is there. `room` includes its own. */
enum host_fit host_fit_check_in_place(const struct supervisor_entry *host,
                                      const struct worker_needs *needs, struct room room);

/* The keys that the worker needs and that the host, by its last report, does not support. */
key_set host_fit_missing_keys(const struct supervisor_entry *host,
                              const struct worker_needs *needs);
/* Whether some host fits now. */
bool host_fit_any(const struct state *state, const struct worker_needs *needs);
/* Whether a worker with these needs can replace `old`, in its place or anywhere else. */
bool host_fit_can_replace(const struct state *state, const struct placement *old,
                          const struct worker_needs *needs);

enum eviction {
    EVICT_NEVER,
    EVICT_IF_ROOM, /* the host is draining */
    EVICT_ALWAYS,  /* its drain is forced, or it no longer matches `where` */
};

/* Whether a worker of that topology file is to leave the host. */
enum eviction host_fit_eviction(const struct supervisor_entry *host, const struct spec *spec);
/* The worker to take off a host that has less than is reserved there, or NULL. */
const struct placement *host_fit_surplus(const struct supervisor_entry *host);
