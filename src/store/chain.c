#include "topofs/store/chain.h"

#include "schemas.h"

#include "topofs/base/each.h"

#include <inttypes.h>

#define HEAD_OPENING "{\"chain\":"

enum {
    /* About what a node costs beside its data. */
    NODE_BYTES = 100,
    /* Any reader of JSON holds a number of this many bits exactly. */
    ID_BITS = 52,
};

struct chain_position chain_begin(void)
{
    uint64_t random = (uint64_t)g_random_int() << 32 | g_random_int();
    return (struct chain_position){ .id = 1 + (int64_t)(random >> (64 - ID_BITS)) };
}

size_t chain_part_cost(GBytes *patch)
{
    return NODE_BYTES + g_bytes_get_size(patch);
}

bool chain_has_room(struct chain_position at, size_t spare, GBytes *patch)
{
    return at.id != 0 && at.part < CHAIN_LAST_PART && chain_part_cost(patch) <= spare;
}

char *chain_part_path(const char *record_path, struct chain_position at)
{
    return g_strdup_printf(PARTS_OF "%s.%" PRId64 ".%03d", record_path, at.id, at.part);
}

static bool cut_number(char *text, int64_t least, int64_t most, gint64 *number)
{
    char *dot = strrchr(text, '.');
    if (dot)
        *dot = '\0';
    return dot && g_ascii_string_to_signed(dot + 1, 10, least, most, number, NULL);
}

char *chain_parse_path(const char *path, struct chain_position *at)
{
    if (!g_str_has_prefix(path, PARTS_OF))
        return NULL;
    g_autofree char *record_path = g_strdup(path + strlen(PARTS_OF));
    gint64 part = 0;
    gint64 id = 0;
    if (!cut_number(record_path, 0, CHAIN_LAST_PART, &part) ||
        !cut_number(record_path, 1, CODEC_LARGEST, &id) || !strchr(record_path, '/'))
        return NULL;
    *at = (struct chain_position){ id, (int)part };
    return g_steal_pointer(&record_path);
}

bool chain_continues(struct chain_position known, struct chain_position wanted)
{
    return known.id == wanted.id && known.part <= wanted.part;
}

void chain_list_parts(GPtrArray *paths, const char *record_path, struct chain_position known,
                      struct chain_position wanted)
{
    struct chain_position at = { wanted.id, chain_continues(known, wanted) ? known.part + 1 : 0 };
    for (; at.part <= wanted.part; at.part++)
        g_ptr_array_add(paths, chain_part_path(record_path, at));
}

static const struct codec_field chain_head_fields[] = {
    /* HEAD_OPENING needs this one to come first. */
    { "chain", AT(struct chain_head, last.id), INT64(1, CODEC_LARGEST), .required = true },
    { "part", AT(struct chain_head, last.part), INT(0, CHAIN_LAST_PART), .required = true },
    { "clock", AT(struct chain_head, beat.clock), TIME },
    { "orders-seq", AT(struct chain_head, beat.orders_seq), SEQ },
};

static const struct codec_schema chain_head_schema = { SCHEMA(struct chain_head, chain_head_fields),
                                                       .destroy = g_free };

GBytes *chain_head_encode(const struct chain_head *head)
{
    return codec_encode(&chain_head_schema, head);
}

bool chain_is_head(GBytes *bytes)
{
    size_t length = 0;
    const char *text = g_bytes_get_data(bytes, &length);
    return length >= strlen(HEAD_OPENING) && memcmp(text, HEAD_OPENING, strlen(HEAD_OPENING)) == 0;
}

bool chain_head_decode(GBytes *bytes, struct chain_head *head)
{
    if (!chain_is_head(bytes))
        return false;
    g_autofree struct chain_head *decoded = codec_decode(&chain_head_schema, bytes, NULL);
    if (decoded)
        *head = *decoded;
    return decoded != NULL;
}

char *chain_assignment_head_path(const char *topology_id, int64_t chain)
{
    g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, topology_id);
    return chain_part_path(path, (struct chain_position){ .id = chain });
}

static void follow_first_orders(struct orders *orders, bool strips)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct order, order, orders->workers) {
        const struct order *first = g_hash_table_lookup(firsts, order->topology_id);
        if (first)
            order->assignment_seq = strips ? 0 : first->assignment_seq;
        else
            g_hash_table_insert(firsts, order->topology_id, order);
    }
}

void chain_strip_orders(struct orders *orders)
{
    follow_first_orders(orders, true);
}

void chain_fill_orders(struct orders *orders)
{
    follow_first_orders(orders, false);
}
