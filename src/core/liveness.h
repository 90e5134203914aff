/* What the reports say of a placement, and of a topology as a whole. */
#pragma once

#include "entries.h"

enum {
    FAILURES_TO_HALT_ROLLOUT = 2,
    FAILURES_TO_MOVE = 3,
};

struct sighting {
    const struct supervisor_entry *supervisor;
    const struct worker_report *report; /* of this very placement, or NULL */
    enum worker_state state;
    bool stable;
};

struct sighting sight_worker(const struct state *state, const struct topology_entry *entry,
                             const struct placement *placement);

/* Brings an entry's vigils up to date with its assignment and the reports. */
void update_observations(const struct state *state, struct topology_entry *entry, msec now);
/* Whether it has missed launch-timeout, and whether it ran and then went unnamed for too long. */
bool worker_is_overdue(const struct state *state, const struct topology_entry *entry,
                       const struct placement *placement, msec now);
bool worker_is_dead(const struct state *state, const struct topology_entry *entry,
                    const struct placement *placement, msec now);

struct assessment {
    enum health health;
    int wanted;
    int placed;
    int running;
    int starting;
    int updated; /* on the current version, with no restart due */
    int stable;

    /* One example of each kind of trouble, or NULL. */
    const struct placement *failing; /* the one with the most failures */
    int failures;
    const struct placement *overdue;
    const struct placement *hindered; /* its report names a trouble of its host's */
    const struct placement *unknown;
    const struct placement *lost;
    const struct placement *unheard; /* its supervisor has sent this host no report */
    const struct placement *draining;
};

struct assessment assess_topology(const struct state *state, const struct topology_entry *entry);
/* Why the topology is not healthy, for the caller to free, or NULL. */
char *assessment_reason(const struct state *state, const struct topology_entry *entry,
                        const struct assessment *sum);

/* A first version has no rollout. It counts as done once the workers that run it are stable. */
bool version_has_become_done(const struct state *state, const struct topology_entry *entry,
                             const struct version *version);
/* Whether it has failed or been late since it was placed, and is not stable yet. */
bool worker_is_failing(const struct state *state, const struct topology_entry *entry,
                       const struct placement *placement);
enum deployment assessment_deployment(const struct topology *topology,
                                      const struct assessment *sum);
