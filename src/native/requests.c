#include "requests.h"

#include "topofs/base/each.h"

void forwarded_request_free(struct forwarded_request *request)
{
    g_free(request->name);
    g_clear_pointer(&request->command, command_free);
    g_clear_error(&request->error);
    g_free(request);
}

static int compare_ages(const void *a, const void *b, G_GNUC_UNUSED void *unused)
{
    int64_t left = ((const struct forwarded_request *)a)->created;
    int64_t right = ((const struct forwarded_request *)b)->created;
    return (left > right) - (left < right);
}

/* Several requests must be read, since only their nodes tell their order. */
static bool take_from_name(const GPtrArray *names, GQueue *requests)
{
    g_autoptr(GBytes) bytes = names->len == 1 ? request_from_name(names->pdata[0]) : NULL;
    struct command *command = bytes ? request_decode(bytes, NULL) : NULL;
    if (!command)
        return false;
    struct forwarded_request *request = g_new(struct forwarded_request, 1);
    *request = (struct forwarded_request){ .name = g_strdup(names->pdata[0]), .command = command };
    g_queue_push_tail(requests, request);
    return true;
}

bool requests_read(struct session *session, GQueue *requests)
{
    g_assert(!requests->head);
    g_autoptr(GPtrArray) names = session_list(session, FOLDER_REQUESTS, true);
    if (!names)
        return false;
    if (take_from_name(names, requests))
        return true;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    EACH (const char, name, names)
        g_ptr_array_add(paths, layout_path(FOLDER_REQUESTS, name));
    g_autoptr(GArray) nodes = session_get_many(session, paths, false);
    if (!nodes)
        return false;

    for (guint i = 0; i < nodes->len; i++) {
        const struct zk_node *node = &g_array_index(nodes, struct zk_node, i);
        if (!node->data)
            continue;
        struct forwarded_request *request = g_new0(struct forwarded_request, 1);
        request->name = g_strdup(names->pdata[i]);
        request->created = node->created;
        request->command = request_decode(node->data, &request->error);
        g_queue_push_tail(requests, request);
    }
    g_queue_sort(requests, compare_ages, NULL);
    return true;
}
