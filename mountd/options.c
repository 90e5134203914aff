#include "options.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

#define SYNOPSIS "topofs [SOURCE] MOUNTPOINT [-f] [-c FILE] [-o SETTING[,SETTING...]]"

static const char usage[] =
    "usage: " SYNOPSIS "\n"
    "\n"
    "Mounts a cluster. SOURCE is its ZooKeeper, as host:port[,host:port...][/root].\n"
    "Without one, topofs runs a private cluster on this machine until it is unmounted.\n"
    "\n"
    "  -f       stay in the foreground, and log to stderr\n"
    "  -c FILE  read settings from an INI file\n"
    "  -o ...   settings, which win over the file's\n"
    "  -h, -V   print this, or the version\n"
    "\n"
    "Settings, with their defaults (a supervisor's apply to a private cluster):\n";

/* Options that mount(8) and fstab pass to any filesystem. The mount is always nodev and nosuid. */
static const char *const generic_options[] = {
    "_netdev",    "async",       "atime",         "auto",       "comment=*", "defaults",
    "dev",        "diratime",    "dirsync",       "exec",       "group",     "lazytime",
    "noatime",    "noauto",      "nodev",         "nodiratime", "noexec",    "nofail",
    "nolazytime", "norelatime",  "nostrictatime", "nosuid",     "nouser",    "owner",
    "relatime",   "rw",          "strictatime",   "suid",       "sync",      "user",
    "user=*",     "users",       "x-*",           "X-*",        "silent",    "loud",
    "symfollow",  "nosymfollow", "iversion",      "noiversion", "nomand",    "nousers",
    "noowner",    "nogroup",
};

static bool is_generic(const char *option)
{
    for (size_t i = 0; i < G_N_ELEMENTS(generic_options); i++) {
        if (g_pattern_match_simple(generic_options[i], option))
            return true;
    }
    return false;
}

static void print_help_or_version(struct options *options, int letter)
{
    g_autoptr(GString) text = g_string_new(letter == 'h' ? usage : "topofs " TOPOFS_VERSION "\n");
    if (letter == 'h')
        settings_describe(SCOPE_BOTH, text);
    (void)fputs(text->str, stdout);
    options->exit_early = true;
}

static bool read_flags(struct options *options, int argc, char **argv, GPtrArray *files,
                       GPtrArray *given, GError **error)
{
    static const struct option long_flags[] = {
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },
        { "foreground", no_argument, NULL, 'f' },
        { 0 },
    };
    for (int letter; !options->exit_early &&
                     (letter = getopt_long(argc, argv, ":fc:o:hV", long_flags, NULL)) != -1;) {
        if (letter == 'f')
            options->foreground = true;
        else if (letter == 'c')
            g_ptr_array_add(files, optarg);
        else if (letter == 'o')
            settings_split(optarg, given);
        else if (letter == 'h' || letter == 'V')
            print_help_or_version(options, letter);
        else if (letter == ':')
            return fail(error, FAULT_INVALID, "-%c needs a value: see topofs -h", optopt);
        else if (optopt)
            return fail(error, FAULT_INVALID, "unknown option -%c: see topofs -h", optopt);
        else
            return fail(error, FAULT_INVALID, "unknown option %s: see topofs -h", argv[optind - 1]);
    }
    return true;
}

static void read_mount_flags(struct options *options, const GPtrArray *given)
{
    struct mount_flags *flags = &options->flags;
    const struct {
        const char *on;
        const char *off;
        bool *value;
    } switches[] = {
        { "remount", NULL, &options->remount },
        { "ro", "rw", &flags->read_only },
        { "noexec", "exec", &flags->no_exec },
        { "nosymfollow", "symfollow", &flags->no_symfollow },
    };
    EACH (const char, option, given) {
        for (size_t i = 0; i < G_N_ELEMENTS(switches); i++) {
            if (strcmp(option, switches[i].on) == 0 || g_strcmp0(option, switches[i].off) == 0)
                *switches[i].value = strcmp(option, switches[i].on) == 0;
        }
    }
    flags->read_only &= options->remount;
}

/*
 * A setting that a remount cannot change gets a warning and not an error, because mount(8) also
 * passes the options that it finds in fstab or in the kernel.
 */
static void warn_of_fixed_settings(const GPtrArray *given)
{
    static const char *const passed_on[] = { "remount",  "ro",       "allow_other", "user_id",
                                             "group_id", "max_read", NULL };
    EACH (const char, option, given) {
        g_autofree char *key = g_strndup(option, strcspn(option, "="));
        if (!is_generic(option) && !g_strv_contains(passed_on, key))
            log_warning("a remount leaves %s as it is: unmount and mount to change that", key);
    }
}

static bool read_settings(struct options *options, const GPtrArray *files, const GPtrArray *given,
                          GError **error)
{
    enum settings_scope scope = options->source ? SCOPE_MOUNT : SCOPE_BOTH;
    EACH (const char, file, files) {
        if (!settings_read_file(&options->settings, scope, file, error))
            return false;
    }
    EACH (const char, option, given) {
        if (!is_generic(option) && !settings_apply(&options->settings, scope, option, error))
            return false;
    }
    return true;
}

static bool check_private_cluster(const struct settings *settings, GError **error)
{
    if (settings->observer)
        return fail(error, FAULT_INVALID,
                    "%s needs a SOURCE: a private cluster has no other mount to lead it",
                    settings->read_only ? "ro" : "observer");
    if (settings->heartbeat_timeout <= settings->heartbeat_interval)
        return fail(error, FAULT_INVALID,
                    "heartbeat-timeout (%gs) must be above heartbeat-interval (%gs), or workers "
                    "are lost between beats: make it three intervals or more",
                    (double)settings->heartbeat_timeout / SECOND,
                    (double)settings->heartbeat_interval / SECOND);
    return true;
}

static bool check_storm_settings(const struct options *options, GError **error)
{
    static const char *const keys[] = { "storm-home",      "submit-timeout",     "nimbus",
                                        "nimbus-kerberos", "nimbus-secret-file", "logviewer-port" };
    const struct settings *settings = &options->settings;
    for (size_t i = 0; !settings->storm && i < G_N_ELEMENTS(keys); i++) {
        if (g_hash_table_contains(settings->given, keys[i]))
            return fail(error, FAULT_INVALID, "%s is a setting of a Storm mount: add -o storm",
                        keys[i]);
    }
    if (settings->storm && !options->source && !settings->nimbus)
        return fail(error, FAULT_INVALID,
                    "storm needs a SOURCE: the Storm cluster's ZooKeeper. Where that cannot be "
                    "reached, set nimbus=HOST");
    if (settings->nimbus_kerberos && settings->nimbus_secret_file)
        return fail(error, FAULT_INVALID,
                    "a Nimbus takes either nimbus-kerberos or nimbus-secret-file: leave one out");
    return true;
}

/* If a folder with such a name exists, the user means that folder. */
static bool looks_like_source(const char *operand)
{
    return g_regex_match_simple("^[^/]+:[0-9]+(/|$)", operand, 0, 0) &&
           !mountpoint_device(AT_FDCWD, operand);
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    *options = (struct options){ 0 };
    settings_init(&options->settings);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func(g_free);
    if (!read_flags(options, argc, argv, files, given, error))
        return false;
    if (options->exit_early)
        return true;

    int operands = argc - optind;
    if (operands < 1 || operands > 2)
        return fail(error, FAULT_INVALID, "usage: " SYNOPSIS);
    options->source = operands == 2 ? argv[optind] : NULL;
    options->mountpoint = argv[argc - 1];
    if (looks_like_source(options->mountpoint))
        return fail(error, FAULT_INVALID,
                    "%s looks like a SOURCE, which a MOUNTPOINT must follow; usage: " SYNOPSIS,
                    options->mountpoint);
    read_mount_flags(options, given);
    if (options->remount) {
        warn_of_fixed_settings(given);
        return true;
    }
    if (!read_settings(options, files, given, error))
        return false;
    options->settings.observer |= options->settings.read_only;
    return check_storm_settings(options, error) &&
           (!options_are_private(options) || check_private_cluster(&options->settings, error));
}

bool options_are_private(const struct options *options)
{
    return !options->source && !options->settings.storm;
}

void options_clear(struct options *options)
{
    settings_clear(&options->settings);
}
