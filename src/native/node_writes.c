#include "node_writes.h"

void node_write_free(struct node_write *write)
{
    g_free(write->path);
    g_bytes_unref(write->data);
    g_free(write);
}

GPtrArray *node_writes_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)node_write_free);
}

void node_writes_add(GPtrArray *writes, char *path, GBytes *data, bool existed, bool journaled)
{
    struct node_write *write = g_new(struct node_write, 1);
    *write = (struct node_write){ path, data, existed, journaled };
    g_ptr_array_add(writes, write);
}

/* A batch turns a set that finds no node into a create. */
void node_writes_add_folder(GPtrArray *writes, const char *folder)
{
    node_writes_add(writes, g_strdup(folder), g_bytes_new_static("", 0), true, false);
}
