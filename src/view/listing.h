/* What the listings (`index`, `index.json` and `metrics`) share. See struct listing in view.h. */
#pragma once

#include "fields.h"

enum {
    INDEX_PADDED_COLUMNS = 4
};

/* A listing's position: one topology, in one of its passes over all of them. */
struct listing_row {
    struct view view;
    size_t pass;
    size_t number;
    size_t widths[INDEX_PADDED_COLUMNS];
};

/* A topology's record with a reference count, so that an open listing can keep a replaced one. */
struct shared_topology {
    struct model_topology *model;
    /* These are worked out once for each record, so that a listing's length is a quick sum. */
    uint32_t json_length; /* without topology_json_varying_length */
    uint32_t metrics_length;
};

/* Only `measure` may be NULL. It is called with no topology for the head, and then with each. */
struct listing_format {
    size_t passes;
    void (*measure)(struct listing_row *row);
    void (*head)(GString *out, const struct listing_row *row);
    void (*row)(GString *out, const struct listing_row *row);
    /* Returns how many bytes `row` writes for that topology, over all the passes. */
    size_t (*length)(const struct shared_topology *shared, const struct listing_row *row);
    const char *tail;
};

/* Takes ownership of the record. */
struct shared_topology *shared_topology_new(struct model_topology *topology);
void shared_topology_unref(void *shared);

/* Returns the topology's health, or HEALTH_UNKNOWN while the mount is stale. */
enum health shown_health(const struct view *view);
/* Appends `info.json` as one line, without the newline. */
void append_topology_json(GString *out, const struct view *view);
/*
 * The first returns that line's length. The second returns a number that changes by as much as that
 * length does with the clock and the connection.
 */
size_t topology_json_length(const struct view *view);
size_t topology_json_varying_length(const struct view *view);
/* Returns the length of a topology's samples in `metrics`. */
size_t topology_metrics_length(const struct view *view);
