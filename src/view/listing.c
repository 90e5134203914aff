/* Walks a listing over all topologies. index.c and metrics.c supply the formats. */
#include "listing.h"

#include "topofs/base/each.h"

struct listing {
    const struct listing_format *format;
    struct view_cluster cluster; /* only link.connected is set, as rows need no more */
    GPtrArray *topologies;       /* of struct shared_topology, by name */
    struct listing_row row;
};

static gboolean add_reference(G_GNUC_UNUSED void *name, void *shared, void *topologies)
{
    g_ptr_array_add(topologies, g_rc_box_acquire(shared));
    return false;
}

struct listing *listing_open(GString *out, const struct listing_format *format,
                             const struct view *view)
{
    struct listing *listing = g_new0(struct listing, 1);
    listing->format = format;
    listing->topologies = g_ptr_array_new_with_free_func(shared_topology_unref);
    g_tree_foreach(view->cluster->topologies, add_reference, listing->topologies);

    listing->row.view = *view;
    if (format->measure) {
        format->measure(&listing->row);
        EACH (const struct shared_topology, shared, listing->topologies) {
            listing->row.view.topology = shared->model;
            format->measure(&listing->row);
        }
    }
    format->head(out, &listing->row);

    listing->cluster.link.connected = view->cluster->link.connected;
    listing->row.view.cluster = &listing->cluster;
    return listing;
}

size_t listing_length_after_head(const struct listing *listing)
{
    struct listing_row row = listing->row;
    size_t length = strlen(listing->format->tail);
    for (row.number = 0; row.number < listing->topologies->len; row.number++) {
        const struct shared_topology *shared = listing->topologies->pdata[row.number];
        row.view.topology = shared->model;
        length += listing->format->length(shared, &row);
    }
    return length;
}

bool listing_continue(struct listing *listing, GString *out, size_t length)
{
    struct listing_row *row = &listing->row;
    for (; row->pass < listing->format->passes; row->pass++, row->number = 0) {
        for (; row->number < listing->topologies->len; row->number++) {
            if (out->len >= length)
                return true;
            const struct shared_topology *shared = listing->topologies->pdata[row->number];
            row->view.topology = shared->model;
            listing->format->row(out, row);
        }
    }
    g_string_append(out, listing->format->tail);
    return false;
}

void listing_free(struct listing *listing)
{
    g_ptr_array_unref(listing->topologies);
    g_free(listing);
}

void listing_excerpt(GString *out, const struct listing_format *format, const struct view *view)
{
    /* Render it as a second row, since a first row may have a heading. */
    struct listing_row row = { .view = *view, .number = 1 };
    if (!view->topology) {
        format->head(out, &row);
        return;
    }
    for (; row.pass < format->passes; row.pass++)
        format->row(out, &row);
}
