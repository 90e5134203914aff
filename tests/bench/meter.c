/*
 * meter ROUNDS PAUSE_MS PROBE [, PROBE]...
 *
 * Runs the probes in turn, so that whatever disturbs one disturbs all, and prints a line of
 * nanoseconds for each round. The pause before each lets the last one's after-effects pass. With 0
 * ROUNDS it runs until its input ends.
 */
#include "probe.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static const struct probe_kind *find_kind(const char *name)
{
    const struct probe_kind *const tables[] = { check_probes, file_probes, zookeeper_probes };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        for (const struct probe_kind *kind = tables[i]; kind->name; kind++) {
            if (g_strcmp0(kind->name, name) == 0)
                return kind;
        }
    }
    errx(EXIT_FAILURE, "no probe is called \"%s\"", name ? name : "");
}

static struct probe parse_probe(char **words)
{
    struct probe probe = { .kind = find_kind(words[0]), .words = words + 1 };
    g_auto(GStrv) needed = g_strsplit(probe.kind->usage, " ", -1);
    if (g_strv_length(probe.words) < g_strv_length(needed))
        errx(EXIT_FAILURE, "usage: %s %s", probe.kind->name, probe.kind->usage);
    return probe;
}

static GArray *parse_probes(char **words)
{
    GArray *probes = g_array_new(false, false, sizeof(struct probe));
    for (char **word = words, **first = words; first; word++) {
        bool last = !*word;
        if (!last && strcmp(*word, ",") != 0)
            continue;
        *word = NULL;
        struct probe probe = parse_probe(first);
        g_array_append_val(probes, probe);
        first = last ? NULL : word + 1;
    }
    return probes;
}

static bool input_has_ended(void)
{
    return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0) != 0;
}

static guint *shuffled(guint count)
{
    guint *order = g_new0(guint, count);
    for (guint i = 0; i < count; i++) {
        guint place = (guint)g_random_int_range(0, (int)i + 1);
        order[i] = order[place];
        order[place] = i;
    }
    return order;
}

/* In a new order each time, so that no probe always meets another's after-effects. */
static void run_round(GArray *probes, gulong pause, GString *out)
{
    g_autofree nsec *times = g_new0(nsec, probes->len);
    g_autofree guint *order = shuffled(probes->len);
    for (guint i = 0; i < probes->len; i++) {
        guint index = order[i];
        struct probe *probe = &g_array_index(probes, struct probe, index);
        if (pause)
            g_usleep(pause);
        times[index] = probe->kind->run(probe);
        probe->runs++;
    }
    for (guint i = 0; i < probes->len; i++)
        g_string_append_printf(out, "%" PRId64 "%c", times[i], i + 1 < probes->len ? ' ' : '\n');
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(EXIT_FAILURE, "usage: meter ROUNDS PAUSE_MS PROBE [, PROBE]...");
    guint64 rounds = g_ascii_strtoull(argv[1], NULL, 10);
    gulong pause = 1000 * g_ascii_strtoull(argv[2], NULL, 10);
    g_autoptr(GArray) probes = parse_probes(argv + 3);

    g_autoptr(GString) out = g_string_new(NULL);
    for (guint64 round = 0; rounds ? round < rounds : !input_has_ended(); round++)
        run_round(probes, pause, out);
    return fputs(out->str, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
