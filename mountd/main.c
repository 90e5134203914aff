/* topofs: mounts a cluster. */
#include "background.h"
#include "inotify/inotify_helper.h"
#include "loop.h"
#include "mountpoint.h"
#include "options.h"

#include "topofs/base/limits.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"
#include "topofs/local/local.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

static const struct backend_kind *choose_backend(struct settings *settings)
{
    const struct backend_kind *kind = settings->storm ? &storm_backend : &native_backend;
    for (const char *const *preset = kind->presets; preset && *preset; preset++)
        settings_preset(settings, *preset);
    return kind;
}

static int take_over_signals(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    bool under_nohup = signal(SIGHUP, SIG_IGN) == SIG_IGN;
    return process_signal_fd((const int[]){ SIGTERM, SIGINT, under_nohup ? 0 : SIGHUP, 0 });
}

/* `parent` is the descriptor from background_begin, or -1 in the foreground. */
static bool serve(struct options *options, const char *mountpoint, int parent, GError **error)
{
    struct loop_config config = {
        .settings = &options->settings,
        .kind = choose_backend(&options->settings),
        .source = options->source,
        .mountpoint = mountpoint,
        .flags = options->flags,
        .private_cluster = options_are_private(options),
        .signals = take_over_signals(),
    };
    struct local_cluster *local = NULL;
    if (config.private_cluster) {
        local = local_start(&options->settings, error);
        if (!local)
            return false;
        config.source = local_source(local);
    }

    struct loop *loop = loop_start(&config, error);
    if (loop && parent >= 0)
        background_finish(parent);
    bool ok = loop && loop_run(loop, error);
    if (local)
        local_unmounted(local);
    g_clear_pointer(&loop, loop_free);
    g_clear_pointer(&local, local_stop);
    return ok;
}

/*
 * Whether the path passes through the mountpoint. Each folder on the way is resolved, because a
 * symbolic link may lead into the mountpoint or out of it.
 */
static bool leads_through(const char *path, const char *mountpoint)
{
    g_autofree char *covered = g_build_filename(mountpoint, "/", NULL);
    g_autofree char *way = g_strdup(path);
    for (char *slash = strchr(way, '\0'); slash; slash = strrchr(way, '/')) {
        *slash = '\0';
        g_autofree char *real = mountpoint_resolve(way, NULL);
        g_autofree char *folder = real ? g_build_filename(real, "/", NULL) : NULL;
        if (folder && g_str_has_prefix(folder, covered))
            return true;
    }
    return false;
}

static bool check_state_dir(const char *state_dir, const char *mountpoint, GError **error)
{
    return !leads_through(state_dir, mountpoint) ||
           fail(error, FAULT_INVALID,
                "a mount on %s would hide the state-dir %s from the workers: mount on an empty "
                "folder, or choose another with -o state-dir=FOLDER",
                mountpoint, state_dir);
}

static bool run(struct options *options, GError **error)
{
    g_autofree char *mountpoint = mountpoint_resolve(options->mountpoint, error);
    if (!mountpoint)
        return false;
    if (options->remount)
        return mountpoint_remount(mountpoint, options->flags, error);
    /* Leave the working directory, so that the daemon keeps no filesystem busy. */
    if (chdir("/") != 0)
        return fail_errno(error, "cannot enter /");
    if (!mountpoint_prepare(mountpoint, error))
        return false;
    if (options_are_private(options) &&
        !check_state_dir(options->settings.state_dir, mountpoint, error))
        return false;
    if (options->foreground)
        return serve(options, mountpoint, -1, error);
    int parent = background_begin(error);
    return parent >= 0 && serve(options, mountpoint, parent, error);
}

/* Resets inherited process state that would break the daemon. */
static void start_clean(void)
{
    /* With SIGCHLD ignored, no child could be waited for. */
    (void)signal(SIGCHLD, SIG_DFL);
    /*
     * If stderr is closed, the next file opened gets its number, and the log goes into that file.
     */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], INOTIFY_HELPER_ARGUMENT) == 0)
        return inotify_helper_main();
    start_clean();
    /* Fix the threshold. Otherwise glibc raises it, and keeps the memory of large snapshots. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    log_open("topofs");

    g_autoptr(GError) error = NULL;
    struct options options;
    int status = EXIT_SUCCESS;
    if (!options_parse(&options, argc, argv, &error))
        status = EXIT_USAGE;
    else if (!options.exit_early && !run(&options, &error))
        status = EXIT_FAILURE;
    if (error)
        log_error("%s", error->message);
    options_clear(&options);
    return status;
}
