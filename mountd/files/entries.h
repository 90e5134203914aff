/* The life of the inbox's entries: when each last changed, its expiry, and its removal. */
#pragma once

#include "../fs/node.h"

struct entry {
    struct node *node;
    uint64_t revision;
    msec changed_at; /* at any depth. mtime will not do, as `cp -p` sets it */
    size_t growth;   /* the bytes that its files have ever gained */
    unsigned holds;
    GList link;
};

struct entries *entries_new(struct mount *mount);
void entries_free(struct entries *entries);

/* Returns NULL unless this is the inode of a node that is directly in inbox/. */
struct entry *entries_find(const struct entries *entries, fuse_ino_t inode);
/* `node` is directly in inbox/, and may be new there. */
void entries_note_change(struct entries *entries, struct node *node);
/* Call this when a node leaves its folder. It does nothing unless the node was an entry. */
void entries_forget(struct entries *entries, const struct node *node);

/* The entry's name goes at once. What is below a large one goes in slices, between requests. */
void entries_remove(struct entries *entries, struct node *node);
void entries_finish_removals(struct entries *entries);
