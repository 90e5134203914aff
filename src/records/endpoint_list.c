/* The stored list of a topology's endpoints, and the file that a supervisor makes of it. */
#include "topofs/records/records.h"

#include "topofs/base/each.h"
#include "topofs/model/endpoint.h"

static void free_endpoint(void *item)
{
    struct endpoint *endpoint = item;
    g_free(endpoint->host);
    g_free(endpoint);
}

struct endpoint_list *endpoint_list_new(void)
{
    struct endpoint_list *list = g_new(struct endpoint_list, 1);
    list->endpoints = g_ptr_array_new_with_free_func(free_endpoint);
    return list;
}

void endpoint_list_free(struct endpoint_list *list)
{
    if (!list)
        return;
    g_ptr_array_unref(list->endpoints);
    g_free(list);
}

struct endpoint *endpoint_list_add(struct endpoint_list *list)
{
    struct endpoint *endpoint = g_new0(struct endpoint, 1);
    g_ptr_array_add(list->endpoints, endpoint);
    return endpoint;
}

static bool has_line(const char *text, const char *line)
{
    for (const char *at = text; (at = strstr(at, line)); at++) {
        if (at == text || at[-1] == '\n')
            return true;
    }
    return false;
}

char *endpoint_list_text(const struct endpoint_list *list, const char *last_text)
{
    GString *text = g_string_new(NULL);
    EACH (const struct endpoint, endpoint, list->endpoints) {
        size_t start = text->len;
        endpoint_append(text, endpoint->host, endpoint->port);
        if (endpoint->unheard && last_text && !has_line(last_text, text->str + start))
            g_string_truncate(text, start);
    }
    return g_string_free(text, false);
}
