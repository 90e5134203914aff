/*
 * `inbox/`: a small filesystem in memory. An entry is a file or a folder at its top, with all that
 * it holds. An int result is 0 or an errno, and the caller has checked access to the folders.
 */
#pragma once

#include "../fs/node.h"

enum {
    INBOX_BLOCK = 4096 /* what a node costs, besides its content */
};

extern const struct node_ops inbox_folder;

struct inbox *inbox_new(struct mount *mount);
/* After the tree is destroyed. */
void inbox_free(struct inbox *inbox);
size_t inbox_used(const struct inbox *inbox);

/* Whether a node is an entry or lies in one. */
bool inbox_contains(const struct node *node);
/* A file's bytes, or a link's target. */
const GString *inbox_content(const struct node *node);

/* Corrects the inode number and the count of links, which a file's names share. */
void inbox_describe(const struct node *node, struct stat *attributes);

/* `target` is a symbolic link's, and otherwise NULL. */
int inbox_make(struct mount *mount, struct node *folder, const char *name, mode_t mode,
               const char *target, uid_t user, struct node **made);
int inbox_link(struct mount *mount, struct node *node, struct node *folder, const char *name,
               struct node **made);
int inbox_remove(struct mount *mount, struct node *node);
/* `replaced` is what has the new name now, or NULL. */
int inbox_rename(struct mount *mount, struct node *node, struct node *folder, const char *name,
                 struct node *replaced);
int inbox_exchange(struct mount *mount, struct node *one, struct node *other);
/* fallocate(2), with the modes that tmpfs has. */
int inbox_allocate(struct mount *mount, struct node *node, int mode, size_t offset, size_t length);
int inbox_set_attributes(struct mount *mount, struct node *node, const struct stat *attributes,
                         int which);

/* An entry as it was at one moment. */
struct inbox_receipt {
    fuse_ino_t entry;
    uint64_t revision;
};

struct inbox_receipt inbox_receipt(const struct node *entry);
/* Removes the entry, unless it has changed since: that change has not been submitted. */
void inbox_consume(struct mount *mount, const struct inbox_receipt *receipt);
