/* Reading orders and assignments from ZooKeeper, whether they are stored whole or as a chain. */
#pragma once

#include "topofs/store/chain.h"
#include "topofs/zk/zk.h"

/* It keeps the last orders of a chain, so that it need read only what follows. Zero it to start. */
struct orders_reader {
    struct orders *orders;
    struct chain_position at;
    size_t spare; /* see chain_has_room */
    int version;  /* of the node, at the last reading */
};

void orders_reader_clear(struct orders_reader *reader);
/*
 * Reads and watches the orders at `path`. If this returns ZK_OK, then either `*orders` is set, and
 * the caller frees them, or `*damage` is.
 */
enum zk_result orders_reader_read(struct orders_reader *reader, struct zk *zk, const char *path,
                                  struct orders **orders, GError **damage);

/*
 * Reads the orders at each path, in two round trips and with no watch. `*readers` becomes an array
 * of struct orders_reader, whose `orders` are as they are stored, or NULL if missing or damaged.
 */
enum zk_result orders_read_many(struct zk *zk, const GPtrArray *paths, GArray **readers);

/* The seq of the orders in a node, or UNKNOWN if the node is damaged. */
int64_t orders_node_seq(GBytes *node);

/*
 * Applies the patches that are stored after the assignment's position. ZK_NO_NODE means that a part
 * is missing, as when a new chain has begun. After `*damage`, it is only fit to be freed.
 */
enum zk_result assignment_catch_up(struct assignment *assignment, struct zk *zk,
                                   const char *topology_id, GError **damage);
