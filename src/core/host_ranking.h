/*
 * The hosts in the order in which one topology's next worker should try them. It takes a host from
 * the state's index only once that host could come first, so a step's cost follows its workers.
 */
#pragma once

#include "host_fit.h"

struct host_domain;

struct candidate_host {
    const struct supervisor_entry *supervisor;
    guint number; /* in the order in which they were looked at */
    bool takes_workers;
    struct room room; /* it includes what this topology uses now */
    int taken;        /* this topology's workers there, so far in this step */
    int previous;     /* and before this step */
    bool is_preferred;
    bool is_avoided;
    const struct spec *unfit_for; /* so that a thousand workers need not each find that out */
    struct host_domain *domain;   /* the hosts with its value of `spread`, or NULL */
};

typedef bool (*avoids_fn)(const void *context, const struct candidate_host *host);

struct host_ranking;

struct host_ranking *host_ranking_new(const struct state *state, avoids_fn avoids,
                                      const void *context);
void host_ranking_free(struct host_ranking *ranking);

/* NULL if the state has no such supervisor. */
struct candidate_host *host_ranking_find(struct host_ranking *ranking, const char *id);

/* Once a worker has asked, change what a host is ranked by only between these two. */
void host_ranking_begin_change(struct host_ranking *ranking, struct candidate_host *host);
void host_ranking_end_change(struct host_ranking *ranking, struct candidate_host *host);
void host_ranking_count_workers(struct host_ranking *ranking, struct candidate_host *host,
                                int count);

/* The first host that fits, or NULL. The supervisor `failed_on`, which may be NULL, comes last. */
struct candidate_host *host_ranking_best(struct host_ranking *ranking,
                                         const struct worker_needs *needs, const char *failed_on);
/* Negative if one more worker on `a` leaves them more evenly spread than one more on `b`. */
int host_ranking_compare_loads(const struct candidate_host *a, const struct candidate_host *b);
