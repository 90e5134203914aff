/*
 * The settings of topofs and topofs-supervisor. Each is both `-o key=value` and a key of the INI
 * file, and `-o` wins.
 */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"
#include "topofs/base/resources.h"

enum {
    EXIT_USAGE = 2 /* the exit status for a bad command line or setting */
};

#define TOPOFS_VERSION "0.2.0"

enum settings_scope {
    SCOPE_MOUNT = 1,
    SCOPE_SUPERVISOR = 2,
    SCOPE_BOTH = SCOPE_MOUNT | SCOPE_SUPERVISOR,
};

struct settings {
    msec monitor_interval;
    msec heartbeat_timeout;
    msec launch_timeout;
    msec avoid_period;
    msec cleanup_interval;
    msec inbox_expiry;
    int64_t inbox_size;
    msec store_retention;
    msec audit_retention;
    msec command_timeout;
    bool observer;
    bool read_only;
    bool allow_other;
    char *operators;
    bool storm;
    char *storm_home;
    msec submit_timeout;
    char *nimbus; /* "host:port host:port", or NULL */
    char *nimbus_secret_file;
    char *nimbus_kerberos; /* the service's name in Nimbus's principal, or NULL */
    int logviewer_port;

    msec session_timeout;
    char *secret_file;
    char *tls_ca;
    char *tls_cert;
    char *tls_key;
    char *state_dir;
    char *store; /* an absolute path, a URL with a lower-case scheme, or NULL */
    char *store_region;
    char *netrc_file;

    char *id;
    char *host;
    GArray *slots; /* of int, rising */
    msec heartbeat_interval;
    msec fetch_timeout;
    char *run_as;
    char *labels;
    struct resources capacity; /* 0 stands for all that the host has */
    char *data_dir;
    char *cgroup;

    GHashTable *given; /* the text of each setting that the user gave, by name */
};

/* Starts from the defaults. */
void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);

/*
 * Applies the sections in `scope`. It checks the others too, since one file can serve both
 * programs.
 */
bool settings_read_file(struct settings *settings, enum settings_scope scope, const char *path,
                        GError **error);
/* Applies one "key=value", or a bare "key" for a switch. */
bool settings_apply(struct settings *settings, enum settings_scope scope, const char *option,
                    GError **error);

/* Changes a default: applies "key=value" unless the user gave that key. */
void settings_preset(struct settings *settings, const char *option);

/* Splits "a=1,b" at its commas and adds the pieces to `options`. "\," is a literal comma. */
void settings_split(const char *list, GPtrArray *options);
/* Adds "-o", "key=value" to `argv` for each given setting in `scope`. */
void settings_to_arguments(const struct settings *settings, enum settings_scope scope,
                           GPtrArray *argv);

/* Whether any of the zk-tls settings is given. */
bool settings_use_tls(const struct settings *settings);

/* The table of settings for `-h`. */
void settings_describe(enum settings_scope scope, GString *out);

/* A list of slots is an array of rising ints. As text it is like "7700-7715 7800". */
GArray *slots_parse(const char *text, GError **error);
char *slots_format(const GArray *slots);
bool slots_contain(const GArray *slots, int port);
bool slots_equal(const GArray *a, const GArray *b);

bool supervisor_id_is_valid(const char *id);
bool host_is_valid(const char *host);
