/*
 * Permission checks. The daemon makes them instead of the kernel: with `default_permissions` or a
 * read-only mount, the kernel would stop the inotify helper from touching files.
 */
#pragma once

#include "node.h"

struct access *access_new(const struct settings *settings, GError **error);
void access_free(struct access *access);

/* Returns 0, EROFS or EACCES. `wanted` is a mask of R_OK, W_OK and X_OK. */
int access_check(const struct mount *mount, fuse_req_t request, const struct node *node,
                 int wanted);
/* Fills in a mode, owner and group that show users what access_check will allow. */
void access_describe(const struct mount *mount, const struct node *node, struct stat *attributes);

/* The user's name, or the uid as text if there is no name. `access` owns the string. */
const char *access_user_name(struct access *access, uid_t user);
