#include "restore_guard.h"

#include "topofs/base/files.h"
#include "topofs/store/layout.h"

#include <unistd.h>

#define FOLLOWED_FILE "followed"
#define REFUSED_FILE "refused"

static void remember(struct orders **copy, const struct orders *orders)
{
    g_clear_pointer(copy, orders_free);
    *copy = orders_new();
    (*copy)->cluster = g_strdup(orders->cluster);
    (*copy)->seq = orders->seq;
    (*copy)->term = orders->term;
    (*copy)->writer = g_strdup(orders->writer);
    (*copy)->resume_seq = orders->resume_seq;
}

static bool same_cluster(const struct orders *a, const struct orders *b)
{
    return strcmp(a->cluster, b->cluster) == 0;
}

/*
 * A restored cluster's seq may have caught up with ours. It still shows, because another writer
 * then leads in a term that we have already seen, or in one that began before our orders were made.
 */
static bool goes_back(const struct orders *followed, const struct orders *orders)
{
    bool is_rival = orders->term <= followed->term ||
                    (orders->term_seq != 0 && orders->term_seq <= followed->seq);
    return orders->seq < followed->seq ||
           (is_rival && strcmp(orders->writer, followed->writer) != 0);
}

static enum hold find_hold(const struct restore_guard *guard, const struct orders *orders)
{
    const struct orders *refused = guard->refused;
    bool was_refused = refused && same_cluster(refused, orders);
    if (was_refused && orders->resume_seq > refused->resume_seq)
        return HOLD_NONE;
    if (!same_cluster(guard->followed, orders))
        return HOLD_OTHER_CLUSTER;
    return was_refused || goes_back(guard->followed, orders) ? HOLD_OLDER_ORDERS : HOLD_NONE;
}

enum hold restore_guard_judge(struct restore_guard *guard, const struct orders *orders,
                              bool has_workers)
{
    enum hold hold = guard->followed && has_workers ? find_hold(guard, orders) : HOLD_NONE;
    if (hold == HOLD_NONE) {
        remember(&guard->followed, orders);
        g_clear_pointer(&guard->refused, orders_free);
    } else {
        remember(&guard->refused, orders);
    }
    return hold;
}

static struct orders *load(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    size_t length = 0;
    if (!g_file_get_contents(path, &text, &length, NULL))
        return NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, length);
    return orders_decode(bytes, NULL);
}

void restore_guard_load(struct restore_guard *guard, const char *folder)
{
    guard->followed = load(folder, FOLLOWED_FILE);
    guard->refused = load(folder, REFUSED_FILE);
}

/* There is no fsync, because after a power cut there are no workers to protect. */
static bool save(const struct orders *orders, const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    if (!orders) {
        unlink(path);
        return true;
    }
    g_autoptr(GBytes) bytes = orders_encode(orders);
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return files_replace(path, text, 0600, false, error);
}

bool restore_guard_save(const struct restore_guard *guard, const char *folder, GError **error)
{
    return save(guard->followed, folder, FOLLOWED_FILE, error) &&
           save(guard->refused, folder, REFUSED_FILE, error);
}

void restore_guard_clear(struct restore_guard *guard)
{
    g_clear_pointer(&guard->followed, orders_free);
    g_clear_pointer(&guard->refused, orders_free);
}
