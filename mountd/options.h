/* The command line of `topofs`. */
#pragma once

#include "mountpoint.h"

#include "topofs/base/settings.h"

struct options {
    const char *source; /* NULL for a private cluster */
    const char *mountpoint;
    bool foreground;
    bool remount;
    struct mount_flags flags;
    bool exit_early; /* -h or -V was given, and its text has been printed */
    struct settings settings;
};

/* Call options_clear whether it succeeds or not. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);
/* Whether the mount runs a cluster of its own. */
bool options_are_private(const struct options *options);
