/*
 * The files and folders of the tree. An inode number is never used twice, and one that names no
 * node any more gets ESTALE, on which the kernel looks the path up again. So the kernel may cache
 * names for long, and we need neither its FORGETs nor inval_entry, which can block.
 */
#pragma once

#include "../mount.h"

#include <sys/stat.h>

#define NANOS_PER_MSEC 1000000

struct handle;
struct node;

/* How a kind of node behaves. An int result is 0 or an errno. Folders have no `read`. */
struct node_ops {
    bool always_revalidate; /* the kernel asks about its name and attributes each time */
    bool hides_children;
    bool uses_page_cache;

    /* Makes a child that is looked up and is not there yet, or gives NULL. */
    struct node *(*find)(struct mount *mount, struct node *folder, const char *name);
    size_t (*size)(struct mount *mount, struct node *node);
    /*
     * For a file whose size depends on who asks, or takes work: answers stat() by attributes_reply,
     * now or later. `open` is the caller's handle of it, or NULL. No other request gets its size.
     */
    void (*stat)(fuse_req_t request, struct node *node, struct handle *open);
    void (*free_data)(struct mount *mount, struct node *node);

    int (*open)(struct handle *handle);
    /* Starts to get what reads will wait for, unless that has begun. */
    void (*fetch)(struct handle *handle);
    /* Whether the page cache may take this handle's text after all, as mmap() needs. */
    bool (*may_be_cached)(const struct handle *handle);
    /* These two answer the request, now or later. */
    void (*read)(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
    void (*write)(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                  off_t offset);
    int (*flush)(struct handle *handle);
    /* Also after an `open` that failed. */
    void (*close)(struct handle *handle);
};

/* A row of the file table. */
struct node_type {
    const char *name; /* NULL if each node has its own */
    mode_t mode;      /* the owner's bits are those of every operator */
    const struct node_ops *ops;
    unsigned feature; /* that the back end must have */
    bool uses_clock;  /* the clock changes it, which watchers do not hear of */
    /* sendfile() stops at the size that the kernel last heard, so each look-up must correct a 0. */
    bool may_be_empty;
    bool may_be_mapped; /* it changes so seldom that the page cache can hold it whole */
    view_fn render;
    const struct listing_format *listing;
    view_fn summary;                  /* changes when the content does, and costs less */
    const struct node_type *children; /* ends with a row that has no name */
};

struct node {
    fuse_ino_t inode;
    const struct node_type *type;
    struct node *parent; /* kept once it is gone, for the poker */
    const char *name;
    GTree *children; /* by name; NULL for a file */
    GList *handles;
    void *data;
    msec mtime; /* wall */
    mode_t mode;
    uid_t owner;
    unsigned references;
    uint32_t size; /* as `stat` last gave it */

    bool gone : 1;
    bool looked_up : 1; /* it has been looked up, so someone may be watching it */
    bool attributes_cached : 1;
    bool unannounced : 1;   /* watchers have yet to hear that it exists */
    uint8_t queued_touches; /* a bit for each of the lanes in which a poke of it waits */
};

/* With the children that its type lists. The parent, which is NULL for the root, owns it. */
struct node *node_add(struct mount *mount, struct node *parent, const char *name,
                      const struct node_type *type);
void node_move(struct mount *mount, struct node *node, struct node *parent, const char *name);
/* With all that it holds. Watchers hear of it if `announce`; a user's own call tells them anyway.
 */
void node_remove(struct mount *mount, struct node *node, bool announce);

/* A reference keeps a node's memory, and not its place in the tree. */
struct node *node_ref(struct node *node);
void node_unref(struct mount *mount, struct node *node);

/* NULL if there is none. The first may give one that is gone. */
struct node *node_by_inode(const struct mount *mount, fuse_ino_t inode);
struct node *node_child(const struct node *folder, const char *name);
/* By name. The caller frees the array. */
GPtrArray *node_children(const struct node *folder);
/* From the root, with no leading slash. The caller frees it. */
char *node_path(const struct node *node);

/* Makes the kernel ask for them again. */
void node_invalidate_attributes(struct mount *mount, struct node *node);
/* Its content has changed: stat(), poll() and inotify are to say so. */
void node_changed(struct mount *mount, struct node *node);
/* The same for a plain heartbeat, which watchers hear of within a budget. */
void node_beat(struct mount *mount, struct node *node);
