/* A simulated supervisor's data folders and leases, and what makes it put off a start. */
#include "world.h"

#include "../../src/supervisor/start_wait.h"

void folders_follow_orders(struct node *node)
{
    EACH (const struct data_folder, folder, node->orders->folders) {
        struct data_folder *found =
            data_folders_find(node->folders, folder->topology, folder->worker);
        if (folder->state == DATA_PLANNED && !found)
            data_folders_add(node->folders, folder)->state = DATA_BOUND;
        else if (folder->state == DATA_DISCARDED && data_folders_contain(node->folders, folder))
            g_ptr_array_remove(node->folders, found);
    }
}

static bool lacks_folder(const struct node *node, const struct order *order)
{
    g_autofree char *name = topology_name_of(order->topology_id);
    struct data_folder wanted = { name, order->worker, .id = order->data_id };
    return order->data_id && !data_folders_contain(node->folders, &wanted);
}

static bool may_begin_lease(const struct node *node, const struct order *order)
{
    return sim.now >= start_wait_for_lease(order, node->orders->is_only_host, node->joined);
}

bool node_must_wait(const struct node *node, const struct order *order)
{
    if ((lacks_folder(node, order) && world.planted != PLANTED_EMPTY_FOLDER) ||
        (order->lease && !may_begin_lease(node, order)))
        return true;
    g_autoptr(GArray) others = g_array_new(false, false, sizeof(struct order));
    EACH (const struct process, process, node->processes)
        g_array_append_val(others, process->order);
    g_autofree char *wait = start_wait_for_others(order, others, node->capacity);
    return wait && world.planted != PLANTED_NO_START_WAIT;
}

static bool has_leases(const struct node *node)
{
    bool found = false;
    EACH (const struct order, order, node->orders->workers)
        found |= order->lease > 0;
    return found;
}

static bool commit_renewal(const struct node *node)
{
    g_autofree char *orders = layout_path(FOLDER_ORDERS, node->id);
    g_autofree char *path = layout_path(FOLDER_LEASES, node->id);
    g_autoptr(GBytes) data = renewal_encode(sim.now);
    if (!ensemble_get(FOLDER_LEASES, LATEST))
        zk_commit(node->zk, &(struct zk_op){ ZK_CREATE, .path = FOLDER_LEASES }, 1, NULL);
    struct zk_op ops[] = {
        { ZK_CHECK, orders, NULL, node->orders_version },
        { ensemble_get(path, LATEST) ? ZK_SET : ZK_CREATE, path, data, ZK_ANY_VERSION },
    };
    return zk_commit(node->zk, ops, G_N_ELEMENTS(ops), NULL) == ZK_OK;
}

void node_renew_leases(struct node *node)
{
    if (!node->orders || !has_leases(node) || !commit_renewal(node))
        return;
    EACH (const struct order, order, node->orders->workers) {
        EACH (struct process, process, node->processes) {
            if (order->lease && order->port == process->order.port &&
                order->generation == process->order.generation &&
                (sim.now < process->lease_end || may_begin_lease(node, order)))
                process->lease_end = sim.now + order->lease;
        }
    }
}
