#include "help.h"

#include "../fs/handle.h"

static const struct line {
    unsigned feature;
    const char *text;
} files[] = {
    { 0, "index, index.json, cluster, events, " },
    { FEATURE_AUDIT, "audit, " },
    { 0, "metrics   the whole cluster\n" },
    { 0, "topologies/NAME/    status health assignment heartbeat info errors events" },
    { FEATURE_SUBMIT, " spec" },
    { FEATURE_VERSIONS, " versions" },
    { FEATURE_LOGS, " logs/" },
    { 0, "\nsupervisors/ID/     status info workers\n" },
    { 0, "wait/topologies/NAME/CONDITION   blocks until a status, healthy" },
    { FEATURE_VERSIONS, ", deployed" },
    { 0, " or removed\n" },
    { 0, "wait/supervisors/ID/STATUS       blocks until up" },
    { FEATURE_DRAIN, ", draining, drained" },
    { 0, " or lost\n" },
    { FEATURE_SUBMIT, "inbox/              NAME.ini, or NAME/ with topology.ini and its files\n" },
    { 0, "\nWrite a command to `control`, or without NAME to the `control` in a folder,\n"
         "and read that file for the outcome. Each also takes --reason TEXT.\n" },
};

static const char first_topology[] =
    "\nA first topology:\n"
    "  echo 'command = python3 -m http.server -b 127.0.0.1 $TOPOFS_PORT' > inbox/web.ini\n"
    "  echo 'submit web' > control\n"
    "  cat wait/topologies/web/healthy topologies/web/assignment\n";

static void append_help(GString *out, const struct backend_kind *kind)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if ((files[i].feature & kind->features) == files[i].feature)
            g_string_append(out, files[i].text);
    }
    command_describe(CONTROL_ROOT, kind->verbs, out);
    if (kind->features & FEATURE_SUBMIT)
        g_string_append(out, first_topology);
}

static size_t help_size(struct mount *mount, G_GNUC_UNUSED struct node *node)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_help(text, mount->backend_kind);
    return text->len;
}

static int open_help(struct handle *handle)
{
    append_help(handle->text, handle->mount->backend_kind);
    return 0;
}

const struct node_ops help_file = {
    .size = help_size,
    .open = open_help,
    .read = handle_read_result,
};
