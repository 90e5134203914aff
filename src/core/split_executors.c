/*
 * Splits the executors evenly among the workers, and moves as few as it can: a worker whose
 * executors change must restart.
 */
#include "split_executors.h"

static int compare_executors(const void *left, const void *right)
{
    const struct executor *a = left;
    const struct executor *b = right;
    if (a->component != b->component)
        return a->component - b->component;
    return a->first != b->first ? a->first - b->first : a->last - b->last;
}

/* Each executor is a contiguous run of tasks. Within a component, the longer runs come first. */
static GArray *make_executors(const GPtrArray *components)
{
    GArray *all = g_array_new(false, false, sizeof(struct executor));
    for (int index = 0; index < (int)components->len; index++) {
        const struct component *component = components->pdata[index];
        for (int i = 0, first = 0; i < component->executors; i++) {
            int size = component->tasks / component->executors +
                       (i < component->tasks % component->executors);
            struct executor executor = { index, first, first + size - 1 };
            g_array_append_val(all, executor);
            first += size;
        }
    }
    return all;
}

/* The executor's index in `all`, or -1. */
static int index_of(GArray *all, const struct executor *executor)
{
    guint index = 0;
    return g_array_binary_search(all, executor, compare_executors, &index) ? (int)index : -1;
}

/* Drops the executors that no longer exist, or that another share has already taken. */
static void drop_stale(GArray *all, struct executor_share *share, bool *taken)
{
    for (guint i = share->executors->len; i-- > 0;) {
        int index = index_of(all, &g_array_index(share->executors, struct executor, i));
        if (index >= 0 && !taken[index]) {
            taken[index] = true;
            continue;
        }
        g_array_remove_index(share->executors, i);
        share->restarting = true;
    }
}

/*
 * When the executors do not divide evenly, some workers get `even` + 1. The lowest ranks get those
 * extras, in an order that changes the fewest workers.
 */
static int rank_for_extra(const struct executor_share *share, guint even)
{
    guint size = share->executors->len;
    if (size == even + 1)
        return 0;
    if (size > even)
        return 1;
    return share->restarting || size < even ? 2 : 3;
}

static void set_quotas(struct executor_share *shares, guint count, guint total)
{
    guint even = total / count;
    guint extras = total % count;
    for (guint i = 0; i < count; i++)
        shares[i].quota = even;
    for (int rank = 0; extras > 0; rank++) {
        for (guint i = 0; i < count && extras > 0; i++) {
            if (rank_for_extra(&shares[i], even) == rank) {
                shares[i].quota++;
                extras--;
            }
        }
    }
}

/*
 * Gives up the executors beyond the quota. It keeps evenly spaced ones, from an offset that differs
 * for each worker, so that every component gives some up.
 */
static void trim_to_quota(GArray *all, struct executor_share *share, guint offset, bool *taken)
{
    guint size = share->executors->len;
    if (size <= share->quota)
        return;
    guint kept = 0;
    for (guint i = 0; i < size; i++) {
        struct executor executor = g_array_index(share->executors, struct executor, i);
        if (kept < share->quota && i == (kept * size + offset % size) / share->quota)
            g_array_index(share->executors, struct executor, kept++) = executor;
        else
            taken[index_of(all, &executor)] = false;
    }
    g_array_set_size(share->executors, kept);
}

void split_executors(const GPtrArray *components, struct executor_share *shares, guint count)
{
    if (count == 0)
        return;
    g_autoptr(GArray) all = make_executors(components);
    g_autofree bool *taken = g_new0(bool, all->len + 1);
    for (guint i = 0; i < count; i++)
        drop_stale(all, &shares[i], taken);
    set_quotas(shares, count, all->len);
    for (guint i = 0; i < count; i++)
        trim_to_quota(all, &shares[i], i * shares[i].quota, taken);

    for (guint next = 0, turn = 0; next < all->len; next++) {
        if (taken[next])
            continue;
        while (shares[turn].executors->len >= shares[turn].quota)
            turn = (turn + 1) % count;
        g_array_append_val(shares[turn].executors, g_array_index(all, struct executor, next));
        turn = (turn + 1) % count;
    }
    for (guint i = 0; i < count; i++) {
        g_assert(shares[i].executors->len == shares[i].quota);
        g_array_sort(shares[i].executors, compare_executors);
    }
}
