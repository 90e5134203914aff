#include "draw.h"

/* The first few topologies have no [executors], and so may surge. */
static int plain_topologies;
/* Most commands go to t0, so that they meet its rollouts half way. */
static bool favours_first;
/* Whether files have keys for placement, and which of the lasting ones each topology has. */
static bool constrains;
static bool is_exclusive[TOPOLOGIES];
static bool has_data[TOPOLOGIES];
/* What workers can tell of each topology's last file, before and after the scheduler's keys. */
static struct {
    char head[512];
    char tail[512];
} last_files[TOPOLOGIES];

void draw_start(void)
{
    plain_topologies = 1 + pick(2);
    favours_first = one_in(2);
    constrains = one_in(2);
    for (int name = 0; name < TOPOLOGIES; name++) {
        is_exclusive[name] = constrains && one_in(3);
        has_data[name] = constrains && name < plain_topologies && one_in(3);
    }
    memset(last_files, 0, sizeof last_files);
}

void *draw_item(const GPtrArray *items)
{
    return items->pdata[pick((int)items->len)];
}

int draw_name(void)
{
    return favours_first && !one_in(4) ? 0 : pick(TOPOLOGIES);
}

/* Format 1 refuses what is newer than it, so that is seldom tried there. */
static bool may_be_new(void)
{
    return checker_format() != FORMAT_1 || one_in(12);
}

static const char *draw_fetched_files(void)
{
    if (!may_be_new() || !one_in(3))
        return "";
    return one_in(6) ? DOWNLOAD("missing") : one_in(2) ? DOWNLOAD("server") : PACKAGE;
}

static void add_checked_program(GString *file)
{
    static const char *const checks[] = { "tcp", "http /ready", "exec true" };
    static const char *const bad[] = { "crash", "hang", "unready-early", "unready-late" };
    g_string_append_printf(file,
                           "command = %s %d\nheartbeat = %s\ncheck-interval = 0.5\n"
                           "check-timeout = 0.5\nwatchdog = 2\nstable-after = 1.2\n",
                           one_in(3)   ? bad[pick(4)]
                           : one_in(3) ? "slow"
                                       : "run",
                           pick(3), checks[pick(3)]);
}

static void add_unchecked_program(GString *file)
{
    const char *program = one_in(8) ? "crash" : one_in(12) ? "hang" : "run";
    /* A plain process is ready as soon as it has lasted, so only one that notifies can hang. */
    g_string_append_printf(file,
                           "command = %s %d\nheartbeat = %s\nready-after = 0.2\n"
                           "stable-after = 0.5\n",
                           program, pick(3), strcmp(program, "hang") == 0 ? "notify" : "process");
}

static void add_sometimes(GString *file, int count, const char *lines)
{
    g_string_append(file, one_in(count) ? lines : "");
}

const char *draw_labels(void)
{
    static const char *const labels[] = { "ssd zone=a", "ssd zone=b", "ssd zone=a gpu", "zone=b",
                                          "" };
    return labels[pick(G_N_ELEMENTS(labels))];
}

static void add_placement_keys(GString *head, int name)
{
    static const char *const sizes[] = { "memory = 256M\n", "memory = 600M\n", "cpu = 1\n",
                                         "memory = 400M\ncpu = 0.5\n" };
    add_sometimes(head, 3, one_in(2) ? "where = ssd\n" : "where = zone=a,b !gpu\n");
    add_sometimes(head, 4, "spread = zone\n");
    add_sometimes(head, 2, sizes[pick(G_N_ELEMENTS(sizes))]);
    add_sometimes(head, 5, one_in(3) ? "ports = a b\n" : "ports = a\n");
    g_string_append(head, has_data[name] && !one_in(8) ? "data = on\n" : "");
    g_string_append(head, is_exclusive[name] ? "exclusive = on\n" : "");
}

static void draw_head(int name, bool is_new)
{
    g_autoptr(GString) head = g_string_new(NULL);
    if (is_new && one_in(2))
        add_checked_program(head);
    else
        add_unchecked_program(head);
    g_string_append_printf(head, "message-timeout = %d\n", pick(3));
    add_sometimes(head, 6, one_in(2) ? "pause-signal = USR1\n" : PAUSE_SIGNALS);
    if (is_new) {
        add_sometimes(head, 2, one_in(3) ? "stop-delay = 1.5\n" : "stop-delay = 0.4\n");
        add_sometimes(head, 3, one_in(2) ? "uses = t0\n" : "uses = t1 t2 absent\n");
        add_sometimes(head, 4, "stop-signal = QUIT\n");
        add_sometimes(head, 4, "launch-timeout = 2\n");
    }
    if (constrains && may_be_new())
        add_placement_keys(head, name);
    g_strlcpy(last_files[name].head, head->str, sizeof last_files[name].head);
}

/* A name's tasks are fixed, so that most applies are accepted. */
static void draw_tail(int name)
{
    g_autoptr(GString) tail = g_string_new(NULL);
    if (name >= plain_topologies)
        g_string_printf(tail,
                        "[executors]\ncount = %d\nsplit = %d\n[tasks]\ncount = 6\nsplit = %d\n",
                        1 + pick(4), 1 + pick(2), name + 1);
    g_string_append(tail, draw_fetched_files());
    g_strlcpy(last_files[name].tail, tail->str, sizeof last_files[name].tail);
}

static void add_scheduler_keys(GString *file, int name, bool is_new)
{
    bool may_surge = is_new && name < plain_topologies && !is_exclusive[name] && !has_data[name];
    int surge = may_surge && !one_in(4) ? 1 + one_in(3) : 0;
    if (constrains && is_new && name < plain_topologies && !strstr(file->str, "spread") &&
        one_in(3))
        g_string_append(file, "workers = each\n");
    else
        g_string_append_printf(file, "workers = %d\n", 1 + pick(4));
    g_string_append_printf(file, "max-unavailable = %d\n", surge && one_in(2) ? 0 : 1 + one_in(4));
    if (surge)
        g_string_append_printf(file, "max-surge = %d\n", surge);
    if (is_new && one_in(2))
        g_string_append_printf(file, "canary = %d\npromote = %s\n", 1 + one_in(4),
                               one_in(2) ? "manual" : "auto");
    if (is_new)
        add_sometimes(file, 2, "auto-rollback = on\n");
}

/* Some files differ from the last only in the scheduler's keys. */
char *draw_file(int name)
{
    bool is_new = may_be_new() && !one_in(5);
    if (!last_files[name].head[0] || !one_in(5)) {
        draw_head(name, is_new);
        draw_tail(name);
    }
    GString *file = g_string_new(last_files[name].head);
    add_scheduler_keys(file, name, is_new);
    g_string_append(file, last_files[name].tail);
    return g_string_free(file, false);
}

char *draw_command(int name)
{
    const char *node = ((struct node *)draw_item(world.nodes))->id;
    switch (pick(27)) {
    case 0:
        return g_strdup_printf("submit t%d%s", name, one_in(3) ? " --inactive" : "");
    case 1:
        return g_strdup_printf("activate t%d", name);
    case 2:
        return g_strdup_printf("deactivate t%d", name);
    case 3:
        return g_strdup_printf("rebalance t%d %d -n %d", name, pick(3), 1 + pick(5));
    case 4:
        return g_strdup_printf("rebalance t%d -e count=%d", name, 1 + pick(8));
    case 5:
        return g_strdup_printf("kill t%d", name);
    case 6:
        return g_strdup_printf("kill t%d %d", name, pick(5));
    case 7:
        return g_strdup_printf("rollback t%d", name);
    case 8:
    case 9:
        return g_strdup_printf("scale t%d %d", name, pick(6));
    case 10:
    case 11:
        return g_strdup_printf("restart t%d%s", name, one_in(2) ? " 0" : "");
    case 12:
        return g_strdup_printf("drain %s 0.%d%s", node, pick(10), one_in(2) ? " --force" : "");
    case 13:
        return g_strdup_printf("resume %s", node);
    case 14:
        return g_strdup_printf("forget %s", node);
    case 15:
        return g_strdup_printf("promote t%d", name);
    case 16:
        return g_strdup_printf("signal t%d HUP%s", name, one_in(2) ? " 0" : "");
    case 17:
        return g_strdup_printf("move t%d %d%s%s", name, pick(2), one_in(2) ? " --to node1" : "",
                               has_data[name] && !one_in(4) ? " --without-data" : "");
    case 18:
        return g_strdup_printf("discard %s t%d %d", node, name, pick(3));
    default:
        return g_strdup_printf("apply t%d", name);
    }
}
