/* Finds the inbox entry that a command means, and reads it. */
#pragma once

#include "inbox.h"

#include "topofs/transfer/transfer.h"

/* These add to `warnings`, which owns its strings, what is probably a mistake. */
const struct node *inbox_entry_find(const struct mount *mount, const struct command *command,
                                    GPtrArray *warnings, GError **error);
bool inbox_entry_is_archive(const struct node *entry);

/* Each returns the checked text of the entry's topology file, which the caller frees. */
char *inbox_entry_read_spec(const struct mount *mount, const struct node *entry,
                            GPtrArray *warnings, GError **error);
char *inbox_entry_check_spec(const struct mount *mount, const char *origin, GBytes *text,
                             GPtrArray *warnings, GError **error);

/* What an entry holds, besides its topology file and `.git`. */
struct entry_survey {
    int64_t bytes;
    int files; /* links included */
    int folders;
    const struct node *symbolic_link; /* the first, or NULL */
    bool has_more_than_bundle;        /* links or modes, which a bundle would lose */
};

/* Fails for an entry that no format can carry. */
bool inbox_entry_survey(const struct node *entry, struct entry_survey *survey, GError **error);
bool entry_survey_is_small(const struct entry_survey *survey);

/* Packs an entry that has no symbolic link as format 1 does. `warnings` may be NULL. */
GBytes *inbox_entry_pack_bundle(const struct node *entry, const struct entry_survey *survey,
                                GPtrArray *warnings, GError **error);
