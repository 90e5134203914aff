#include "mountpoint.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * glibc defines these from 2.36 on. With an older glibc, the kernel's header clashes with glibc's.
 */
#ifndef OPEN_TREE_CLONE
#define OPEN_TREE_CLONE 1
#define OPEN_TREE_CLOEXEC O_CLOEXEC
#endif

#define APPARMOR_PROFILE "/etc/apparmor.d/fusermount3"

enum {
    PROBE_SECONDS = 2,
    IDENTITY_LENGTH = 16,
};

/* realpath() would send a request to the filesystem there, and so fail on a dead mount. */
char *mountpoint_resolve(const char *path, GError **error)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        if (errno == ENOENT)
            fail(error, FAULT_NOT_FOUND, "the mountpoint %s does not exist: mkdir it", path);
        else
            fail_errno(error, "cannot mount on %s", path);
        return NULL;
    }
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", folder);
    return g_file_read_link(link, error);
}

static bool has_topofs_on_top(const char *path)
{
    bool found = false;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *entry; mounts && (entry = getmntent(mounts));) {
        if (strcmp(entry->mnt_dir, path) == 0)
            found = strcmp(entry->mnt_type, "fuse.topofs") == 0;
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

static bool wait_for_success(pid_t child)
{
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* The probe runs in a child under alarm(2), because a frozen daemon never answers. */
static bool is_dead(const char *path)
{
    pid_t child = fork();
    if (child == 0) {
        process_reset_signals();
        alarm(PROBE_SECONDS);
        struct statfs space;
        bool dead = statfs(path, &space) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
        _exit(dead ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return wait_for_success(child);
}

static bool detach(const char *path, GError **error)
{
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return true;
    g_autofree char *helper = g_find_program_in_path("fusermount3");
    char *argv[] = { "fusermount3", "-uz", "--", (char *)path, NULL };
    if (helper && wait_for_success(process_spawn(
                      &(struct spawn){ helper, argv, .output = STDERR_FILENO }, NULL)))
        return true;
    return fail(error, FAULT_DENIED, "cannot detach the dead mount on %s: as root, `umount -l` it",
                path);
}

static bool check_fuse(GError **error)
{
    AUTO_CLOSE int device = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0 && errno == EACCES)
        return fail(error, FAULT_DENIED,
                    "this user may not open " FUSE_DEVICE ": as root, `chmod 666 " FUSE_DEVICE "`");
    if (device < 0)
        return fail(error, FAULT_SYSTEM,
                    "cannot open " FUSE_DEVICE " (%s): `modprobe fuse`, or give a container "
                    "`--device " FUSE_DEVICE " --cap-add SYS_ADMIN`",
                    g_strerror(errno));
    g_autofree char *helper = g_find_program_in_path("fusermount3");
    if (!helper && geteuid() != 0)
        return fail(error, FAULT_SYSTEM, "fusermount3 is missing: `apt install fuse3`");
    return true;
}

bool mountpoint_prepare(const char *path, GError **error)
{
    /* The kernel would silently stack a second mount on top of the first. */
    while (has_topofs_on_top(path)) {
        if (!is_dead(path))
            return fail(error, FAULT_BUSY, "%s is already mounted: `fusermount3 -u` it first",
                        path);
        if (!detach(path, error))
            return false;
        log_info("detached the dead mount on %s", path);
    }
    return check_fuse(error);
}

bool mountpoint_set_flags(const char *path, struct mount_flags flags, GError **error)
{
    if (!has_topofs_on_top(path))
        return fail(error, FAULT_NOT_FOUND, "no topofs is mounted on %s", path);
    unsigned long bits = MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV;
    bits |= (flags.read_only ? MS_RDONLY : 0) | (flags.no_exec ? MS_NOEXEC : 0) |
            (flags.no_symfollow ? MS_NOSYMFOLLOW : 0);
    return mount(NULL, path, NULL, bits, NULL) == 0 ||
           fail_errno(error, "cannot set the flags of %s, as only root may", path);
}

bool mountpoint_remount(const char *path, struct mount_flags flags, GError **error)
{
    if (!mountpoint_set_flags(path, flags, error))
        return false;
    g_autofree char *control = g_build_filename(path, "control", NULL);
    if (!flags.read_only && access(control, W_OK) != 0 && errno == EROFS)
        log_warning("%s was mounted with ro, and stays so until it is unmounted", path);
    return true;
}

bool mountpoint_fail(const char *path, GError **error)
{
    g_autofree char *apparmor = files_read_trimmed("/sys/module/apparmor/parameters/enabled");
    if (geteuid() != 0 && strcmp(apparmor, "Y") == 0 && access(APPARMOR_PROFILE, F_OK) == 0)
        return fail(
            error, FAULT_DENIED,
            "cannot mount on %s: see the message above. AppArmor lets fusermount3 mount only "
            "where " APPARMOR_PROFILE " says: try a folder in your home",
            path);
    return fail(error, FAULT_SYSTEM, "cannot mount on %s: see the message above", path);
}

/* Linux has these limits from 6.15 on. The lower one applies, and 0 means no limit. */
msec mountpoint_request_timeout(void)
{
    static const char *const paths[] = { "/proc/sys/fs/fuse/default_request_timeout",
                                         "/proc/sys/fs/fuse/max_request_timeout" };
    msec timeout = NEVER;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *text = files_read_trimmed(paths[i]);
        msec seconds = g_ascii_strtoll(text, NULL, 10);
        if (seconds > 0)
            timeout = MIN(timeout, seconds * SECOND);
    }
    return timeout;
}

dev_t mountpoint_device(int folder, const char *path)
{
    struct statx found;
    if (statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found) != 0)
        return 0;
    return makedev(found.stx_dev_major, found.stx_dev_minor);
}

static int clone_mount(const char *path)
{
    return (int)syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

int mountpoint_copy(const char *path)
{
    int copy = clone_mount(path);
    if (copy >= 0 || errno != EPERM)
        return copy;

    /* A child in its own namespaces may clone the mount, and it shares our descriptor table. */
    AUTO_CLOSE int target = open("/dev/null", O_RDONLY | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_FILES,
        .exit_signal = SIGCHLD,
    };
    pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0) {
        copy = clone_mount(path);
        bool placed = copy >= 0 && dup3(copy, target, O_CLOEXEC) >= 0 && close(copy) == 0;
        syscall(SYS_exit, placed ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return wait_for_success(child) ? g_steal_fd(&target) : -1;
}

char *mountpoint_identity(const char *path)
{
    /* Containers can share a host name and a path, and so can machines cloned from one image. */
    g_autofree char *namespace = g_file_read_link("/proc/self/ns/mnt", NULL);
    g_autofree char *boot = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL);
    g_autofree char *place = g_strjoin("\n", g_get_host_name(), path, namespace, boot, NULL);
    char *mount_identity = g_compute_checksum_for_string(G_CHECKSUM_SHA256, place, -1);
    mount_identity[IDENTITY_LENGTH] = '\0';
    return mount_identity;
}
