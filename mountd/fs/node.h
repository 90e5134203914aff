/*
 * The files and folders of the tree, in memory. Nothing here wakes a watcher: inotify/notify.h
 * does that.
 *
 * An inode number is never used twice. A request for a number that no node has any more gets
 * ESTALE, and the kernel then looks the path up again. So the kernel may cache names for a long
 * time, and we need neither its FORGET requests nor inval_entry, which can block.
 */
#pragma once

#include "../mount.h"

#include <sys/stat.h>

#define NANOS_PER_MSEC 1000000

struct handle;
struct node;

/*
 * Which reads may go through the kernel's page cache. With direct I/O, read() bypasses the cache,
 * but mmap(), sendfile() and splice() still use it.
 */
enum page_cache {
    PAGE_CACHE_NEVER,      /* direct I/O, and the other three fail */
    PAGE_CACHE_IF_CURRENT, /* direct I/O; the others work while the handle's text is the latest */
    PAGE_CACHE_ALLOWED,    /* direct I/O; the others always work */
    PAGE_CACHE_ALWAYS,     /* no direct I/O, as in an ordinary filesystem */
};

/*
 * What one kind of node does for each request. A kind leaves out the functions that it does not
 * need, but every file has `read`. An int result is 0 or an errno.
 */
struct node_ops {
    bool always_revalidate; /* the kernel may cache neither its name nor its attributes */
    bool hides_children;    /* readdir lists none of them */
    enum page_cache page_cache;

    /* Creates a missing child when someone looks it up, or returns NULL. */
    struct node *(*find)(struct mount *mount, struct node *folder, const char *name);
    /* Adds a folder's children when someone first looks the folder up. */
    void (*fill)(struct mount *mount, struct node *folder);
    size_t (*size)(struct mount *mount, struct node *node);
    /*
     * For a file whose size depends on who asks, or is costly to find. It answers stat() with
     * attributes_reply, now or later. `open` is the caller's handle of the file, or NULL. Other
     * requests that return attributes reuse the size that it gave last.
     */
    void (*stat)(fuse_req_t request, struct node *node, struct handle *open);
    /* The node has left the tree, though references may keep it in memory. */
    void (*removed)(struct mount *mount, struct node *node);
    void (*free_data)(struct mount *mount, struct node *node);

    int (*open)(struct handle *handle);
    /* Starts to fetch the text that reads will wait for, unless it has already started. */
    void (*fetch)(struct handle *handle);
    /* `read` and `write` answer the request themselves, now or later. */
    void (*read)(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
    void (*write)(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                  off_t offset);
    int (*flush)(struct handle *handle);
    /* Also called after an `open` that failed. */
    void (*close)(struct handle *handle);
};

/* A row of the file table in files/tree.c. */
struct node_type {
    const char *name; /* NULL if each node has its own */
    mode_t mode;      /* the owner's bits apply to every operator */
    const struct node_ops *ops;
    unsigned feature; /* the node exists only if the back end has this feature */

    /* A state file has either `render` or `listing`. */
    view_fn render;
    const struct listing_format *listing;
    view_fn summary;   /* optional: a cheaper text that changes whenever the content does */
    bool uses_clock;   /* the text changes as time passes, and watchers are not told of that */
    bool shows_health; /* the text changes when the mount loses or regains its connection */
    /*
     * Set this if the text can be empty. sendfile() stops at the size that the kernel last saw, so
     * the kernel must look the file up at each open, to replace a size of 0.
     */
    bool may_be_empty;

    /*
     * Few of a large cluster's folders are ever entered. So in a folder with `has_late_children`,
     * only the rows with `is_early` are nodes before node_add_late_children.
     */
    bool has_late_children;
    bool is_early;

    const struct node_type *children;   /* a folder's fixed children, ending with an empty row */
    const struct node_type *child_type; /* the type of the children that come and go */
};

struct node {
    fuse_ino_t inode;
    const struct node_type *type;
    struct node *parent; /* still set once the node is gone, for the inotify helper's look-ups */
    const char *name;
    GTree *children; /* by name; NULL for a file */
    GList *handles;
    /* Belongs to the ops. A topology's or supervisor's folder has its record here until it goes. */
    void *data;
    msec mtime; /* on the wall clock */
    mode_t mode;
    uid_t owner;
    unsigned references;
    uint32_t size; /* what stat() last reported */

    bool gone : 1;      /* it has been removed from the tree */
    bool looked_up : 1; /* the kernel has asked for it, so someone may be watching it */
    bool attributes_cached : 1;
    bool unannounced : 1;   /* watchers have not yet been told that it exists */
    uint8_t queued_touches; /* a bit for each priority at which a TOUCH_MODIFY of it is queued */
    msec late_mtimes[]; /* by row, if it has late children: the mtime that each will start with */
};

/* Also adds the type's fixed children. The parent owns the new node; the root's parent is NULL. */
struct node *node_add(struct mount *mount, struct node *parent, const char *name,
                      const struct node_type *type);
void node_add_late_children(struct mount *mount, struct node *folder);
void node_move(struct mount *mount, struct node *node, struct node *parent, const char *name);
/* Removes the node and everything below it. */
void node_remove(struct mount *mount, struct node *node);
/* Removes only the node. The caller keeps a reference, and removes the children later. */
void node_detach(struct mount *mount, struct node *node);

/* A reference keeps the node in memory, but not in the tree. */
struct node *node_ref(struct node *node);
void node_unref(struct mount *mount, struct node *node);

/* These return NULL if there is no such node. node_by_inode may return one that is gone. */
struct node *node_by_inode(const struct mount *mount, fuse_ino_t inode);
struct node *node_child(const struct node *folder, const char *name);
struct node *node_first_child(const struct node *node);
struct node *node_next_sibling(const struct node *node);
/* Sorted by name. The caller frees the array. */
GPtrArray *node_children(const struct node *folder);
/* The path from the root, with no leading slash. The caller frees it. */
char *node_path(const struct node *node);
/* What the files in this folder are rendered from: the cluster, the folder's record, the time. */
struct view node_view(const struct mount *mount, const struct node *folder);

/* Makes the kernel ask for the node's attributes again. */
void node_invalidate_attributes(struct mount *mount, struct node *node);
/* Sets the mtime to now, and invalidates the attributes. */
void node_update_mtime(struct mount *mount, struct node *node);
