#include "folder_diff.h"

struct changes {
    const struct node *folder;
    GString *text; /* each file's, ending with a NUL, in the order of the table */
};

static void append_content(GString *out, const struct node_type *type, const struct view *view)
{
    if (type->summary)
        type->summary(out, view);
    else if (type->listing)
        listing_excerpt(out, type->listing, view);
    else if (type->render)
        type->render(out, view);
}

struct changes *changes_begin(const struct node *folder, const struct view *before)
{
    struct changes *changes = g_new(struct changes, 1);
    *changes = (struct changes){ folder, g_string_new(NULL) };
    g_autoptr(GString) content = g_string_new(NULL);
    for (const struct node_type *type = folder->type->children; type->name; type++) {
        append_content(g_string_truncate(content, 0), type, before);
        g_string_append_len(changes->text, content->str, (gssize)content->len + 1);
    }
    return changes;
}

void changes_publish(struct changes *changes, struct mount *mount, const struct view *after)
{
    const char *old = changes->text->str;
    g_autoptr(GString) content = g_string_new(NULL);
    for (const struct node_type *type = changes->folder->type->children; type->name; type++) {
        append_content(g_string_truncate(content, 0), type, after);
        struct node *file = node_child(changes->folder, type->name);
        if (file && strcmp(old, content->str) != 0)
            node_changed(mount, file);
        old = strchr(old, '\0') + 1;
    }
    changes_free(changes);
}

void changes_free(struct changes *changes)
{
    g_string_free(changes->text, true);
    g_free(changes);
}
