#include "tree.h"

#include "audit.h"
#include "config.h"
#include "control.h"
#include "eventlog.h"
#include "help.h"
#include "inbox.h"
#include "logs.h"
#include "specs.h"
#include "state_file.h"
#include "usage.h"
#include "wait.h"

#define FOLDER (S_IFDIR | 0755)
#define PRIVATE_FOLDER (S_IFDIR | 0750)
#define PUBLIC (S_IFREG | 0444)
#define PRIVATE (S_IFREG | 0440)
#define CONTROL (S_IFREG | 0660)
#define SCRATCH (S_IFDIR | 01770)

static const struct node_ops plain_folder = { 0 };
static const struct node_ops late_folder = { .fill = node_add_late_children };

/*
 * To add a file, add a row here and write its `render` function in src/view. Its size, its inotify
 * events and its mention in `help` then need no more code. fs/node.h explains the columns. Watchers
 * are told of changes in the order of the rows.
 */
/* clang-format off */
static const struct node_type topology_files[] = {
    { "endpoints",   PUBLIC,  &state_file,          .render = view_endpoints,  .may_be_empty = true, .feature = FEATURE_ENDPOINTS },
    { "status",      PUBLIC,  &state_file,          .render = view_status },
    { "health",      PUBLIC,  &state_file,          .render = view_health,     .shows_health = true },
    { "assignment",  PUBLIC,  &state_file,          .render = view_assignment, .may_be_empty = true },
    { "heartbeat",   PUBLIC,  &state_file,          .render = view_heartbeat,  .may_be_empty = true, .uses_clock = true, .is_early = true },
    { "info",        PUBLIC,  &state_file,          .render = view_info,       .shows_health = true, .uses_clock = true },
    { "info.json",   PUBLIC,  &state_file,          .render = view_info_json,  .shows_health = true, .uses_clock = true, .summary = view_json_summary },
    { "errors",      PRIVATE, &state_file,          .render = view_errors,     .may_be_empty = true },
    { "spec",        PRIVATE, &mappable_state_file, .render = view_spec,       .may_be_empty = true, .feature = FEATURE_SPECS },
    { "components",  PUBLIC,  &state_file,          .render = view_components, .may_be_empty = true, .feature = FEATURE_JARS },
    { "config",      PRIVATE, &config_file,         .may_be_empty = true, .feature = FEATURE_JARS },
    { "versions",    PUBLIC,  &state_file,          .render = view_versions,   .may_be_empty = true, .feature = FEATURE_VERSIONS },
    { "runs",        PUBLIC,  &state_file,          .render = view_runs,       .may_be_empty = true, .feature = FEATURE_JOBS },
    { "usage",       PUBLIC,  &usage_file,          .may_be_empty = true, .feature = FEATURE_USAGE },
    { "events",      PUBLIC,  .ops = &eventlog_file, .is_early = true },
    { "control",     CONTROL, .ops = &control_file },
    { "specs",       FOLDER,  &specs_folder, .feature = FEATURE_VERSIONS },
    { "logs",        PRIVATE_FOLDER, .ops = &logs_folder },
    { 0 },
};

static const struct node_type supervisor_files[] = {
    { "status",      PUBLIC,  &state_file,   .render = view_supervisor_status },
    { "info",        PUBLIC,  &state_file,   .render = view_supervisor_info,    .uses_clock = true },
    { "workers",     PUBLIC,  &state_file,   .render = view_supervisor_workers, .may_be_empty = true },
    { "usage",       PUBLIC,  &usage_file,   .may_be_empty = true, .feature = FEATURE_USAGE },
    { "data",        PUBLIC,  &state_file,   .render = view_supervisor_data,    .may_be_empty = true, .feature = FEATURE_DATA },
    { "control",     CONTROL, &control_file, .feature = FEATURE_DRAIN },
    { 0 },
};

static const struct node_type topology_folder   = { NULL, FOLDER, &late_folder, .children = topology_files,   .has_late_children = true };
static const struct node_type supervisor_folder = { NULL, FOLDER, &late_folder, .children = supervisor_files, .has_late_children = true };

static const struct node_type wait_folders[] = {
    { "topologies",  FOLDER,  .ops = &wait_folder },
    { "supervisors", FOLDER,  .ops = &wait_folder },
    { 0 },
};

static const struct node_type root_files[] = {
    { "index",       PUBLIC,  &state_file, .listing = &index_listing },
    { "index.json",  PUBLIC,  &state_file, .listing = &json_listing, .summary = view_json_summary },
    { "metrics",     PUBLIC,  &state_file, .listing = &metrics_listing },
    { "cluster",     PUBLIC,  &state_file, .render = view_cluster_info, .uses_clock = true },
    { "help",        PUBLIC,  .ops = &help_file },
    { "events",      PUBLIC,  .ops = &eventlog_file },
    { "audit",       PUBLIC,  &audit_file, .may_be_empty = true, .feature = FEATURE_AUDIT },
    { "control",     CONTROL, .ops = &control_file },
    { "inbox",       SCRATCH, .ops = &inbox_folder },
    { "wait",        FOLDER,  &plain_folder,  .children = wait_folders },
    { "topologies",  FOLDER,  &plain_folder,  .child_type = &topology_folder },
    { "supervisors", FOLDER,  &plain_folder,  .child_type = &supervisor_folder },
    { 0 },
};

static const struct node_type root_folder = { "", FOLDER, &plain_folder, .children = root_files };
/* clang-format on */

void tree_build(struct mount *mount)
{
    mount->nodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    mount->last_inode = FUSE_ROOT_ID - 1;
    mount->root = node_add(mount, NULL, root_folder.name, &root_folder);
    mount->topologies = node_child(mount->root, "topologies");
    mount->supervisors = node_child(mount->root, "supervisors");
}

void tree_destroy(struct mount *mount)
{
    inbox_finish_removals(mount->inbox);
    node_remove(mount, mount->root);
    g_assert(g_hash_table_size(mount->nodes) == 0);
    g_hash_table_unref(mount->nodes);
}
