#include "topofs/store/report_writer.h"

#include "topofs/store/compressed.h"

void report_writer_init(struct report_writer *writer, const char *path)
{
    *writer = (struct report_writer){ path, CHAIN_LEAST_WORKERS,
                                      .parts = g_ptr_array_new_with_free_func(g_free) };
}

void report_writer_clear(struct report_writer *writer)
{
    report_free(writer->last);
    g_ptr_array_unref(writer->parts);
}

void report_write_clear(struct report_write *write)
{
    g_bytes_unref(write->node);
    g_free(write->part_path);
    g_bytes_unref(write->part);
}

struct report_write report_writer_plan(const struct report_writer *writer,
                                       const struct report *report, bool may_chain)
{
    g_autoptr(GBytes) patch = writer->last ? report_diff(writer->last, report) : NULL;
    struct report_write write = { .has_news = patch || !writer->last };
    /* A small report begins its chain at the next beat, which nobody waits for. */
    if (!may_chain || (write.has_news && report->workers->len < writer->least_workers)) {
        write.node = report_encode(report);
        write.ends_old_parts = !may_chain;
        return write;
    }
    write.at = writer->at;
    if (patch && chain_has_room(writer->at, writer->spare, patch)) {
        write.at.part++;
        write.part = g_steal_pointer(&patch);
    } else if (write.has_news || writer->at.id == 0) {
        write.at = chain_begin();
        write.ends_old_parts = true;
        write.part = compressed_if_large(report_encode(report));
    }
    write.part_path = write.part ? chain_part_path(writer->path, write.at) : NULL;
    write.node =
        chain_head_encode(&(struct chain_head){ write.at, { report->clock, report->orders_seq } });
    return write;
}

/* What cannot be deleted now waits for the next chain, or goes with the session. */
static void delete_parts(GPtrArray *parts, struct zk *zk)
{
    while (parts->len > 0) {
        g_autofree struct zk_op *ops = g_new(struct zk_op, parts->len);
        guint count = MIN(parts->len, CHAIN_LAST_PART + 1);
        for (guint i = 0; i < count; i++)
            ops[i] = (struct zk_op){ ZK_DELETE, parts->pdata[i], NULL, ZK_ANY_VERSION };
        size_t culprit = 0;
        enum zk_result result = zk_commit(zk, ops, count, &culprit);
        if (result == ZK_OK)
            g_ptr_array_remove_range(parts, 0, count);
        else if (result == ZK_NO_NODE)
            g_ptr_array_remove_index(parts, (guint)culprit);
        else
            return;
    }
}

void report_writer_finish(struct report_writer *writer, struct zk *zk, const struct report *report,
                          const struct report_write *write, enum zk_result result)
{
    /* The stored report stands, and beats can still repeat it. */
    if (result == ZK_OVER_QUOTA)
        return;
    int64_t session = zk_session(zk);
    if (session != 0 && session != writer->session) {
        g_ptr_array_set_size(writer->parts, 0);
        writer->session = session;
    }
    if (result == ZK_OK && write->ends_old_parts)
        delete_parts(writer->parts, zk);
    if (write->part && (result == ZK_OK || result == ZK_LOST))
        g_ptr_array_add(writer->parts, g_strdup(write->part_path));

    if (result != ZK_OK || write->has_news)
        g_clear_pointer(&writer->last, report_free);
    writer->at = result == ZK_OK ? write->at : (struct chain_position){ 0 };
    if (result != ZK_OK)
        return;
    if (write->has_news)
        writer->last = report_copy(report);
    if (write->part)
        writer->spare = write->at.part == 0 ? g_bytes_get_size(write->part)
                                            : writer->spare - chain_part_cost(write->part);
}
