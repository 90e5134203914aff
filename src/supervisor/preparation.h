/* One attempt to bring a version's parts to this host, and to unpack copies from them. */
#pragma once

#include "part_cache.h"

/* What all preparations share. It must outlive them. */
struct preparation_context {
    const struct state_dir *state_dir;
    struct transfer_pool pool;
    struct part_cache *parts;
};

struct preparation;

/* Takes ownership of the contents. */
struct preparation *preparation_new(struct preparation_context *context,
                                    struct version_contents *contents);
/* Cancels the work that is under way, and removes what that has written. */
void preparation_free(struct preparation *preparation);

/*
 * Works towards having every part, and `wanted` folders in `copies`, to which it adds their paths.
 * Returns whether it has ended, with `error` set if it has failed. Otherwise call it again when the
 * pool has news. With `wanted` at 0 it checks no part, and gives way to other work.
 */
bool preparation_advance(struct preparation *preparation, GPtrArray *copies, int wanted,
                         GError **error);

/* Such as "fetching version 3: 45% of 200M". The caller frees it. */
char *preparation_describe(const struct preparation *preparation, int version);
