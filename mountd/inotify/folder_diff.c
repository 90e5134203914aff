#include "folder_diff.h"

#include "notify.h"

struct folder_diff {
    struct node *folder;
    GString *text; /* the old text of each file, each ending with a NUL, in table order */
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

struct folder_diff *folder_diff_begin(struct node *folder, const struct view *before)
{
    struct folder_diff *diff = g_new(struct folder_diff, 1);
    *diff = (struct folder_diff){ folder, g_string_new(NULL) };
    g_autoptr(GString) content = g_string_new(NULL);
    for (const struct node_type *type = folder->type->children; type->name; type++) {
        append_content(g_string_truncate(content, 0), type, before);
        g_string_append_len(diff->text, content->str, (gssize)content->len + 1);
    }
    return diff;
}

void folder_diff_notify(struct folder_diff *diff, struct mount *mount, const struct view *after)
{
    const char *old = diff->text->str;
    g_autoptr(GString) content = g_string_new(NULL);
    for (const struct node_type *type = diff->folder->type->children; type->name; type++) {
        append_content(g_string_truncate(content, 0), type, after);
        if (strcmp(old, content->str) != 0)
            notify_row_change(mount, diff->folder, type);
        old = strchr(old, '\0') + 1;
    }
    folder_diff_free(diff);
}

void folder_diff_free(struct folder_diff *diff)
{
    g_string_free(diff->text, true);
    g_free(diff);
}
