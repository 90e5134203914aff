/* A parsed topology file. Pure. */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"
#include "topofs/base/resources.h"
#include "topofs/base/scoped.h"
#include "topofs/spec/download.h"

struct component {
    const char *name; /* a shared_text */
    int executors;    /* never more than its tasks */
    int tasks;
};

bool topology_name_check(const char *name, GError **error);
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
    /* The rest are checks, which the keeper makes. */
    HEARTBEAT_TCP,
    HEARTBEAT_HTTP,
    HEARTBEAT_EXEC,
    HEARTBEAT_COUNT
};

extern const char *const heartbeat_names[HEARTBEAT_COUNT];

enum promotion {
    PROMOTE_AUTO,
    PROMOTE_MANUAL,
    PROMOTION_COUNT
};

extern const char *const promotion_names[PROMOTION_COUNT];

enum topology_kind {
    KIND_SERVICE,
    KIND_JOB,
    KIND_COUNT
};

extern const char *const kind_names[KIND_COUNT];

/* A set of keys of [topology], with a bit for each row of `keys` in src/spec/spec.c. */
typedef uint64_t key_set;

/* The first rows, which every release knows. */
#define KEYS_OF_FORMAT_1 (((key_set)1 << 13) - 1)
/* The rows that no line sets. A version has them for its files, and for a [download] section. */
#define KEY_PACKAGE ((key_set)1 << 13)
#define KEY_DOWNLOAD ((key_set)1 << 14)
/* For a `heartbeat` that is a check. */
#define KEY_CHECK ((key_set)1 << 17)
/* No version has this one. A supervisor that reports it carries out the verb `signal`. */
#define KEY_SIGNAL ((key_set)1 << 18)
/* For `workers = each`. */
#define KEY_EACH ((key_set)1 << 29)
/* A host must fetch and unpack a version with one of these before its workers can start. */
#define KEYS_FETCHED (KEY_PACKAGE | KEY_DOWNLOAD)
/* Stands for any key that only a later release knows. */
#define KEY_UNKNOWN ((key_set)1 << 63)

/*
 * Each key of [topology] is a field here, a row of `keys` in src/spec/spec.c, and a row of
 * `config_fields` in src/store/layout_spec.c.
 */
struct spec {
    const char *text; /* as it was submitted; a shared_text */
    char *command;
    int workers; /* 1 with `each` */
    bool each;
    msec message_timeout;
    char *directory; /* or NULL */
    char *env_file;  /* or NULL */
    enum heartbeat_kind heartbeat;
    char *check_target; /* the path of an http check, or the command of an exec one; or NULL */
    msec check_interval;
    msec check_timeout;
    msec launch_timeout; /* 0 for the mount's */
    msec watchdog;
    msec ready_after;
    msec stable_after;
    int pause_signal;  /* or 0 */
    int resume_signal; /* or 0 */
    int stop_signal;
    msec stop_delay;
    msec stop_timeout;
    int max_unavailable; /* 0 only if max_surge is not */
    int max_surge;
    int canary;
    enum promotion promote;
    bool auto_rollback;
    int64_t log_size;
    bool journald;
    char *where;               /* a selector of base/labels.h, or NULL */
    char *spread;              /* a label's key, or NULL */
    struct resources reserves; /* 0 for none */
    char *ports;               /* the names of its further ports, or NULL: see named_ports.h */
    bool data;
    bool exclusive;
    enum topology_kind kind;
    int retries;
    msec timeout;          /* of a try, or 0 */
    char *schedule;        /* a text of spec/cron.h, or NULL */
    char *timezone;        /* its name, or NULL for UTC */
    GPtrArray *uses;       /* names of topologies, each once */
    GPtrArray *components; /* none if the workers are plain copies */
    GPtrArray *env;        /* "KEY=value", in the file's order */
    GPtrArray *downloads;  /* of struct download, in the file's order */

    key_set keys;     /* those that the file sets, which a worker's host must support */
    bool is_resolved; /* it is stored with all these values, as in format 2, and not only as text */
    int further_owners; /* see spec_ref */
};

/* Has no text, and no defaults. */
struct spec *spec_new(void);

/* A failure's message starts with "ORIGIN:LINE: ", or with "ORIGIN: " if no line is at fault. */
struct spec *spec_parse(const char *origin, const char *text, size_t length, GError **error);
/* Adds an owner, on the same thread. Each owner calls spec_free. */
struct spec *spec_ref(struct spec *spec);
void spec_free(struct spec *spec);
DEFINE_SCOPED(spec)

static inline bool spec_is_job(const struct spec *spec)
{
    return spec->kind == KIND_JOB;
}

static inline bool spec_has_check(const struct spec *spec)
{
    return spec->heartbeat >= HEARTBEAT_TCP;
}

/*
 * For two files that spec_parse accepts: whether they differ only in the values of the keys that
 * concern the scheduler alone, such as `workers`. A worker cannot tell such files apart.
 */
bool spec_same_for_workers(const char *text, const char *other);

/* Whether it is a key of [topology]. */
bool spec_has_key(const char *key);
/* The key that a bit of a key_set stands for, or NULL past the last. */
const char *spec_key_name(int bit);
/* The keys that this release knows. */
key_set spec_known_keys(void);
/* The name of the first key of a set, which must not be empty. */
const char *spec_first_key(key_set set);
/* The same for a sentence, such as "the key journald" or "[download]". The caller frees it. */
char *spec_describe_first_key(key_set set);

/* Whether it can stand as it is in an HTTP request line. */
bool check_path_is_valid(const char *path);

/* Takes a name, or the number of a signal. */
bool signal_parse(const char *text, int *number, GError **error);
/* Takes "USR1" or "sigusr1". Returns 0 for any other text. */
int signal_by_name(const char *text);
/* "USR1", or the number of a signal that has no name. The caller frees it. */
char *signal_describe(int number);

/*
 * For a file that spec_parse accepts: adds "ORIGIN:LINE: ..." to `warnings` for each line that is
 * probably a mistake. The array must free its items. No warning quotes a value, which may be a
 * secret.
 */
void spec_find_warnings(const char *origin, const char *text, GPtrArray *warnings);
