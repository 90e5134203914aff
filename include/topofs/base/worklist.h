/* A first-in, first-out set of strings: adding one that already waits changes nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct worklist {
    GQueue order;
    GHashTable *members;
};

void worklist_init(struct worklist *list);
void worklist_destroy(struct worklist *list);

void worklist_add(struct worklist *list, const char *key);
/* The oldest key, which the caller frees, or NULL. */
char *worklist_take(struct worklist *list);
void worklist_clear(struct worklist *list);
bool worklist_is_empty(const struct worklist *list);
guint worklist_length(const struct worklist *list);
