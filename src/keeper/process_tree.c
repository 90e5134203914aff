/* Lists the processes in /proc, selects those of one worker, and signals them. */
#include "topofs/keeper/process_tree.h"

#include "topofs/base/files.h"
#include "topofs/keeper/keeper.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 96,
    /* Fields of /proc/PID/stat, counted from the one after the process's name. */
    FIELD_STATE = 0,
    FIELD_PARENT = 1,
    FIELD_SESSION = 3,
    FIELD_FIRST_TIME = 11, /* in user and system mode: its own, and its reaped children's */
    FIELD_LAST_TIME = 14,
    FIELD_THREADS = 17,
    FIELD_START = 19,
    FIELD_RESIDENT = 21,
};

struct proc_entry {
    pid_t pid;
    pid_t parent;
    pid_t session;
    int64_t start;
    int64_t ticks;
    int64_t pages;
    bool selected;
};

static char *read_proc(pid_t pid, const char *name, size_t *length)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, length, NULL) ? g_steal_pointer(&text) : NULL;
}

static int64_t parse_number(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

/* Returns false if the process is gone, or is a zombie. */
static bool read_entry(pid_t pid, struct proc_entry *process)
{
    g_autofree char *stat = read_proc(pid, "stat", NULL);
    /* The name ends at the last parenthesis, since it may contain one itself. */
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    if (!name_end || !name_end[1])
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", FIELD_RESIDENT + 2);
    if (g_strv_length(fields) <= FIELD_RESIDENT)
        return false;
    *process = (struct proc_entry){
        .pid = pid,
        .parent = (pid_t)parse_number(fields[FIELD_PARENT]),
        .session = (pid_t)parse_number(fields[FIELD_SESSION]),
        .start = parse_number(fields[FIELD_START]),
        .pages = parse_number(fields[FIELD_RESIDENT]),
    };
    for (int i = FIELD_FIRST_TIME; i <= FIELD_LAST_TIME; i++)
        process->ticks += parse_number(fields[i]);
    /* A process whose main thread has ended shows as a zombie while its other threads run. */
    return fields[FIELD_STATE][0] != 'Z' || parse_number(fields[FIELD_THREADS]) > 1;
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct proc_entry *)a)->pid - ((const struct proc_entry *)b)->pid;
}

/* Returns an array of struct proc_entry, sorted by pid. */
GArray *process_tree_list(void)
{
    GArray *table = g_array_new(false, false, sizeof(struct proc_entry));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        struct proc_entry process;
        if (g_ascii_isdigit(name[0]) && read_entry((pid_t)parse_number(name), &process))
            g_array_append_val(table, process);
    }
    g_array_sort(table, compare_pids);
    return table;
}

static struct proc_entry *find_process(const GArray *table, pid_t pid)
{
    struct proc_entry key = { .pid = pid };
    return table->len ? bsearch(&key, table->data, table->len, sizeof key, compare_pids) : NULL;
}

static void select_descendants(GArray *table)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (guint i = 0; i < table->len; i++) {
            struct proc_entry *process = &g_array_index(table, struct proc_entry, i);
            const struct proc_entry *parent = find_process(table, process->parent);
            if (!process->selected && parent && parent->selected)
                process->selected = grew = true;
        }
    }
}

/* Signals the selected processes and their descendants, except this one. False if none got it. */
static bool signal_selected(GArray *table, int number)
{
    select_descendants(table);
    bool any = false;
    for (guint i = 0; i < table->len; i++) {
        const struct proc_entry *listed = &g_array_index(table, struct proc_entry, i);
        struct proc_entry now;
        /* Listing takes a while, and the pid may have been reused since. */
        if (listed->selected && listed->pid != getpid() && read_entry(listed->pid, &now) &&
            now.start == listed->start)
            any |= kill(listed->pid, number) == 0;
    }
    return any;
}

void process_tree_signal(int number)
{
    g_autoptr(GArray) table = process_tree_list();
    struct proc_entry *self = find_process(table, getpid());
    if (self)
        self->selected = true;
    signal_selected(table, number);
}

static char *boot_id(void)
{
    char *text = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
    return text ? g_strstrip(text) : g_strdup("unknown");
}

bool process_tree_record_self(int fd)
{
    struct proc_entry self;
    if (!read_entry(getpid(), &self))
        return false;
    g_autofree char *boot = boot_id();
    g_autofree char *text = g_strdup_printf("%s %d %" G_GINT64_FORMAT, boot, self.pid, self.start);
    /* Records are padded to one length, so that a single write replaces the previous one. */
    g_autofree char *record = g_strdup_printf("%-*s\n", RECORD_BYTES - 1, text);
    return pwrite(fd, record, RECORD_BYTES, 0) == RECORD_BYTES;
}

/* `list` is "environ" or "cmdline". */
static bool proc_list_contains(pid_t pid, const char *list, const char *word)
{
    size_t length = 0;
    g_autofree char *words = read_proc(pid, list, &length);
    for (size_t at = 0; words && at < length; at += strlen(words + at) + 1) {
        if (strcmp(words + at, word) == 0)
            return true;
    }
    return false;
}

/* Sets the pid and the start. Returns false unless there is a record from this boot. */
static bool read_record(int record_fd, struct proc_entry *recorded)
{
    char record[RECORD_BYTES + 1] = "";
    if (pread(record_fd, record, RECORD_BYTES, 0) <= 0)
        return false;
    g_auto(GStrv) fields = g_strsplit(record, " ", 3);
    g_autofree char *boot = boot_id();
    if (g_strv_length(fields) < 3 || strcmp(fields[0], boot) != 0)
        return false;
    *recorded = (struct proc_entry){ .pid = (pid_t)parse_number(fields[1]),
                                     .start = parse_number(fields[2]) };
    return true;
}

bool process_tree_signal_recorded(int record_fd, int pid, int number)
{
    /* The descriptor comes before the check, so the pid cannot go to another process after it. */
    AUTO_CLOSE int process = pidfd_open(pid, 0);
    struct proc_entry recorded;
    struct proc_entry now;
    return read_record(record_fd, &recorded) && recorded.pid == pid && read_entry(pid, &now) &&
           now.start == recorded.start && pidfd_send_signal(process, number, NULL, 0) == 0;
}

bool process_tree_kill_orphans(int record_fd, const char *token)
{
    struct proc_entry recorded;
    if (!read_record(record_fd, &recorded))
        return false;

    g_autoptr(GArray) table = process_tree_list();
    const struct proc_entry *leader = find_process(table, recorded.pid);
    bool leader_lives = leader && leader->start == recorded.start;
    g_autofree char *variable = g_strconcat(PROCESS_TREE_VARIABLE "=", token, NULL);
    for (guint i = 0; i < table->len; i++) {
        struct proc_entry *process = &g_array_index(table, struct proc_entry, i);
        process->selected = (leader_lives && process->session == leader->pid) ||
                            proc_list_contains(process->pid, "environ", variable);
    }
    return signal_selected(table, SIGKILL);
}

void process_tree_measure(GArray *listing, int record_fd, struct worker_usage *usage)
{
    struct proc_entry recorded;
    const struct proc_entry *first =
        read_record(record_fd, &recorded) ? find_process(listing, recorded.pid) : NULL;
    if (!first || first->start != recorded.start)
        return;
    for (guint i = 0; i < listing->len; i++) {
        struct proc_entry *process = &g_array_index(listing, struct proc_entry, i);
        process->selected = process->parent == first->parent;
    }
    select_descendants(listing);
    for (guint i = 0; i < listing->len; i++) {
        const struct proc_entry *process = &g_array_index(listing, struct proc_entry, i);
        if (!process->selected)
            continue;
        usage->cpu_time += process->ticks * SECOND / sysconf(_SC_CLK_TCK);
        usage->memory += process->pages * sysconf(_SC_PAGESIZE);
        usage->processes++;
    }
}

static bool is_of_our_user(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    struct stat folder;
    return stat(path, &folder) == 0 && folder.st_uid == geteuid();
}

void process_tree_continue_keeper(const char *slot_folder)
{
    g_autoptr(GArray) table = process_tree_list();
    for (guint i = 0; i < table->len; i++) {
        pid_t pid = g_array_index(table, struct proc_entry, i).pid;
        if (is_of_our_user(pid) && proc_list_contains(pid, "cmdline", KEEPER_OPTION) &&
            proc_list_contains(pid, "cmdline", slot_folder))
            kill(pid, SIGCONT);
    }
}
