#include "line_command.h"

#include "../fs/access.h"

#include "topofs/base/text.h"

enum {
    LONGEST_QUOTE = 200
};

enum control control_kind_of(const struct mount *mount, const struct node *node)
{
    if (node->parent == mount->root)
        return CONTROL_ROOT;
    return node->parent->parent == mount->topologies ? CONTROL_TOPOLOGY : CONTROL_SUPERVISOR;
}

struct line_command *line_command_new(const char *line, size_t length)
{
    struct line_command *self = g_new(struct line_command, 1);
    *self = (struct line_command){
        .quoted = g_strstrip(text_from_bytes(line, length, LONGEST_QUOTE)),
        .verb = VERB_COUNT,
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    return self;
}

/*
 * The id of the topology that the user means. The command carries it, so that it cannot reach a
 * later topology of the same name.
 */
static const char *intended_id(const struct mount *mount, const struct command *command,
                               const char *folders_id)
{
    if (command->control != CONTROL_ROOT || verb_takes_files(command->verb) ||
        verb_is_for_supervisor(command->verb) || verb_is_for_cluster(command->verb))
        return folders_id;
    const struct node *folder = node_child(mount->topologies, command->name);
    return folder ? ((const struct model_topology *)folder->data)->id : NULL;
}

bool line_command_parse(struct line_command *self, const char *line, size_t length,
                        const struct handle *handle, const char *topology_id, GError **error)
{
    struct mount *mount = handle->mount;
    enum control control = control_kind_of(mount, handle->node);
    const char *name = control == CONTROL_ROOT ? NULL : handle->node->parent->name;
    struct command *command = self->unsent =
        command_parse(line, length, control, name, mount->backend_kind->verbs, error);
    if (!command)
        return false;
    self->verb = command->verb;
    self->is_dry_run = command->dry_run;
    self->name = g_strdup(command->name);
    command->id = g_strdup(intended_id(mount, command, topology_id));
    command->user = g_strdup(access_user_name(mount->access, handle->user));
    command->host = g_strdup(g_get_host_name());
    return !handle->node->gone || fail(error, FAULT_NOT_FOUND, "%s is gone", name);
}

void line_command_end(struct line_command *self, bool is_accepted)
{
    if (self->submission)
        submission_end(g_steal_pointer(&self->submission), is_accepted && !self->is_dry_run);
    g_clear_pointer(&self->unsent, command_free);
}

void line_command_free(struct line_command *self)
{
    if (!self)
        return;
    line_command_end(self, false);
    g_ptr_array_unref(self->warnings);
    g_free(self->quoted);
    g_free(self->name);
    g_free(self);
}
