/*
 * The tree of a program's files, without their bytes. It holds the rules for paths, links and
 * limits that folders and archives share. It does no I/O.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#include <sys/types.h>

enum member_type {
    MEMBER_FOLDER,
    MEMBER_FILE,
    MEMBER_SYMLINK,
    MEMBER_HARD_LINK,
    MEMBER_SPECIAL, /* a device, a pipe or a socket */
};

/* One item, as a folder or an archive lists it. */
struct member {
    const char *path;
    enum member_type type;
    mode_t mode;
    int64_t size;     /* of a file */
    const char *link; /* a symbolic link's text, or the path that a hard link names */
};

/* What the hard links to one file or symbolic link share. */
struct manifest_content {
    enum member_type type;
    mode_t mode;
    int64_t size;
    int names;
    int64_t offset;                     /* the caller's: where it keeps the bytes */
    const struct manifest_entry *first; /* the caller's: the name that it has written */
    char link[];                        /* of a symbolic link */
};

struct manifest_entry {
    struct manifest_entry *parent;
    GTree *children;                  /* of a folder: entries by name, in byte order */
    struct manifest_content *content; /* of anything else */
    mode_t mode;                      /* of a folder */
    char name[];
};

struct manifest_totals {
    int64_t bytes;
    int files; /* and links */
    int folders;
    int64_t link_bytes; /* the texts of symbolic links, which stay in memory */
};

struct manifest {
    struct manifest_entry *root;
    struct manifest_totals totals;
    /* If set, it is called for each new folder, whether a member names it or only implies it. */
    bool (*make_folder)(void *context, const char *path, GError **error);
    void *context;
};

struct manifest *manifest_new(void);
void manifest_free(struct manifest *manifest);
DEFINE_SCOPED(manifest)

/*
 * Adds a member, whose paths start at the folder `base`. It replaces an earlier file or link of
 * that path, as tar does. After a failure, the manifest may only be freed.
 */
struct manifest_entry *manifest_add(struct manifest *manifest, struct manifest_entry *base,
                                    const struct member *member, GError **error);
/* The folder at `path`, which is added if it is missing. One that exists keeps its mode. */
struct manifest_entry *manifest_make_folder(struct manifest *manifest, const char *path,
                                            GError **error);
/* Removes a file or a link. */
void manifest_remove(struct manifest *manifest, struct manifest_entry *entry);
/* Makes a folder of the root the new root, and drops all else. */
void manifest_descend(struct manifest *manifest, struct manifest_entry *folder);

/* The file or link at `path`, or NULL. */
struct manifest_entry *manifest_find(struct manifest_entry *base, const char *path);
/* The path from the root, which the caller frees. */
char *manifest_path(const struct manifest_entry *entry);

/* Refuses totals that pass the limits of a program. */
bool manifest_check_limits(struct manifest_totals totals, GError **error);

#define EACH_CHILD(child, folder)                                         \
    for (GTreeNode *node_ = g_tree_node_first((folder)->children); node_; \
         node_ = g_tree_node_next(node_))                                 \
        for (struct manifest_entry *child = g_tree_node_value(node_); child; child = NULL)
