/* What the formats of listings share. */
#pragma once

#include "fields.h"

enum {
    INDEX_PADDED_COLUMNS = 4
};

/* Where a listing stands: at one topology, in one of its passes over them all. */
struct listing_row {
    struct view view;
    size_t pass;
    size_t number;
    size_t widths[INDEX_PADDED_COLUMNS];
};

/* A topology in the cluster. It is counted, so that a listing can outlast it there. */
struct shared_topology {
    struct model_topology *model;
    /* Worked out once for each record, so that the length of a listing is a quick sum. */
    uint32_t json_length; /* less what varies */
    uint32_t metrics_length;
};

/* Only `measure` may be NULL. It sees a row with no topology, for the head, and then each one. */
struct listing_format {
    size_t passes;
    void (*measure)(struct listing_row *row);
    void (*head)(GString *out, const struct listing_row *row);
    void (*row)(GString *out, const struct listing_row *row);
    /* Of what `row` writes for that topology in all the passes. */
    size_t (*length)(const struct shared_topology *shared, const struct listing_row *row);
    const char *tail;
};

/* Takes the record. */
struct shared_topology *shared_topology_new(struct model_topology *topology);
void shared_topology_unref(void *shared);

/* The topology's own, or unknown while the mount is stale. */
enum health shown_health(const struct view *view);
/* `info.json` on one line, with no end. */
void append_topology_json(GString *out, const struct view *view);
/* Its length, and a count that changes as that does with the clock and the connection. */
size_t topology_json_length(const struct view *view);
size_t topology_json_varying_length(const struct view *view);
/* Of a topology's samples in `metrics`. */
size_t topology_metrics_length(const struct view *view);
