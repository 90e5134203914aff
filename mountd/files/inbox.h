/*
 * `inbox/`: a small filesystem, where users put what they will submit. An "entry" is a
 * file or folder directly in inbox/, with everything below it. An int result is 0 or an errno. The
 * caller has already checked access to the folders.
 */
#pragma once

#include "../fs/node.h"

enum {
    INBOX_BLOCK = 4096 /* the space charged for each name, besides its content */
};

extern const struct node_ops inbox_folder;

struct inbox *inbox_new(struct mount *mount);
/* Call the first before the tree is destroyed, and the second afterwards. */
void inbox_finish_removals(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

struct inbox_space {
    size_t used;
    size_t available; /* within both inbox-size and the disk of state-dir */
};

struct inbox_space inbox_space(const struct inbox *inbox);

/* Whether the node is below inbox/. */
bool inbox_contains(const struct node *node);
size_t inbox_size(const struct node *node);
/* A copy of a whole file, or of a link's target. Check inbox_size first. */
GBytes *inbox_read(const struct node *node, GError **error);
/* Whether the file has another name, in any entry. */
bool inbox_has_hard_links(const struct node *node);

/* Sets the inode number and the link count, which all hard links to a file share. */
void inbox_describe(const struct node *node, struct stat *attributes);

/* `target` is NULL unless this makes a symbolic link. */
int inbox_make(struct mount *mount, struct node *folder, const char *name, mode_t mode,
               const char *target, uid_t user, struct node **made);
int inbox_link(struct mount *mount, struct node *node, struct node *folder, const char *name,
               struct node **made);
int inbox_remove(struct mount *mount, struct node *node);
/* `replaced` is the node that has the new name now, or NULL. */
int inbox_rename(struct mount *mount, struct node *node, struct node *folder, const char *name,
                 struct node *replaced);
int inbox_exchange(struct mount *mount, struct node *one, struct node *other);
/* fallocate(2), with the modes that tmpfs has. */
int inbox_allocate(struct mount *mount, struct node *node, int mode, size_t offset, size_t length);
int inbox_set_attributes(struct mount *mount, struct node *node, const struct stat *attributes,
                         int which);

/* Identifies an entry, and the revision of it that a command was given. */
struct inbox_receipt {
    fuse_ino_t entry;
    uint64_t revision;
};

struct inbox_receipt inbox_receipt(const struct node *entry);
/* Whether the entry is still there, and nothing in it has changed. Reading is no change. */
bool inbox_is_unchanged(struct mount *mount, const struct inbox_receipt *receipt);
/*
 * A held entry does not expire, though its owner may still change or remove it. Each hold needs one
 * release, before or after inbox_consume. Both do nothing for a receipt of zeros.
 */
void inbox_hold(struct mount *mount, const struct inbox_receipt *receipt);
void inbox_release(struct mount *mount, const struct inbox_receipt *receipt);
/* Removes a submitted entry. If it has changed since, it stays, so that the change is not lost. */
void inbox_consume(struct mount *mount, const struct inbox_receipt *receipt);
