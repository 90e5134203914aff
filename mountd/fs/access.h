/*
 * Who may do what. The daemon decides, and not the kernel: with `default_permissions` or a
 * read-only mount, the poker could not touch the files whose watchers it must wake.
 */
#pragma once

#include "node.h"

struct access *access_new(const struct settings *settings, GError **error);
void access_free(struct access *access);

/* 0, EROFS or EACCES. `wanted` is made of R_OK, W_OK and X_OK. */
int access_check(const struct mount *mount, fuse_req_t request, const struct node *node,
                 int wanted);
/* Fills in the mode, owner and group that tell users what access_check will say. */
void access_describe(const struct mount *mount, const struct node *node, struct stat *attributes);

/* The name of a user, or the number if there is none. It lasts as long as `access`. */
const char *access_user_name(struct access *access, uid_t user);
