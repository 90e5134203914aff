/*
 * Decodes the structs that Storm keeps in ZooKeeper, as far as a mount needs them. Pure. Texts are
 * not yet escaped. Each decoder takes a node's whole data, and fails as storm_envelope_unwrap does.
 */
#pragma once

#include "statistics.h"
#include "topofs/base/error.h"
#include "topofs/base/scoped.h"
#include "topofs/model/model.h"

/* storms/ID: a StormBase. */
struct storm_base {
    char *name;
    enum status status;
    int workers;
    GPtrArray *components; /* their names, sorted */
    int64_t executors;     /* how many were asked for, over all components */
    msec launched;         /* wall time, or UNKNOWN */
    char *owner;           /* or NULL */
    msec wait;             /* of the pending kill or rebalance, or UNKNOWN */
};

/* It has no name, no status and no components yet. */
struct storm_base *storm_base_new(void);
struct storm_base *storm_base_decode(GBytes *node, GError **error);
void storm_base_free(struct storm_base *base);
DEFINE_SCOPED(storm_base)

/* An ExecutorInfo. */
struct storm_executor storm_executor_read(struct thrift *in);
int storm_executor_compare(const void *a, const void *b);
bool storm_executors_equal(const GArray *a, const GArray *b);

struct storm_placement {
    char *supervisor;
    char *host; /* or NULL */
    int port;
    GArray *executors; /* of struct storm_executor, sorted, and never empty */
};

/* assignments/ID: an Assignment. Returns its placements, sorted by their lowest task. */
GPtrArray *storm_assignment_decode(GBytes *node, GError **error);
/* It has no executors yet. `host` may be NULL. */
struct storm_placement *storm_placement_new(const char *supervisor, const char *host, int port);
/* Sorts each one's executors, and then all of them by their lowest task. */
void storm_placements_sort(GPtrArray *placements);
void storm_placement_free(struct storm_placement *placement);

/* supervisors/ID: a SupervisorInfo. */
struct storm_supervisor_info {
    char *host;
    char *release; /* or NULL */
    GArray *ports; /* of int, sorted; empty if Nimbus has told us of the supervisor */
    int64_t slots;
};

struct storm_supervisor_info *storm_supervisor_info_decode(GBytes *node, GError **error);
void storm_supervisor_info_free(struct storm_supervisor_info *info);
DEFINE_SCOPED(storm_supervisor_info)

/* workerbeats/ID/SUPERVISOR-PORT: a ClusterWorkerHeartbeat. */
struct storm_heartbeat {
    msec time; /* on the worker's wall clock */
    msec uptime;
    GArray *executors;  /* those that the process runs, sorted; none while it starts them */
    GArray *statistics; /* of struct storm_statistics, for those of them that have any */
};

struct storm_heartbeat *storm_heartbeat_new(void);
struct storm_heartbeat *storm_heartbeat_decode(GBytes *node, GError **error);
void storm_heartbeat_free(struct storm_heartbeat *heartbeat);
DEFINE_SCOPED(storm_heartbeat)

/* The nodes under errors/ID: an ErrorInfo. */
struct storm_error_info {
    char *trace;
    char *component; /* set only in a TopologyInfo */
    msec time;       /* on the worker's wall clock */
    char *host;      /* or NULL */
    int port;
};

struct storm_error_info *storm_error_info_read(struct thrift *in);
struct storm_error_info *storm_error_info_decode(GBytes *node, GError **error);
void storm_error_info_free(struct storm_error_info *info);
DEFINE_SCOPED(storm_error_info)
