#include "topofs/keeper/process_tree.h"

#include "topofs/keeper/keeper.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 96,
    /* Of /proc/PID/stat, counted from the field after the name. */
    FIELD_STATE = 0,
    FIELD_PARENT = 1,
    FIELD_SESSION = 3,
    FIELD_THREADS = 17,
    FIELD_START = 19,
};

struct process {
    pid_t pid;
    pid_t parent;
    pid_t session;
    int64_t start;
    bool chosen;
};

static char *read_proc(pid_t pid, const char *name, size_t *length)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, length, NULL) ? g_steal_pointer(&text) : NULL;
}

static int64_t number_in(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

/* False if the process is gone, or only waits to be reaped. */
static bool inspect(pid_t pid, struct process *process)
{
    g_autofree char *stat = read_proc(pid, "stat", NULL);
    /* The last one, since a process chooses its own name. */
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    if (!name_end || !name_end[1])
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", FIELD_START + 2);
    if (g_strv_length(fields) <= FIELD_START)
        return false;
    *process = (struct process){
        .pid = pid,
        .parent = (pid_t)number_in(fields[FIELD_PARENT]),
        .session = (pid_t)number_in(fields[FIELD_SESSION]),
        .start = number_in(fields[FIELD_START]),
    };
    /* One whose first thread has ended shows as a zombie while the others run. */
    return fields[FIELD_STATE][0] != 'Z' || number_in(fields[FIELD_THREADS]) > 1;
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

/* Of struct process, by pid. */
static GArray *list_processes(void)
{
    GArray *table = g_array_new(false, false, sizeof(struct process));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        struct process process;
        if (g_ascii_isdigit(name[0]) && inspect((pid_t)number_in(name), &process))
            g_array_append_val(table, process);
    }
    g_array_sort(table, compare_pids);
    return table;
}

static struct process *find_process(const GArray *table, pid_t pid)
{
    struct process key = { .pid = pid };
    return table->len ? bsearch(&key, table->data, table->len, sizeof key, compare_pids) : NULL;
}

static void choose_descendants(GArray *table)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (guint i = 0; i < table->len; i++) {
            struct process *process = &g_array_index(table, struct process, i);
            const struct process *parent = find_process(table, process->parent);
            if (!process->chosen && parent && parent->chosen)
                process->chosen = grew = true;
        }
    }
}

/* Signals the chosen and their descendants, but for ourselves. Returns whether there was any. */
static bool signal_chosen(GArray *table, int number)
{
    choose_descendants(table);
    bool any = false;
    for (guint i = 0; i < table->len; i++) {
        const struct process *listed = &g_array_index(table, struct process, i);
        struct process now;
        /* Listing takes a while, and a pid may have been used again since. */
        if (listed->chosen && listed->pid != getpid() && inspect(listed->pid, &now) &&
            now.start == listed->start)
            any |= kill(listed->pid, number) == 0;
    }
    return any;
}

void process_tree_signal(int number)
{
    g_autoptr(GArray) table = list_processes();
    struct process *self = find_process(table, getpid());
    if (self)
        self->chosen = true;
    signal_chosen(table, number);
}

static char *boot_id(void)
{
    char *text = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
    return text ? g_strstrip(text) : g_strdup("unknown");
}

bool process_tree_record_self(int fd)
{
    struct process self;
    if (!inspect(getpid(), &self))
        return false;
    g_autofree char *boot = boot_id();
    g_autofree char *text = g_strdup_printf("%s %d %" G_GINT64_FORMAT, boot, self.pid, self.start);
    /* Of one length, so that a single write replaces the last record. */
    g_autofree char *record = g_strdup_printf("%-*s\n", RECORD_BYTES - 1, text);
    return pwrite(fd, record, RECORD_BYTES, 0) == RECORD_BYTES;
}

/* `list` is "environ" or "cmdline". */
static bool has_word(pid_t pid, const char *list, const char *word)
{
    size_t length = 0;
    g_autofree char *words = read_proc(pid, list, &length);
    for (size_t at = 0; words && at < length; at += strlen(words + at) + 1) {
        if (strcmp(words + at, word) == 0)
            return true;
    }
    return false;
}

bool process_tree_kill_orphans(int record_fd, const char *token)
{
    char record[RECORD_BYTES + 1] = "";
    if (pread(record_fd, record, RECORD_BYTES, 0) <= 0)
        return false;
    g_auto(GStrv) fields = g_strsplit(record, " ", 3);
    g_autofree char *boot = boot_id();
    if (g_strv_length(fields) < 3 || strcmp(fields[0], boot) != 0)
        return false;

    g_autoptr(GArray) table = list_processes();
    const struct process *leader = find_process(table, (pid_t)number_in(fields[1]));
    bool leader_lives = leader && leader->start == number_in(fields[2]);
    g_autofree char *variable = g_strconcat(PROCESS_TREE_VARIABLE "=", token, NULL);
    for (guint i = 0; i < table->len; i++) {
        struct process *process = &g_array_index(table, struct process, i);
        process->chosen = (leader_lives && process->session == leader->pid) ||
                          has_word(process->pid, "environ", variable);
    }
    return signal_chosen(table, SIGKILL);
}

static bool is_ours(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    struct stat folder;
    return stat(path, &folder) == 0 && folder.st_uid == geteuid();
}

void process_tree_continue_keeper(const char *slot_folder)
{
    g_autoptr(GArray) table = list_processes();
    for (guint i = 0; i < table->len; i++) {
        pid_t pid = g_array_index(table, struct process, i).pid;
        if (is_ours(pid) && has_word(pid, "cmdline", KEEPER_OPTION) &&
            has_word(pid, "cmdline", slot_folder))
            kill(pid, SIGCONT);
    }
}
