/* The user that workers, or a jar's main, run as. */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

#include <sys/types.h>

struct account {
    char *name;
    char *home;  /* NULL if the home folder does not exist */
    char *shell; /* NULL if there is no login shell, as with nologin */
    uid_t uid;
    gid_t gid;
    GArray *groups; /* of gid_t */
};

/* The new account has no name and no groups. */
struct account *account_new(uid_t uid, gid_t gid);
/*
 * Looks a user up by name or uid. NULL means our own user, or `nobody` if we are root. Only root
 * may name another user.
 */
struct account *account_find(const char *run_as, GError **error);
/* The account of a user whom the kernel has named. Only root may ask for another's. */
struct account *account_of_user(uid_t uid, gid_t gid, GError **error);
struct account *account_copy(const struct account *account);
void account_free(struct account *account);
DEFINE_SCOPED(account)

bool account_is_ours(const struct account *account);
/* Switches this process to the account, for good. Call it only between fork and exec. */
bool account_become(const struct account *account, GError **error);
/* The same for a helper that must die with its parent, since a change of user cancels that. */
bool account_become_in_helper(const struct account *account, GError **error);
/* Makes the account the owner of an open file. */
bool account_give(const struct account *account, int fd);

/*
 * Returns the first folder, from "/" down to `folder`, that the account cannot enter; or NULL. The
 * caller frees it. This and account_can_read look only at permission bits, and not at ACLs.
 */
char *account_obstacle(const struct account *account, const char *folder);
bool account_can_read(const struct account *account, const char *file);
