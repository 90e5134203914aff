/*
 * Renders the model as the text of files. Pure: the caller gives the time. Each renderer appends to
 * `out`.
 */
#pragma once

#include "topofs/model/log_fetch.h"
#include "topofs/model/model.h"
#include "topofs/spec/command.h"

enum {
    VIEW_LATENCY_BUCKETS = 11
};

/* What a mount has counted since it started. */
struct view_counters {
    int64_t commands[VERB_COUNT + 1][FAULT_COUNT]; /* the last row counts unparsed lines */
    int64_t commits;
    int64_t commit_micros;
    int64_t commits_within[VIEW_LATENCY_BUCKETS];
};

struct view_totals {
    int64_t supervisors[SUPERVISOR_STATUS_COUNT];
    int64_t slots; /* of supervisors that are not lost */
    int64_t slots_free;
    msec first_expiry; /* wall; of their certificates, or NEVER */
};

struct view_cluster {
    const char *source;
    int64_t seq;
    int64_t format;
    struct link link;
    msec stale_since;
    char *stale_reason; /* the back end's reason why the connection is down, or NULL */
    struct view_counters counters;

    /* Changed only by the functions below. */
    struct view_totals totals;
    GTree *topologies;
    GHashTable *supervisors; /* of struct model_supervisor, by id */
};

void view_cluster_init(struct view_cluster *cluster, const char *source);
void view_cluster_clear(struct view_cluster *cluster);
/*
 * Each takes ownership of the record, and frees the one that it replaces. NULL just removes that.
 */
void view_put_topology(struct view_cluster *cluster, const char *name,
                       struct model_topology *topology);
void view_put_supervisor(struct view_cluster *cluster, const char *id,
                         struct model_supervisor *supervisor);
void view_count_commit(struct view_cluster *cluster, int64_t micros);

/* The subject of one file, and the moment at which it is rendered. */
struct view {
    const struct view_cluster *cluster;
    const struct model_topology *topology;
    const struct model_supervisor *supervisor;
    struct moment now;
};

typedef void (*view_fn)(GString *out, const struct view *view);

void view_cluster_info(GString *out, const struct view *view);

void view_status(GString *out, const struct view *view);
void view_health(GString *out, const struct view *view);
void view_assignment(GString *out, const struct view *view);
void view_endpoints(GString *out, const struct view *view);
void view_heartbeat(GString *out, const struct view *view);
void view_info(GString *out, const struct view *view);
void view_info_json(GString *out, const struct view *view);
/*
 * Renders the facts of `info.json` in a quicker form, only for telling whether they have changed.
 */
void view_json_summary(GString *out, const struct view *view);
void view_spec(GString *out, const struct view *view);
void view_errors(GString *out, const struct view *view);
void view_versions(GString *out, const struct view *view);
void view_runs(GString *out, const struct view *view);
void view_components(GString *out, const struct view *view);

void view_supervisor_status(GString *out, const struct view *view);
void view_supervisor_info(GString *out, const struct view *view);
void view_supervisor_workers(GString *out, const struct view *view);
void view_supervisor_data(GString *out, const struct view *view);

/*
 * Renders `usage`, of the view's topology or else of its supervisor. `answers` has an array of
 * struct worker_usage for the id of each supervisor that has answered.
 */
void view_usage(GString *out, const struct view *view, GHashTable *answers);

/* Renders the `assignment` file from an array of struct model_worker. */
void view_placements(GString *out, const GPtrArray *workers);
void view_event(GString *out, const struct event *event);

/*
 * A listing is a file about all topologies. It is long in a large cluster, so it is rendered a
 * piece at a time, from the records as they were when it was opened.
 */
struct listing_format;
extern const struct listing_format index_listing, json_listing, metrics_listing;

struct listing;
/* Appends the head, which is what comes before the first topology. */
struct listing *listing_open(GString *out, const struct listing_format *format,
                             const struct view *view);
/* Returns how many bytes listing_continue will append in all, without rendering them. */
size_t listing_length_after_head(const struct listing *listing);
/* Appends until `out` has `length` bytes. Returns false once the whole listing is written. */
bool listing_continue(struct listing *listing, GString *out, size_t length);
void listing_free(struct listing *listing);
/* Appends the part of a listing that is about the view's topology, or the head if it has none. */
void listing_excerpt(GString *out, const struct listing_format *format, const struct view *view);
