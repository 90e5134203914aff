/*
 * A large record is stored as a chain: its whole value once, and then a patch for each change. A
 * part is never written again. A new chain, with a new id, begins when the patches would outweigh
 * the whole value. See docs/zookeeper.md. Pure.
 */
#pragma once

#include "topofs/store/layout.h"

enum {
    /* A record of fewer workers is written whole, which spares its readers a round trip. */
    CHAIN_LEAST_WORKERS = 8,
    CHAIN_LAST_PART = 999,
};

/* The start of a chain, with a random id. */
struct chain_position chain_begin(void);

/* Whether a patch may follow. `*spare` starts as the whole value's size, and pays for each. */
bool chain_has_room(struct chain_position at, size_t spare, GBytes *patch);
size_t chain_part_cost(GBytes *patch);

/* For the record at FOLDER/NAME, a part is at parts-of-FOLDER/NAME.ID.PART. The caller frees it. */
char *chain_part_path(const char *record_path, struct chain_position at);
/* The reverse: returns the record's path, or NULL if `path` is not that of a part. */
char *chain_parse_path(const char *path, struct chain_position *at);

/* Appends the paths of the parts that a reader at `known` needs to reach `wanted`. */
void chain_list_parts(GPtrArray *paths, const char *record_path, struct chain_position known,
                      struct chain_position wanted);
/* Whether such a reader can go on from the value that it has. */
bool chain_continues(struct chain_position known, struct chain_position wanted);

/*
 * Says where a chain ends. The node of orders or of a report holds it in place of the record, which
 * starts in part 0. An assignment starts in its own node, and has this in part 0.
 */
struct chain_head {
    struct chain_position last;
    struct beat beat; /* orders have no clock */
};

GBytes *chain_head_encode(const struct chain_head *head);
/* It looks only at the first bytes. */
bool chain_is_head(GBytes *bytes);
/* Returns false for any other bytes, such as a whole record. */
bool chain_head_decode(GBytes *bytes, struct chain_head *head);

/* The path of the head of an assignment's chain. The caller frees it. */
char *chain_assignment_head_path(const char *topology_id, int64_t chain);

/*
 * In a chain, only the first order for each topology has its `assignment_seq`. Otherwise each of
 * them would change with any other worker of that topology.
 */
void chain_strip_orders(struct orders *orders);
void chain_fill_orders(struct orders *orders);
