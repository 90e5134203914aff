/*
 * A planted fault, linked in with --wrap=zk_commit: the head is written whatever its version, and
 * a journal entry replaces one that exists. So nothing stops the commit of a deposed leader.
 */
#include "topofs/store/layout.h"
#include "topofs/zk/zk.h"

enum zk_result fenced_commit(struct zk *zk, const struct zk_op *ops, size_t count,
                             size_t *culprit) __asm__("__real_zk_commit");
enum zk_result unfenced_commit(struct zk *zk, const struct zk_op *ops, size_t count,
                               size_t *culprit) __asm__("__wrap_zk_commit");

enum zk_result unfenced_commit(struct zk *zk, const struct zk_op *ops, size_t count,
                               size_t *culprit)
{
    g_autofree struct zk_op *loose = g_memdup2(ops, count * sizeof *ops);
    for (size_t i = 0; i < count; i++) {
        if (loose[i].kind == ZK_SET && strcmp(loose[i].path, NODE_HEAD) == 0)
            loose[i].version = ZK_ANY_VERSION;
    }
    size_t index = 0;
    enum zk_result result = fenced_commit(zk, loose, count, &index);
    if (result == ZK_EXISTS && g_str_has_prefix(loose[index].path, FOLDER_JOURNAL "/")) {
        loose[index].kind = ZK_SET;
        loose[index].version = ZK_ANY_VERSION;
        result = fenced_commit(zk, loose, count, &index);
    }
    if (culprit && result != ZK_OK)
        *culprit = index;
    return result;
}
