#include "help.h"

#include "../fs/handle.h"

enum {
    SCREEN_WIDTH = 100
};

static const struct help_part {
    unsigned feature; /* the part is left out unless the back end has this */
    const char *text;
} parts[] = {
    { 0, "A read of wait/topologies/NAME/WORD blocks until WORD holds: active, inactive, "
         "rebalancing, killed,\n  healthy" },
    { FEATURE_VERSIONS, ", canary, deployed" },
    { FEATURE_JOBS, ", finished" },
    { 0, " or removed. A supervisor's has up" },
    { FEATURE_DRAIN, ", draining, drained" },
    { 0, " and lost.\n"
         "Write one of these commands to `control`, and read `control` for the outcome. In a "
         "folder's, leave\nout its name. Each takes --reason TEXT, and --dry-run, which only "
         "shows what it would do.\n" },
};

static const char first_topology[] =
    "Submit takes inbox/NAME.ini, or NAME/ or NAME.tar.gz with topology.ini in it. "
    "A first topology:\n"
    "  echo 'command = python3 -m http.server -b 127.0.0.1 $TOPOFS_PORT' > inbox/web.ini\n"
    "  echo 'submit web' > control && cat wait/topologies/web/healthy topologies/web/assignment\n";

static const char first_jar[] =
    "Submit takes inbox/NAME/ with a jar and a topology.ini in it, and needs the setting "
    "storm-home:\n"
    "  mkdir inbox/words && cp words.jar inbox/words/\n"
    "  printf 'jar = words.jar\\nmain = com.example.Words\\nargs = words\\n' > "
    "inbox/words/topology.ini\n"
    "  echo 'submit words' > control; cat control\n";

/* Appends a sentence that names what is in a folder of this type, wrapped to the screen. */
static void append_contents(GString *out, const struct mount *mount, const char *folder,
                            const struct node_type *type)
{
    size_t line_start = out->len;
    g_string_append_printf(out, "%s has", folder);
    for (const struct node_type *child = type->children; child->name; child++) {
        if (!mount_has_feature(mount, child->feature))
            continue;
        g_autofree char *word =
            g_strconcat(" ", child->name, S_ISDIR(child->mode) ? "/," : ",", NULL);
        if (out->len - line_start + strlen(word) > SCREEN_WIDTH) {
            line_start = out->len + 1;
            g_string_append(out, "\n ");
        }
        g_string_append(out, word);
    }
    g_string_append(g_string_truncate(out, out->len - strlen(",")), ".\n");
}

static void append_help(GString *out, const struct mount *mount)
{
    append_contents(out, mount, "This folder shows a cluster, and", mount->root->type);
    append_contents(out, mount, "Each topologies/NAME/", mount->topologies->type->child_type);
    append_contents(out, mount, "Each supervisors/ID/", mount->supervisors->type->child_type);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (mount_has_feature(mount, parts[i].feature))
            g_string_append(out, parts[i].text);
    }
    command_describe(CONTROL_ROOT, mount->backend_kind->verbs, out);
    g_string_append(out, mount_has_feature(mount, FEATURE_JARS) ? first_jar : first_topology);
}

static size_t help_size(struct mount *mount, G_GNUC_UNUSED struct node *node)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_help(text, mount);
    return text->len;
}

static int open_help(struct handle *handle)
{
    append_help(handle->text, handle->mount);
    return 0;
}

const struct node_ops help_file = {
    .size = help_size,
    .open = open_help,
    .read = handle_read_result,
};
