/*
 * Decodes what Nimbus tells of a cluster and of a topology. Pure. Each function reads one struct,
 * and its result is only fit to be freed if the input then has a flaw.
 */
#pragma once

#include "structs.h"

struct storm_supervisor_summary {
    char *id;
    struct storm_supervisor_info *info;
    bool is_blacklisted;
};

struct storm_topology_summary {
    char *id;
    struct storm_base *base; /* with no launch time, wait or count of executors */
    msec uptime;
};

/* A ClusterSummary. */
struct storm_cluster_summary {
    GPtrArray *supervisors;
    GPtrArray *topologies;
};

struct storm_cluster_summary *storm_cluster_summary_read(struct thrift *in);
void storm_cluster_summary_free(struct storm_cluster_summary *cluster);

/* An ExecutorSummary. */
struct storm_task_range {
    struct storm_executor tasks; /* first, so that storm_executor_compare can sort ranges */
    char *component;             /* escaped */
    char *host;                  /* or NULL */
    int port;
    msec uptime;                        /* of its worker, at its last report; or 0 */
    struct storm_statistics statistics; /* of no kind if it has none */
};

/* Returns the component of a task, or NULL if it is unknown. `task_ranges` may be NULL. */
const char *storm_component_of(const GArray *task_ranges, int32_t task);

/* A TopologyInfo. */
struct storm_topology_info {
    struct storm_base *base; /* as in a summary, but with its components */
    char *scheduler_status;  /* or NULL */
    GArray *task_ranges;     /* sorted */
    GPtrArray *errors;       /* of struct storm_error_info */
};

struct storm_topology_info *storm_topology_info_read(struct thrift *in);
void storm_topology_info_free(struct storm_topology_info *info);

/* A TopologyPageInfo. Returns its workers as struct storm_placement, with no executors. */
GPtrArray *storm_page_workers_read(struct thrift *in);
/* A StormTopology. Returns each component's enum component_kind, by its name. */
GHashTable *storm_component_kinds_read(struct thrift *in);
