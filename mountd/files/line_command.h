/* One line of a write to a `control` file, from its parsing until its answer. */
#pragma once

#include "../fs/handle.h"
#include "submission.h"

struct line_command {
    char *quoted;   /* the line, as its outcome repeats it */
    enum verb verb; /* VERB_COUNT if the line is no command */
    bool is_dry_run;
    char *name;
    struct command *unsent;
    struct submission *submission; /* of a submit or an apply, or NULL */
    GPtrArray *warnings;           /* this mount's own */
};

enum control control_kind_of(const struct mount *mount, const struct node *node);

struct line_command *line_command_new(const char *line, size_t length);
/* Fills in `unsent`. `topology_id` is that of the folder when the file was opened, or NULL. */
bool line_command_parse(struct line_command *self, const char *line, size_t length,
                        const struct handle *handle, const char *topology_id, GError **error);
/* An accepted command takes its entry out of the inbox. */
void line_command_end(struct line_command *self, bool is_accepted);
/* Ends it as not accepted, unless it has ended. */
void line_command_free(struct line_command *self);
DEFINE_SCOPED(line_command)
