#include "access.h"

#include "../files/inbox.h"

#include "topofs/base/log.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

enum {
    OWNER_SHIFT = 6,
    USUAL_GROUP_COUNT = 64,
    PASSWD_ENTRY_BYTES = 4096,
};

struct access {
    uid_t owner;
    gid_t group;
    bool has_operators;
    GHashTable *names; /* cached by uid, because a look-up may go over the network */
};

static bool find_group(const char *name, gid_t *group, GError **error)
{
    const struct group *entry = getgrnam(name);
    guint64 number = entry ? entry->gr_gid : 0;
    if (!entry && !g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT32 - 1, &number, NULL))
        return fail(error, FAULT_INVALID, "operators: there is no group \"%s\": see `getent group`",
                    name);
    *group = (gid_t)number;
    return true;
}

struct access *access_new(const struct settings *settings, GError **error)
{
    gid_t group = getegid();
    if (settings->operators && !find_group(settings->operators, &group, error))
        return NULL;
    if (settings->operators && !settings->allow_other)
        log_warning("the group %s cannot reach the mount: add allow_other", settings->operators);

    struct access *access = g_new(struct access, 1);
    *access = (struct access){
        .owner = geteuid(),
        .group = group,
        .has_operators = settings->operators != NULL,
        .names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return access;
}

void access_free(struct access *access)
{
    g_hash_table_unref(access->names);
    g_free(access);
}

static bool has_supplementary_group(fuse_req_t request, gid_t group)
{
    int room = 0;
    int count = USUAL_GROUP_COUNT;
    g_autofree gid_t *groups = NULL;
    while (count > room) {
        room = count;
        groups = g_renew(gid_t, groups, (size_t)room);
        count = fuse_req_getgroups(request, room, groups);
    }
    for (int i = 0; i < count; i++) {
        if (groups[i] == group)
            return true;
    }
    return false;
}

static bool is_operator(const struct access *access, fuse_req_t request)
{
    const struct fuse_ctx *caller = fuse_req_ctx(request);
    if (caller->uid == 0 || caller->uid == access->owner)
        return true;
    return access->has_operators &&
           (caller->gid == access->group || has_supplementary_group(request, access->group));
}

/* The mount's own user may read every entry, because the program that packs one runs as that user.
 */
static bool may_use_entry(const struct access *access, fuse_req_t request, const struct node *node,
                          int wanted)
{
    uid_t user = fuse_req_ctx(request)->uid;
    bool runnable = S_ISDIR(node->mode) || (node->mode & S_IXUSR);
    bool may_read = user == access->owner && !(wanted & W_OK);
    return (user == 0 || user == node->owner || may_read) && (runnable || !(wanted & X_OK));
}

static bool allows(mode_t bits, int wanted)
{
    return ((int)bits & wanted) == wanted;
}

int access_check(const struct mount *mount, fuse_req_t request, const struct node *node, int wanted)
{
    if ((wanted & W_OK) && mount->settings->read_only)
        return EROFS;
    if (inbox_contains(node))
        return may_use_entry(mount->access, request, node, wanted) ? 0 : EACCES;
    if (allows(node->mode, wanted))
        return 0;
    return allows(node->mode >> OWNER_SHIFT, wanted) && is_operator(mount->access, request)
               ? 0
               : EACCES;
}

void access_describe(const struct mount *mount, const struct node *node, struct stat *attributes)
{
    mode_t mode = node->mode;
    if (!inbox_contains(node) && !mount->access->has_operators && !(mode & S_IRWXO))
        mode &= ~(mode_t)S_IRWXG;
    attributes->st_mode = mode;
    attributes->st_uid = node->owner;
    attributes->st_gid = mount->access->group;
}

const char *access_user_name(struct access *access, uid_t user)
{
    char *name = g_hash_table_lookup(access->names, GUINT_TO_POINTER(user));
    if (name)
        return name;
    char buffer[PASSWD_ENTRY_BYTES];
    struct passwd entry;
    struct passwd *found = NULL;
    getpwuid_r(user, &entry, buffer, sizeof buffer, &found);
    name = found ? g_utf8_make_valid(found->pw_name, -1) : g_strdup_printf("%u", user);
    g_hash_table_insert(access->names, GUINT_TO_POINTER(user), name);
    return name;
}
