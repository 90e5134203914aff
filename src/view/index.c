/* Renders `index` and `index.json`. */
#include "listing.h"

#include "topofs/base/text.h"

enum column {
    COLUMN_NAME,
    COLUMN_STATUS,
    COLUMN_HEALTH,
    COLUMN_WORKERS,
    COLUMN_GAP = 2,
};

static const char *const headings[INDEX_PADDED_COLUMNS] = { "NAME", "STATUS", "HEALTH", "WORKERS" };

/* A job between runs has no count of workers to show, so it shows how the last one ended. */
static const char *idle_word(const struct model_topology *topology)
{
    if (!topology->job)
        return NULL;
    const struct job_run *run = job_runs_newest(topology->job->runs);
    if (!run)
        return "idle";
    return run->result == RUN_RUNNING ? NULL : run_result_names[run->result];
}

/* NULL for a WORKERS that has numbers. */
static const char *cell_word(const struct view *view, size_t column)
{
    if (!view->topology)
        return headings[column];
    if (column == COLUMN_NAME)
        return view->topology->name;
    if (column == COLUMN_WORKERS)
        return idle_word(view->topology);
    return column == COLUMN_STATUS ? status_names[view->topology->status]
                                   : health_names[shown_health(view)];
}

static void append_cell(GString *out, const struct view *view, size_t column)
{
    const char *word = cell_word(view, column);
    if (word) {
        g_string_append(out, word);
        return;
    }
    append_number(out, view->topology->workers_running);
    g_string_append_c(out, '/');
    append_number(out, view->topology->workers_wanted);
}

static size_t cell_length(const struct view *view, size_t column)
{
    const char *word = cell_word(view, column);
    if (word)
        return strlen(word);
    return number_length(view->topology->workers_running) + strlen("/") +
           number_length(view->topology->workers_wanted);
}

static void measure_cells(struct listing_row *row)
{
    for (size_t column = 0; column < INDEX_PADDED_COLUMNS; column++) {
        size_t length = cell_length(&row->view, column);
        row->widths[column] = MAX(row->widths[column], length);
    }
}

static void append_padded_cells(GString *out, const struct view *view, const size_t *widths)
{
    for (size_t column = 0; column < INDEX_PADDED_COLUMNS; column++) {
        size_t start = out->len;
        append_cell(out, view, column);
        do
            g_string_append_c(out, ' ');
        while (out->len < start + widths[column] + COLUMN_GAP);
    }
}

static void index_head(GString *out, const struct listing_row *row)
{
    append_padded_cells(out, &(struct view){ 0 }, row->widths);
    g_string_append(out, "UPTIME\n");
}

static struct short_text uptime_cell(const struct view *view)
{
    msec uptime = elapsed(view->topology->submitted, view->now.wall);
    return uptime == UNKNOWN ? (struct short_text){ "-" } : text_duration(uptime - uptime % SECOND);
}

static void index_row(GString *out, const struct listing_row *row)
{
    append_padded_cells(out, &row->view, row->widths);
    g_string_append(out, uptime_cell(&row->view).text);
    g_string_append_c(out, '\n');
}

static size_t index_length(G_GNUC_UNUSED const struct shared_topology *shared,
                           const struct listing_row *row)
{
    size_t length = strlen(uptime_cell(&row->view).text) + strlen("\n");
    for (size_t column = 0; column < INDEX_PADDED_COLUMNS; column++)
        length += row->widths[column] + COLUMN_GAP;
    return length;
}

const struct listing_format index_listing = {
    .passes = 1,
    .measure = measure_cells,
    .head = index_head,
    .row = index_row,
    .length = index_length,
    .tail = "",
};

static void json_head(GString *out, G_GNUC_UNUSED const struct listing_row *row)
{
    g_string_append_c(out, '[');
}

static void json_row(GString *out, const struct listing_row *row)
{
    if (row->number > 0)
        g_string_append(out, ",\n");
    append_topology_json(out, &row->view);
}

static size_t json_length(const struct shared_topology *shared, const struct listing_row *row)
{
    return (row->number > 0 ? strlen(",\n") : 0) + shared->json_length +
           topology_json_varying_length(&row->view);
}

const struct listing_format json_listing = {
    .passes = 1,
    .head = json_head,
    .row = json_row,
    .length = json_length,
    .tail = "]\n",
};
