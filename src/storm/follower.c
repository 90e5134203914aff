#include "follower.h"

#include "mirror/publish.h"
#include "topofs/base/each.h"
#include "topofs/base/log.h"

void storm_follower_init(struct storm_follower *follower, const struct storm_access *access,
                         struct mailbox *cancel, struct mailbox *updates)
{
    follower->mirror = storm_mirror_new(access->settings, access->source);
    follower->updates = updates;
    if (access->zk)
        zk_follower_init(&follower->zk, access->zk, follower->mirror);
    else
        nimbus_follower_init(&follower->nimbus, access, cancel, follower->mirror);
}

static bool uses_zk(const struct storm_follower *follower)
{
    return !follower->mirror->from_nimbus_alone;
}

void storm_follower_clear(struct storm_follower *follower)
{
    if (uses_zk(follower))
        zk_follower_clear(&follower->zk);
    else
        nimbus_follower_clear(&follower->nimbus);
    storm_mirror_free(follower->mirror);
}

bool storm_follower_load(struct storm_follower *follower, GError **error)
{
    return uses_zk(follower) ? zk_follower_load(&follower->zk, error)
                             : nimbus_follower_load(&follower->nimbus, error);
}

bool storm_follower_step(struct storm_follower *follower, GError **error)
{
    return uses_zk(follower) ? zk_follower_step(&follower->zk, error)
                             : nimbus_follower_step(&follower->nimbus, error);
}

bool storm_follower_catch_up(struct storm_follower *follower, const char *id, GError **error)
{
    return uses_zk(follower) ? zk_follower_catch_up(&follower->zk, id, error)
                             : nimbus_follower_catch_up(&follower->nimbus, id, error);
}

msec storm_follower_due(const struct storm_follower *follower)
{
    return uses_zk(follower) ? zk_follower_due(&follower->zk)
                             : nimbus_follower_due(&follower->nimbus);
}

void storm_follower_publish(struct storm_follower *follower)
{
    struct storm_mirror *mirror = follower->mirror;
    EACH (const char, warning, mirror->warnings)
        log_warning("%s", warning);
    g_ptr_array_set_size(mirror->warnings, 0);

    struct update *update = storm_publish_changes(mirror);
    if (update)
        mailbox_post(follower->updates, update);
}
