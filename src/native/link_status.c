#include "link_status.h"

void link_status_init(struct link_status *status, struct mailbox *updates)
{
    *status = (struct link_status){ .updates = updates, .leaderless_since = clock_steady() };
}

void link_status_destroy(struct link_status *status)
{
    g_free(status->link.leader);
    g_free(status->trouble);
}

static bool links_equal(const struct link *a, const struct link *b)
{
    return a->connected == b->connected && a->role == b->role && a->loading == b->loading &&
           a->tls == b->tls && a->cert_expires == b->cert_expires &&
           a->server_cert_expires == b->server_cert_expires && g_strcmp0(a->leader, b->leader) == 0;
}

void link_status_set(struct link_status *status, const struct link *link, const char *trouble)
{
    status->leaderless_since = link->leader ? NEVER : MIN(status->leaderless_since, clock_steady());
    if (links_equal(link, &status->link) && g_strcmp0(trouble, status->trouble) == 0)
        return;

    g_free(status->link.leader);
    g_free(status->trouble);
    status->link = *link;
    status->link.leader = g_strdup(link->leader);
    status->trouble = g_strdup(trouble);

    struct update *update = update_new(UPDATE_LINK);
    update->link = *link;
    update->link.leader = g_strdup(link->leader);
    update->message = g_strdup(trouble);
    mailbox_post(status->updates, update);
}
