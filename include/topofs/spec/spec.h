/* A parsed topology file. Pure. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"
#include "topofs/base/scoped.h"

struct component {
    char *name;
    int executors; /* never more than its tasks */
    int tasks;
};

bool component_name_is_valid(const char *name);

/* Arrays of components are sorted by name, ignoring letter case. components_add keeps them so. */
GPtrArray *components_new(void);
void components_add(GPtrArray *components, const char *name, int executors, int tasks);
GPtrArray *components_copy(const GPtrArray *components);
/* Ignores letter case. NULL if there is none. */
struct component *components_find(const GPtrArray *components, const char *name);

enum heartbeat_kind {
    HEARTBEAT_PROCESS,
    HEARTBEAT_NOTIFY,
};

/* Each key of [topology] is a field here, and a row of `keys` in src/spec/spec.c. */
struct spec {
    char *text; /* as it was submitted */
    char *command;
    int workers;
    msec message_timeout;
    char *directory; /* or NULL */
    char *env_file;  /* or NULL */
    enum heartbeat_kind heartbeat;
    msec watchdog;
    msec ready_after;
    msec stable_after;
    int pause_signal;  /* or 0 */
    int resume_signal; /* or 0 */
    msec stop_timeout;
    int max_unavailable;
    GPtrArray *components; /* none if the workers are plain copies */
    GPtrArray *env;        /* "KEY=value", in the file's order */
};

/* A failure's message starts with "ORIGIN:LINE: ", or with "ORIGIN: " if no line is at fault. */
struct spec *spec_parse(const char *origin, const char *text, size_t length, GError **error);
void spec_free(struct spec *spec);
DEFINE_SCOPED(spec)

/* Whether it is a key of [topology]. */
bool spec_has_key(const char *key);

/*
 * For a file that spec_parse accepts: adds "ORIGIN:LINE: ..." to `warnings` for each line that is
 * probably a mistake. The array must free its items. No warning quotes a value, which may be a
 * secret.
 */
void spec_find_warnings(const char *origin, const char *text, GPtrArray *warnings);
