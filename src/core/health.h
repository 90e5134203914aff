/* What the reports say about a topology as a whole. */
#pragma once

#include "entries.h"

struct assessment {
    enum health health;

    /* Counts of workers. */
    int wanted;
    int placed;
    int running;
    int starting;
    int updated; /* on the current version, with no restart due */
    int stable;
    int being_replaced; /* by a surge, other than a drain's */

    /* One worker with each kind of problem, or NULL if no worker has it. */
    const struct placement *failing; /* the one with the most failures */
    int failures;                    /* how many that one has */
    const struct placement *overdue;
    const struct placement *unready;
    const struct placement *host_fault; /* its report has a `trouble` */
    const struct placement *unknown;    /* its state is one that only a later release has */
    const struct placement *lost;
    const struct placement *unreported; /* this mount has had no report from its supervisor */
    const struct placement *draining;   /* or its host no longer matches */
    const struct placement *unbound;    /* its folder has not been made yet */
    const struct placement *data_missing;
};

/* The result points into the entry's assignment. */
struct assessment health_assess(const struct state *state, const struct topology_entry *entry);
/* What is wrong with the topology, which the caller frees. NULL if there is nothing to explain. */
char *health_cause(const struct state *state, const struct topology_entry *entry,
                   const struct assessment *sum);
/* The topology's `reason`: the same, followed by whatever its rollout waits for. */
char *health_explain(const struct state *state, const struct topology_entry *entry,
                     const struct assessment *sum);
/* The state of the condition `deployed`. */
enum deployment health_deployment(const struct topology *topology, const struct assessment *sum);
/* And that of the condition `canary`. Without canaries, it is the same. */
enum deployment health_canary(const struct topology *topology, const struct assessment *sum);

/*
 * A first version has no rollout, so it is done once the workers that run it are stable. False for
 * any other version, and for one that is already marked as done.
 */
bool health_first_version_is_done(const struct state *state, const struct topology_entry *entry,
                                  const struct version *version);
