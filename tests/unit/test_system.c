/* The parts of src/base that touch files, processes and threads. */
#include "expect.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/process.h"
#include "topofs/base/worklist.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static mode_t mode_of(const char *path)
{
    struct stat status;
    g_assert_no_errno(stat(path, &status));
    return status.st_mode & 0777;
}

static void expect_content(const char *path, const char *wanted)
{
    g_autofree char *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_assert_cmpstr(text, ==, wanted);
}

static void test_modes_ignore_the_umask(void)
{
    mode_t before = umask(077);
    g_assert_true(files_make_folder("modes/inner", 0711, NULL));
    g_assert_true(files_replace("modes/inner/file", "x", 0644, false, NULL));
    umask(before);
    g_assert_cmpint(mode_of("modes/inner"), ==, 0711);
    g_assert_cmpint(mode_of("modes/inner/file"), ==, 0644);
}

static void test_file_is_no_folder(void)
{
    g_assert_true(files_replace("plain", "x", 0600, false, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_false(files_make_folder("plain", 0755, &error));
    expect_failure("plain", error, FAULT_SYSTEM, "cannot make the folder plain");
    g_assert_cmpint(mode_of("plain"), ==, 0600);
}

static void test_replace_leaves_readers_the_old_file(void)
{
    g_assert_true(files_replace("status", "active", 0644, true, NULL));
    AUTO_CLOSE int reader = open("status", O_RDONLY);
    g_assert_true(files_replace("status", "killed", 0644, true, NULL));
    char old[16] = "";
    g_assert_cmpint(read(reader, old, sizeof old - 1), ==, 6);
    g_assert_cmpstr(old, ==, "active");
    expect_content("status", "killed");
}

static void test_remove_tree_follows_no_link(void)
{
    g_assert_true(files_make_folder("kept", 0755, NULL) &&
                  files_make_folder("tree/cache", 0755, NULL));
    g_assert_true(files_replace("kept/file", "x", 0644, false, NULL));
    g_assert_no_errno(symlink("../../kept", "tree/cache/link"));
    g_assert_no_errno(chmod("tree/cache", 0500));

    g_assert_true(files_remove_tree("tree", NULL));
    g_assert_false(g_file_test("tree", G_FILE_TEST_EXISTS));
    expect_content("kept/file", "x");
    g_assert_true(files_remove_tree("tree", NULL));
}

static void test_lock_lasts_as_long_as_its_descriptor(void)
{
    int first = files_lock("lock", false, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(files_lock("lock", false, &error), ==, -1);
    expect_failure("lock", error, FAULT_BUSY, "another process holds lock");
    files_close(&first);
    AUTO_CLOSE int next = files_lock("lock", false, NULL);
    g_assert_cmpint(next, >=, 0);
}

static int wait_for(const struct spawn *spawn)
{
    int status = 0;
    pid_t child = process_spawn(spawn, NULL);
    g_assert_cmpint(child, >, 0);
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    return status;
}

static void test_child_gets_only_the_named_descriptors(void)
{
    AUTO_CLOSE int output = open("output", O_WRONLY | O_CREAT, 0600);
    AUTO_CLOSE int passed = open("passed", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    AUTO_CLOSE int stray = fcntl(output, F_DUPFD, 40);
    g_autofree char *script =
        g_strdup_printf("echo out; echo three >&3; test ! -e /proc/self/fd/%d", stray);
    char *argv[] = { "sh", "-c", script, NULL };
    struct spawn spawn = { "/bin/sh", argv, output, { passed }, .passed_count = 1 };
    g_assert_cmpint(wait_for(&spawn), ==, 0);
    expect_content("output", "out\n");
    expect_content("passed", "three\n");
}

static void test_signals_are_read_and_not_inherited(void)
{
    AUTO_CLOSE int signals = process_signal_fd((int[]){ SIGUSR1, 0 });
    g_assert_cmpint(process_take_signal(signals), ==, 0);
    raise(SIGUSR1);
    g_assert_cmpint(process_take_signal(signals), ==, SIGUSR1);

    char *argv[] = { "grep", "-q", "^SigBlk:.0*$", "/proc/self/status", NULL };
    g_assert_cmpint(wait_for(&(struct spawn){ "/bin/grep", argv, .output = -1 }), ==, 0);
}

static void test_missing_program_exits_with_127(void)
{
    char *argv[] = { "absent", NULL };
    int status = wait_for(&(struct spawn){ "./absent", argv, .output = -1 });
    g_assert_cmpint(WEXITSTATUS(status), ==, 127);
}

static void test_open_program_runs_and_is_not_inherited(void)
{
    AUTO_CLOSE int program = open("/bin/sh", O_PATH | O_CLOEXEC);
    char *argv[] = { "sh", "-c", "test ! -e /proc/self/fd/3", NULL };
    struct spawn spawn = { "./absent", argv, .output = -1, .program_fd = &program };
    g_assert_cmpint(wait_for(&spawn), ==, 0);
}

static void test_service_manager_is_told_ready(void)
{
    struct sockaddr_un address = { AF_UNIX, "notify" };
    AUTO_CLOSE int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    g_assert_no_errno(bind(manager, (struct sockaddr *)&address, sizeof address));
    g_setenv("NOTIFY_SOCKET", address.sun_path, true);
    process_notify_ready();
    char message[16] = "";
    g_assert_no_errno((int)read(manager, message, sizeof message - 1));
    g_assert_cmpstr(message, ==, "READY=1");
}

static void test_log_message_is_one_line(void)
{
    AUTO_CLOSE int saved = dup(STDERR_FILENO);
    AUTO_CLOSE int file = open("log", O_WRONLY | O_CREAT, 0600);
    dup2(file, STDERR_FILENO);
    log_open("test");
    log_warning("%s", "a\nerror: b");
    dup2(saved, STDERR_FILENO);
    expect_content("log", "test: warning: a\\nerror: b\n");
}

enum {
    MESSAGES = 2000
};

static void *post_numbers(void *mailbox)
{
    for (int number = 0; number < MESSAGES; number++)
        mailbox_post(mailbox, g_memdup2(&number, sizeof number));
    return NULL;
}

static bool is_readable(const struct mailbox *mailbox)
{
    return poll(&(struct pollfd){ .fd = mailbox_fd(mailbox), .events = POLLIN }, 1, 0) == 1;
}

static void test_mailbox_wakes_for_each_message_in_order(void)
{
    struct mailbox *mailbox = mailbox_new(g_free);
    pthread_t sender;
    pthread_create(&sender, NULL, post_numbers, mailbox);
    for (int wanted = 0; wanted < MESSAGES; wanted++) {
        mailbox_wait(mailbox, clock_steady() + MINUTE);
        g_autofree int *number = mailbox_take(mailbox);
        g_assert_nonnull(number);
        g_assert_cmpint(*number, ==, wanted);
    }
    pthread_join(sender, NULL);
    g_assert_false(is_readable(mailbox));
    mailbox_post(mailbox, g_strdup("unread"));
    g_assert_true(is_readable(mailbox));
    mailbox_free(mailbox);
}

static void test_worklist_keeps_each_key_once(void)
{
    struct worklist list;
    worklist_init(&list);
    worklist_add(&list, "a");
    worklist_add(&list, "b");
    worklist_add(&list, "a");
    g_autofree char *first = worklist_take(&list);
    worklist_add(&list, "a");
    g_autofree char *second = worklist_take(&list);
    g_autofree char *third = worklist_take(&list);
    g_autofree char *order = g_strconcat(first, second, third, NULL);
    g_assert_cmpstr(order, ==, "aba");
    g_assert_true(worklist_is_empty(&list));
    worklist_destroy(&list);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/system/modes-ignore-the-umask", test_modes_ignore_the_umask);
    g_test_add_func("/system/file-is-no-folder", test_file_is_no_folder);
    g_test_add_func("/system/replace-leaves-readers-the-old-file",
                    test_replace_leaves_readers_the_old_file);
    g_test_add_func("/system/remove-tree-follows-no-link", test_remove_tree_follows_no_link);
    g_test_add_func("/system/lock-lasts-as-long-as-its-descriptor",
                    test_lock_lasts_as_long_as_its_descriptor);
    g_test_add_func("/system/child-gets-only-the-named-descriptors",
                    test_child_gets_only_the_named_descriptors);
    g_test_add_func("/system/signals-are-read-and-not-inherited",
                    test_signals_are_read_and_not_inherited);
    g_test_add_func("/system/missing-program-exits-with-127", test_missing_program_exits_with_127);
    g_test_add_func("/system/open-program-runs-and-is-not-inherited",
                    test_open_program_runs_and_is_not_inherited);
    g_test_add_func("/system/service-manager-is-told-ready", test_service_manager_is_told_ready);
    g_test_add_func("/system/log-message-is-one-line", test_log_message_is_one_line);
    g_test_add_func("/system/mailbox-wakes-for-each-message-in-order",
                    test_mailbox_wakes_for_each_message_in_order);
    g_test_add_func("/system/worklist-keeps-each-key-once", test_worklist_keeps_each_key_once);

    g_autofree char *scratch = g_dir_make_tmp("topofs-XXXXXX", NULL);
    g_assert_no_errno(chdir(scratch));
    int status = g_test_run();
    g_assert_true(files_remove_tree(scratch, NULL));
    return status;
}
