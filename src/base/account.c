/* Looks up the user that workers run as, switches to it, and checks what it can reach. */
#include "topofs/base/account.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct account *account_new(uid_t uid, gid_t gid)
{
    struct account *account = g_new0(struct account, 1);
    account->uid = uid;
    account->gid = gid;
    account->groups = g_array_new(false, true, sizeof(gid_t));
    return account;
}

static char *shell_of(const struct passwd *entry)
{
    const char *shell = entry ? entry->pw_shell : "";
    bool refuses = g_str_has_suffix(shell, "/nologin") || g_str_has_suffix(shell, "/false");
    return g_path_is_absolute(shell) && !refuses ? g_strdup(shell) : NULL;
}

static struct account *account_of(const struct passwd *entry)
{
    struct account *account = account_new(entry->pw_uid, entry->pw_gid);
    account->name = g_strdup(entry->pw_name);
    account->shell = shell_of(entry);
    if (g_file_test(entry->pw_dir, G_FILE_TEST_IS_DIR))
        account->home = g_strdup(entry->pw_dir);

    int count = 1;
    do
        g_array_set_size(account->groups, (guint)count);
    while (getgrouplist(account->name, account->gid, (void *)account->groups->data, &count) < 0);
    g_array_set_size(account->groups, (guint)count);
    return account;
}

/* In a container, our own user may have no entry in the password file. */
static struct account *own_account(void)
{
    struct account *account = account_new(geteuid(), getegid());
    account->name = g_strdup(g_get_user_name());
    account->shell = shell_of(getpwuid(account->uid));
    if (g_file_test(g_get_home_dir(), G_FILE_TEST_IS_DIR))
        account->home = g_strdup(g_get_home_dir());
    return account;
}

struct account *account_find(const char *run_as, GError **error)
{
    if (!run_as && geteuid() != 0)
        return own_account();

    const char *name = run_as ? run_as : "nobody";
    const struct passwd *entry = getpwnam(name);
    guint64 number = 0;
    if (!entry && g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT32, &number, NULL))
        entry = getpwuid((uid_t)number);

    if (!entry)
        fail(error, FAULT_INVALID, "run-as: there is no user \"%s\": add it, or name another",
             name);
    else if (geteuid() != 0 && entry->pw_uid != geteuid())
        fail(error, FAULT_DENIED, "run-as: only root can run workers as \"%s\"", name);
    else
        return account_of(entry);
    return NULL;
}

struct account *account_of_user(uid_t uid, gid_t gid, GError **error)
{
    if (uid == geteuid())
        return own_account();
    if (geteuid() != 0) {
        fail(error, FAULT_DENIED, "only root can become another user");
        return NULL;
    }
    const struct passwd *entry = getpwuid(uid);
    return entry ? account_of(entry) : account_new(uid, gid);
}

struct account *account_copy(const struct account *account)
{
    struct account *copy = account_new(account->uid, account->gid);
    copy->name = g_strdup(account->name);
    copy->home = g_strdup(account->home);
    copy->shell = g_strdup(account->shell);
    g_array_append_vals(copy->groups, account->groups->data, account->groups->len);
    return copy;
}

void account_free(struct account *account)
{
    g_free(account->name);
    g_free(account->home);
    g_free(account->shell);
    g_array_unref(account->groups);
    g_free(account);
}

bool account_is_ours(const struct account *account)
{
    return account->uid == geteuid();
}

bool account_become(const struct account *account, GError **error)
{
    if (account_is_ours(account))
        return true;
    if (setgroups(account->groups->len, (void *)account->groups->data) != 0 ||
        setgid(account->gid) != 0 || setuid(account->uid) != 0)
        return fail_errno(error, "cannot become user %u", account->uid);
    return true;
}

bool account_become_in_helper(const struct account *account, GError **error)
{
    pid_t daemon = getppid();
    if (!account_become(account, error))
        return false;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != daemon)
        return fail(error, FAULT_CANCELED, "the daemon has ended");
    return true;
}

bool account_give(const struct account *account, int fd)
{
    return account_is_ours(account) || fchown(fd, account->uid, account->gid) == 0;
}

/* `permission` is S_IROTH or S_IXOTH. It is shifted to the owner's or the group's bit as needed. */
static bool has_permission(const struct account *account, const char *path, mode_t permission)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    if (account->uid == 0)
        return true;
    if (file.st_uid == account->uid)
        return file.st_mode & (permission << 6);
    for (guint i = 0; i < account->groups->len; i++) {
        if (g_array_index(account->groups, gid_t, i) == file.st_gid)
            return file.st_mode & (permission << 3);
    }
    return file.st_mode & permission;
}

char *account_obstacle(const struct account *account, const char *folder)
{
    for (const char *end = folder; *end;) {
        end = strchrnul(end + 1, '/');
        g_autofree char *step = g_strndup(folder, (size_t)(end - folder));
        if (!has_permission(account, step, S_IXOTH))
            return g_steal_pointer(&step);
    }
    return NULL;
}

bool account_can_read(const struct account *account, const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *obstacle = account_obstacle(account, folder);
    return !obstacle && has_permission(account, file, S_IROTH);
}
