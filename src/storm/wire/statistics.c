#include "statistics.h"

#define ALL_TIME ":all-time"
#define MOST_TUPLES ((int64_t)1 << 42)
#define LONGEST_LATENCY 1e9

bool storm_is_system_name(const char *name)
{
    return g_str_has_prefix(name, "__");
}

/* One figure, for each stream in the window, and summed over all time. */
struct stream_figures {
    GHashTable *window; /* of double, by the stream's encoded key */
    double all_time;
};

static void figures_clear(struct stream_figures *figures)
{
    g_clear_pointer(&figures->window, g_hash_table_unref);
}

/* A bolt's input streams are keyed by a struct, and all others by their name. */
static GBytes *read_stream(struct thrift *in, enum thrift_type key)
{
    GBytes *stream = NULL;
    if (key == THRIFT_STRUCT)
        thrift_raw_struct(in, &stream);
    else
        thrift_binary(in, &stream);
    return stream;
}

/* Storm's mean of no tuples can be NaN, which fails both comparisons. */
static double read_figure(struct thrift *in, enum thrift_type type)
{
    double value = type == THRIFT_DOUBLE ? thrift_double(in) : (double)thrift_i64(in);
    double limit = type == THRIFT_DOUBLE ? LONGEST_LATENCY : (double)MOST_TUPLES;
    return value > 0 ? MIN(value, limit) : 0;
}

static void read_figures(struct thrift *in, enum thrift_type key, enum thrift_type type,
                         struct stream_figures *figures)
{
    if (!figures->window)
        figures->window = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                (GDestroyNotify)g_bytes_unref, g_free);
    EACH_ITEM (in, thrift_map(in, THRIFT_STRING, THRIFT_MAP)) {
        g_autofree char *window = NULL;
        thrift_string(in, &window);
        for (size_t left = thrift_map(in, key, type); left > 0 && !in->flaw; left--) {
            g_autoptr(GBytes) stream = read_stream(in, key);
            double value = read_figure(in, type);
            if (g_str_equal(window, STORM_WINDOW))
                g_hash_table_insert(figures->window, g_steal_pointer(&stream),
                                    g_memdup2(&value, sizeof value));
            else if (g_str_equal(window, ALL_TIME))
                figures->all_time += value;
        }
    }
}

static int64_t to_count(double sum)
{
    return (int64_t)MIN(sum, (double)MOST_TUPLES);
}

static bool is_system_stream(GBytes *stream)
{
    size_t length = 0;
    const char *name = g_bytes_get_data(stream, &length);
    return length >= 2 && name[0] == '_' && name[1] == '_';
}

/* Adds up the window's counts, each times its stream's entry in `weights` if that is given. */
static double sum_window(const struct stream_figures *counts, const struct stream_figures *weights)
{
    if (!counts->window || (weights && !weights->window))
        return 0;
    double sum = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, counts->window);
    for (void *stream, *count; g_hash_table_iter_next(&each, &stream, &count);) {
        const double *weight =
            weights ? g_hash_table_lookup(weights->window, stream) : &(double){ 1 };
        if (weight && !is_system_stream(stream))
            sum += *(const double *)count * *weight;
    }
    return sum;
}

/* Reads a SpoutStats or a BoltStats, whose first two fields are alike. */
static void read_specific(struct thrift *in, struct storm_statistics *statistics)
{
    bool is_bolt = statistics->kind == COMPONENT_BOLT;
    enum thrift_type key = is_bolt ? THRIFT_STRUCT : THRIFT_STRING;
    __attribute__((cleanup(figures_clear))) struct stream_figures acked = { 0 }, failed = { 0 },
                                                                  executed = { 0 }, latency = { 0 };
    EACH_FIELD (field, in) {
        if (field == FIELD(1, MAP))
            read_figures(in, key, THRIFT_I64, &acked);
        else if (field == FIELD(2, MAP))
            read_figures(in, key, THRIFT_I64, &failed);
        else if (field == FIELD(4, MAP) && is_bolt)
            read_figures(in, key, THRIFT_I64, &executed);
        else if (field == (is_bolt ? FIELD(5, MAP) : FIELD(3, MAP)))
            read_figures(in, key, THRIFT_DOUBLE, &latency);
        else
            thrift_skip(in, field);
    }
    const struct stream_figures *timed = is_bolt ? &executed : &acked;
    statistics->acked = to_count(sum_window(&acked, NULL));
    statistics->failed = to_count(sum_window(&failed, NULL));
    statistics->timed = to_count(sum_window(timed, NULL));
    statistics->total_time = sum_window(timed, &latency);
    statistics->all_acked = to_count(acked.all_time);
    statistics->all_failed = to_count(failed.all_time);
}

static void read_union(struct thrift *in, struct storm_statistics *statistics)
{
    EACH_FIELD (field, in) {
        if (field == FIELD(1, STRUCT) || field == FIELD(2, STRUCT)) {
            statistics->kind = field == FIELD(1, STRUCT) ? COMPONENT_BOLT : COMPONENT_SPOUT;
            read_specific(in, statistics);
        } else {
            thrift_skip(in, field);
        }
    }
}

void storm_statistics_read(struct thrift *in, struct storm_statistics *statistics)
{
    __attribute__((cleanup(figures_clear))) struct stream_figures emitted = { 0 };
    EACH_FIELD (field, in) {
        if (field == FIELD(1, MAP))
            read_figures(in, THRIFT_STRING, THRIFT_I64, &emitted);
        else if (field == FIELD(3, STRUCT))
            read_union(in, statistics);
        else
            thrift_skip(in, field);
    }
    statistics->emitted = to_count(sum_window(&emitted, NULL));
}
