#include "topofs/store/chain_reader.h"

void orders_reader_clear(struct orders_reader *reader)
{
    g_clear_pointer(&reader->orders, orders_free);
    reader->at = (struct chain_position){ 0 };
}

static bool apply_order_part(struct orders_reader *reader, GBytes *part, GError **damage)
{
    if (reader->orders) {
        reader->spare -= MIN(reader->spare, chain_part_cost(part));
        return orders_patch(reader->orders, part, damage);
    }
    reader->spare = g_bytes_get_size(part);
    reader->orders = orders_decode(part, damage);
    return reader->orders != NULL;
}

/* Gives ZK_NO_NODE for a missing part. Unless all goes well, the reader must be cleared. */
static enum zk_result read_order_parts(struct orders_reader *reader, struct zk *zk,
                                       const char *path, struct chain_position last,
                                       GError **damage)
{
    if (!chain_continues(reader->at, last))
        orders_reader_clear(reader);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    chain_list_parts(paths, path, reader->at, last);
    g_autoptr(GArray) parts = NULL;
    zk_get_many(zk, paths, false, &parts);
    for (guint i = 0; i < parts->len; i++) {
        const struct zk_node *part = &g_array_index(parts, struct zk_node, i);
        if (part->result != ZK_OK)
            return part->result;
        if (!apply_order_part(reader, part->data, damage)) {
            g_prefix_error(damage, "%s: ", (char *)paths->pdata[i]);
            return ZK_OK;
        }
    }
    reader->at = last;
    return ZK_OK;
}

enum zk_result orders_reader_read(struct orders_reader *reader, struct zk *zk, const char *path,
                                  struct orders **orders, GError **damage)
{
    /* A chain is deleted only once the node names another, so a second miss in one is damage. */
    for (int64_t incomplete = 0;;) {
        ZK_NODE node = { 0 };
        enum zk_result result = zk_get(zk, path, true, &node);
        reader->version = node.version;
        struct chain_head head = { 0 };
        if (result != ZK_OK || !chain_head_decode(node.data, &head)) {
            orders_reader_clear(reader);
            *orders = node.data ? orders_decode(node.data, damage) : NULL;
            return result;
        }
        if (head.last.id == incomplete) {
            fail(damage, FAULT_INVALID, "a part of it is missing from " FOLDER_ORDER_PARTS);
            return ZK_OK;
        }
        result = read_order_parts(reader, zk, path, head.last, damage);
        if (result == ZK_OK && !*damage) {
            *orders = orders_copy(reader->orders);
            chain_fill_orders(*orders);
            return ZK_OK;
        }
        orders_reader_clear(reader);
        if (result != ZK_NO_NODE)
            return result;
        incomplete = head.last.id;
    }
}

/* Returns where the next reader's parts begin. */
static guint apply_all_parts(struct orders_reader *reader, const GArray *parts, guint first)
{
    guint end = first + (guint)reader->at.part + 1;
    for (guint i = first; i < end && reader->at.id != 0; i++) {
        GBytes *part = g_array_index(parts, struct zk_node, i).data;
        if (!part || !apply_order_part(reader, part, NULL))
            orders_reader_clear(reader);
    }
    return end;
}

enum zk_result orders_read_many(struct zk *zk, const GPtrArray *paths, GArray **readers)
{
    *readers = g_array_new(false, true, sizeof(struct orders_reader));
    g_array_set_clear_func(*readers, (GDestroyNotify)orders_reader_clear);
    g_array_set_size(*readers, paths->len);
    g_autoptr(GArray) nodes = NULL;
    enum zk_result result = zk_get_many(zk, paths, false, &nodes);
    if (result != ZK_OK)
        return result;

    g_autoptr(GPtrArray) part_paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < paths->len; i++) {
        struct orders_reader *reader = &g_array_index(*readers, struct orders_reader, i);
        GBytes *node = g_array_index(nodes, struct zk_node, i).data;
        struct chain_head head = { 0 };
        if (node && chain_head_decode(node, &head))
            chain_list_parts(part_paths, paths->pdata[i], reader->at, head.last);
        else if (node)
            reader->orders = orders_decode(node, NULL);
        reader->at = head.last;
    }
    g_autoptr(GArray) parts = NULL;
    result = zk_get_many(zk, part_paths, false, &parts);
    for (guint i = 0, next = 0; result == ZK_OK && i < paths->len; i++) {
        struct orders_reader *reader = &g_array_index(*readers, struct orders_reader, i);
        if (reader->at.id != 0)
            next = apply_all_parts(reader, parts, next);
    }
    return result;
}

int64_t orders_node_seq(GBytes *node)
{
    struct chain_head head = { 0 };
    if (chain_head_decode(node, &head))
        return head.beat.orders_seq;
    SCOPED(orders) *orders = orders_decode(node, NULL);
    return orders ? orders->seq : UNKNOWN;
}

enum zk_result assignment_catch_up(struct assignment *assignment, struct zk *zk,
                                   const char *topology_id, GError **damage)
{
    struct chain_position *at = &assignment->chain;
    if (at->id == 0)
        return ZK_OK;
    g_autofree char *head_path = chain_assignment_head_path(topology_id, at->id);
    ZK_NODE node = { 0 };
    if (zk_get(zk, head_path, false, &node) != ZK_OK)
        return node.result;
    struct chain_head head = { 0 };
    if (!chain_head_decode(node.data, &head) || !chain_continues(*at, head.last)) {
        fail(damage, FAULT_INVALID, "%s is not the head of its chain", head_path);
        return ZK_OK;
    }
    g_autofree char *path = layout_path(FOLDER_ASSIGNMENTS, topology_id);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    chain_list_parts(paths, path, *at, head.last);
    g_autoptr(GArray) parts = NULL;
    zk_get_many(zk, paths, false, &parts);
    for (guint i = 0; i < parts->len; i++, at->part++) {
        const struct zk_node *part = &g_array_index(parts, struct zk_node, i);
        if (part->result != ZK_OK || !assignment_patch(assignment, part->data, damage))
            return part->result;
    }
    return ZK_OK;
}
