/* The slots that one topology may choose from: the free ones, and those that it holds now. */
#pragma once

#include "entries.h"

struct slot {
    const struct supervisor_entry *supervisor; /* NULL for no slot */
    int port;
};

struct pool;

/* `entry` is NULL for a topology that is being submitted. */
struct pool *pool_new(const struct state *state, const struct topology_entry *entry);
void pool_free(struct pool *pool);
DEFINE_SCOPED(pool)

/* Takes the slot that a worker already has. */
void pool_keep(struct pool *pool, const struct placement *placement);
/*
 * Takes a slot on the supervisor with the fewest of this topology's workers, and then the most
 * free slots. Avoided slots, and after them the supervisor `shunned`, are last resorts.
 */
struct slot pool_take(struct pool *pool, const char *shunned);

/* Gives up one slot that pool_take gave on the placement's supervisor, if it could stand there. */
bool pool_redeem(struct pool *pool, const struct placement *placement);
