/* A topology's components, as a sorted array. */
#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/shared_text.h"
#include "topofs/base/text.h"
#include "topofs/spec/spec.h"

bool component_name_is_valid(const char *name)
{
    return text_is_word(name, "", LIMIT_COMPONENT_NAME);
}

static void free_component(void *item)
{
    struct component *component = item;
    shared_text_unref(component->name);
    g_free(component);
}

GPtrArray *components_new(void)
{
    return g_ptr_array_new_with_free_func(free_component);
}

void components_add(GPtrArray *components, const char *name, int executors, int tasks)
{
    guint at = components->len;
    for (; at > 0; at--) {
        const struct component *before = components->pdata[at - 1];
        if (g_ascii_strcasecmp(before->name, name) <= 0)
            break;
    }
    struct component component = { shared_text_of(name), executors, tasks };
    g_ptr_array_insert(components, (int)at, g_memdup2(&component, sizeof component));
}

GPtrArray *components_copy(const GPtrArray *components)
{
    GPtrArray *copy = components_new();
    EACH (const struct component, component, components)
        components_add(copy, component->name, component->executors, component->tasks);
    return copy;
}

struct component *components_find(const GPtrArray *components, const char *name)
{
    EACH (struct component, component, components) {
        if (g_ascii_strcasecmp(component->name, name) == 0)
            return component;
    }
    return NULL;
}
