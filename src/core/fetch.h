/*
 * Which versions a host must have at hand, and how far the hosts are with that of a rollout. This
 * concerns only versions with KEYS_FETCHED. It changes nothing.
 */
#pragma once

#include "entries.h"

/* The numbers of the versions that each host of a topology is to have, or 0. */
struct wanted_numbers {
    int rolling;  /* the one that is being rolled out */
    int rollback; /* the one that a plain `rollback` would restore */
};

/* The entry need not have a record. */
struct wanted_numbers fetch_wanted_numbers(const struct topology_entry *entry);
/* Lists those versions in a supervisor's orders, for each topology that has a worker there. */
void fetch_add_to_orders(struct orders *orders, const struct supervisor_entry *supervisor);

/*
 * Each is the first worker of its kind that a rollout has yet to upgrade, or NULL. A host that
 * lacks a key of the version is not asked, since its workers must move.
 */
struct fetch_progress {
    const struct placement *failed;  /* its host could not fetch the version */
    const char *failure;             /* why not; it may quote a URL, so only `errors` shows it */
    const struct placement *awaited; /* its host will answer, or else be lost */
    const struct placement *held;    /* its host is holding, and may not answer until `resume` */
};

/* The result points into the entry's assignment, and into the reports. */
struct fetch_progress fetch_progress_of(const struct state *state,
                                        const struct topology_entry *entry);
/* What the rollout waits for, which the caller frees, or NULL. */
char *fetch_explain_wait(const struct state *state, const struct topology_entry *entry);

/* NULL if the report has none. */
const struct fetch_result *fetch_find_result(const struct report *report, const char *topology_id,
                                             int version);
