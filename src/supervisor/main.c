/* The command line of topofs-supervisor. */
#include "supervisor.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PROGRAM "topofs-supervisor"

enum {
    SPARE_DESCRIPTORS = 64
};

enum supervisor_action {
    ACTION_RUN,
    ACTION_STOP_WORKERS,
    ACTION_CHECK,
    ACTION_HELP,
    ACTION_VERSION,
};

struct supervisor_arguments {
    enum supervisor_action action;
    const char *source;
    const char *file;
    GPtrArray *options;
};

static const char usage[] =
    "usage: " PROGRAM " SOURCE [-c FILE] [-o SETTING[,SETTING...]]\n"
    "       " PROGRAM " --check|--stop-workers [-c FILE] [-o SETTING[,SETTING...]]\n"
    "\n"
    "Runs this host's share of a topofs cluster's workers, and stays in the foreground.\n"
    "SOURCE is the cluster's ZooKeeper: host:port[,host:port...][/root].\n"
    "SIGTERM leaves the workers running for the next supervisor; SIGUSR1 stops them.\n"
    "\n"
    "  -c FILE                read settings from the [supervisor] section of FILE\n"
    "  -o KEY=VALUE           a setting, which wins over the file\n"
    "  --check                check the settings, run-as, state-dir and TLS files, and exit\n"
    "  --stop-workers         stop the workers that a supervisor has left, and exit\n"
    "  -h, -V                 print this help, or the version\n"
    "\n"
    "Settings:\n";

static bool take_option(struct supervisor_arguments *arguments, int option, const char *word,
                        GError **error)
{
    switch (option) {
    case 'c':
        arguments->file = optarg;
        return true;
    case 'o':
        settings_split(optarg, arguments->options);
        return true;
    case 's':
        arguments->action = MAX(arguments->action, ACTION_STOP_WORKERS);
        return true;
    case 'k':
        arguments->action = MAX(arguments->action, ACTION_CHECK);
        return true;
    case 'h':
        arguments->action = ACTION_HELP;
        return true;
    case 'V':
        arguments->action = ACTION_VERSION;
        return true;
    case ':':
        return fail(error, FAULT_INVALID, "-%c needs a value", optopt);
    default:
        return optopt ? fail(error, FAULT_INVALID, "unknown option -%c", optopt)
                      : fail(error, FAULT_INVALID, "unknown option %s", word);
    }
}

static bool parse_arguments(struct supervisor_arguments *arguments, int argc, char **argv,
                            GError **error)
{
    static const struct option long_options[] = {
        { "stop-workers", no_argument, NULL, 's' },
        { "check", no_argument, NULL, 'k' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },
        { 0 },
    };
    for (int option; (option = getopt_long(argc, argv, ":c:o:hV", long_options, NULL)) != -1;) {
        if (!take_option(arguments, option, argv[optind - 1], error))
            return false;
    }
    if (argc - optind > 1)
        return fail(error, FAULT_INVALID, "unexpected argument \"%s\"", argv[optind + 1]);
    arguments->source = argv[optind];
    return arguments->source || arguments->action != ACTION_RUN ||
           fail(error, FAULT_INVALID, "name the cluster's ZooKeeper, as in zk1:2181");
}

static bool read_settings(const struct supervisor_arguments *arguments, struct settings *settings,
                          GError **error)
{
    if (arguments->file && !settings_read_file(settings, SCOPE_SUPERVISOR, arguments->file, error))
        return false;
    EACH (const char, option, arguments->options) {
        if (!settings_apply(settings, SCOPE_SUPERVISOR, option, error))
            return false;
    }
    return true;
}

/*
 * The connection to each keeper takes a descriptor. The limit is raised no higher than that needs,
 * since the workers inherit it.
 */
static void raise_descriptor_limit(const struct settings *settings)
{
    struct rlimit limit;
    rlim_t needed = settings->slots->len + SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed) {
        limit.rlim_cur = MIN(needed, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool supervise(const struct supervisor_arguments *arguments, struct settings *settings,
                      GError **error)
{
    if (!read_settings(arguments, settings, error))
        return false;
    if (arguments->action == ACTION_CHECK)
        return supervisor_check(settings, error);
    /* Keepers outlive the supervisor, and would keep its working folder's filesystem busy. */
    if (chdir("/") != 0)
        return fail_errno(error, "cannot enter /");
    (void)signal(SIGPIPE, SIG_IGN);
    /* A keeper's socket tells us when it exits, which also works for an adopted keeper. */
    (void)signal(SIGCHLD, SIG_IGN);
    raise_descriptor_limit(settings);
    return arguments->action == ACTION_RUN ? supervisor_run(arguments->source, settings, error)
                                           : supervisor_stop_workers(settings, error);
}

static int run_action(const struct supervisor_arguments *arguments)
{
    if (arguments->action == ACTION_VERSION)
        return puts(PROGRAM " " TOPOFS_VERSION) < 0;
    if (arguments->action == ACTION_HELP) {
        g_autoptr(GString) help = g_string_new(usage);
        settings_describe(SCOPE_SUPERVISOR, help);
        return fputs(help->str, stdout) < 0;
    }

    struct settings settings;
    settings_init(&settings);
    g_autoptr(GError) error = NULL;
    bool ok = supervise(arguments, &settings, &error);
    if (!ok)
        log_error("%s", error->message);
    settings_clear(&settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    log_open(PROGRAM);
    g_autoptr(GPtrArray) options = g_ptr_array_new_with_free_func(g_free);
    struct supervisor_arguments arguments = { .options = options };
    g_autoptr(GError) error = NULL;
    if (parse_arguments(&arguments, argc, argv, &error))
        return run_action(&arguments);
    log_error("%s (" PROGRAM " -h shows the usage)", error->message);
    return EXIT_USAGE;
}
