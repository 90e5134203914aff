/* The user that workers run as. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#include <sys/types.h>

struct account {
    char *name;
    char *home;  /* NULL if it has none that exists */
    char *shell; /* NULL if it has none that a person could use */
    uid_t uid;
    gid_t gid;
    GArray *groups; /* of gid_t */
};

/* With no name and no groups. */
struct account *account_new(uid_t uid, gid_t gid);
/* By name or number. NULL gives our own user, or `nobody` for root. Only root may name another. */
struct account *account_find(const char *run_as, GError **error);
struct account *account_copy(const struct account *account);
void account_free(struct account *account);
DEFINE_SCOPED(account)

bool account_is_ours(const struct account *account);
/* For good. Call it only between fork and exec. */
bool account_become(const struct account *account, GError **error);
/* Gives the account an open file. */
bool account_give(const struct account *account, int fd);

/*
 * By the modes alone. The first folder, from "/" down to `folder`, that the account cannot pass
 * through; or NULL. The caller frees it.
 */
char *account_obstacle(const struct account *account, const char *folder);
bool account_can_read(const struct account *account, const char *file);
