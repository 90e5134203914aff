#include "split_executors.h"

static int compare_executors(const void *left, const void *right)
{
    const struct executor *a = left;
    const struct executor *b = right;
    if (a->component != b->component)
        return a->component - b->component;
    return a->first != b->first ? a->first - b->first : a->last - b->last;
}

bool executors_equal(const GArray *a, const GArray *b)
{
    return a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(struct executor)) == 0);
}

/* Contiguous runs, the longer ones first. */
static GArray *cut_tasks(const GPtrArray *components)
{
    GArray *deck = g_array_new(false, false, sizeof(struct executor));
    for (int index = 0; index < (int)components->len; index++) {
        const struct component *component = components->pdata[index];
        for (int i = 0, first = 0; i < component->executors; i++) {
            int size = component->tasks / component->executors +
                       (i < component->tasks % component->executors);
            struct executor executor = { index, first, first + size - 1 };
            g_array_append_val(deck, executor);
            first += size;
        }
    }
    return deck;
}

/* Its index in the deck, or -1. */
static int find_in(GArray *deck, const struct executor *executor)
{
    guint index = 0;
    return g_array_binary_search(deck, executor, compare_executors, &index) ? (int)index : -1;
}

static void discard_stale(GArray *deck, struct hand *hand, bool *dealt)
{
    for (guint i = hand->executors->len; i-- > 0;) {
        int index = find_in(deck, &g_array_index(hand->executors, struct executor, i));
        if (index >= 0 && !dealt[index]) {
            dealt[index] = true;
            continue;
        }
        g_array_remove_index(hand->executors, i);
        hand->restarting = true;
    }
}

/* Who should have one more than `even`: lower is sooner, so that as few as possible change. */
static int claim_to_extra(const struct hand *hand, guint even)
{
    guint size = hand->executors->len;
    if (size == even + 1)
        return 0;
    if (size > even)
        return 1;
    return hand->restarting || size < even ? 2 : 3;
}

static void set_quotas(struct hand *hands, guint count, guint total)
{
    guint even = total / count;
    guint extras = total % count;
    for (guint i = 0; i < count; i++)
        hands[i].quota = even;
    for (int claim = 0; extras > 0; claim++) {
        for (guint i = 0; i < count && extras > 0; i++) {
            if (claim_to_extra(&hands[i], even) == claim) {
                hands[i].quota++;
                extras--;
            }
        }
    }
}

/* Keeps evenly spaced ones, from an offset that varies, so that every component gives some up. */
static void trim(GArray *deck, struct hand *hand, guint offset, bool *dealt)
{
    guint size = hand->executors->len;
    if (size <= hand->quota)
        return;
    guint kept = 0;
    for (guint i = 0; i < size; i++) {
        struct executor executor = g_array_index(hand->executors, struct executor, i);
        if (kept < hand->quota && i == (kept * size + offset % size) / hand->quota)
            g_array_index(hand->executors, struct executor, kept++) = executor;
        else
            dealt[find_in(deck, &executor)] = false;
    }
    g_array_set_size(hand->executors, kept);
}

void deal_executors(const GPtrArray *components, struct hand *hands, guint count)
{
    if (count == 0)
        return;
    g_autoptr(GArray) deck = cut_tasks(components);
    g_autofree bool *dealt = g_new0(bool, deck->len + 1);
    for (guint i = 0; i < count; i++)
        discard_stale(deck, &hands[i], dealt);
    set_quotas(hands, count, deck->len);
    for (guint i = 0; i < count; i++)
        trim(deck, &hands[i], i * hands[i].quota, dealt);

    for (guint card = 0, turn = 0; card < deck->len; card++) {
        if (dealt[card])
            continue;
        while (hands[turn].executors->len >= hands[turn].quota)
            turn = (turn + 1) % count;
        g_array_append_val(hands[turn].executors, g_array_index(deck, struct executor, card));
        turn = (turn + 1) % count;
    }
    for (guint i = 0; i < count; i++)
        g_array_sort(hands[i].executors, compare_executors);
}
