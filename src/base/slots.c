/* Lists of ports, as in the `slots` setting. settings.h declares these functions. */
#include "topofs/base/limits.h"
#include "topofs/base/settings.h"
#include "topofs/base/text.h"

#include <stdlib.h>

static int compare_ports(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool add_range(GArray *slots, const char *range, GError **error)
{
    g_auto(GStrv) ends = g_strsplit(range, "-", 2);
    int first = 0;
    int last = 0;
    if (!text_parse_count(ends[0], 1, LIMIT_PORT, &first, NULL) ||
        !text_parse_count(ends[1] ? ends[1] : ends[0], first, LIMIT_PORT, &last, NULL))
        return fail(error, FAULT_INVALID, "\"%s\" is not a port or a range such as 7700-7715",
                    range);
    if ((int)slots->len + last - first >= LIMIT_SLOTS)
        return fail(error, FAULT_TOO_BIG, "over the limit of %d slots", LIMIT_SLOTS);
    for (int port = first; port <= last; port++)
        g_array_append_val(slots, port);
    return true;
}

GArray *slots_parse(const char *text, GError **error)
{
    g_autoptr(GString) tight = g_string_new(text);
    while (g_string_replace(tight, " -", "-", 0) + g_string_replace(tight, "- ", "-", 0) > 0)
        continue;

    g_autoptr(GArray) slots = g_array_new(false, false, sizeof(int));
    g_auto(GStrv) ranges = g_strsplit_set(tight->str, ", \t", -1);
    for (char **range = ranges; *range; range++) {
        if (**range && !add_range(slots, *range, error))
            return NULL;
    }
    g_array_sort(slots, compare_ports);
    for (guint i = 1; i < slots->len; i++) {
        if (g_array_index(slots, int, i) == g_array_index(slots, int, i - 1)) {
            fail(error, FAULT_INVALID, "port %d is listed twice", g_array_index(slots, int, i));
            return NULL;
        }
    }
    return g_steal_pointer(&slots);
}

char *slots_format(const GArray *slots)
{
    GString *out = g_string_new(NULL);
    for (guint i = 0; i < slots->len; i++) {
        int first = g_array_index(slots, int, i);
        int last = first;
        for (; i + 1 < slots->len && g_array_index(slots, int, i + 1) == last + 1; i++)
            last++;
        g_string_append_printf(out, "%s%d", out->len ? "," : "", first);
        if (last > first)
            g_string_append_printf(out, "-%d", last);
    }
    return g_string_free(out, false);
}

bool slots_contain(const GArray *slots, int port)
{
    return slots->len > 0 && bsearch(&port, slots->data, slots->len, sizeof port, compare_ports);
}

bool slots_equal(const GArray *a, const GArray *b)
{
    return a->len == b->len && (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(int)) == 0);
}
