#include "calls.h"

#include "topofs/base/thread.h"

void storm_calls_init(struct storm_calls *pool, const struct storm_access *access, unsigned limit)
{
    *pool = (struct storm_calls){ access, limit, .ended = mailbox_new(NULL) };
}

static void *run(void *argument)
{
    struct storm_call *call = argument;
    call->run(call);
    nimbus_session_close(&call->session);
    mailbox_post(call->pool->ended, call);
    return NULL;
}

static void start_waiting(struct storm_calls *pool)
{
    while (pool->running.length < pool->limit && pool->waiting.length > 0) {
        struct storm_call *call = g_queue_pop_head(&pool->waiting);
        g_queue_push_tail(&pool->running, call);
        call->session.cancel = mailbox_new(NULL);
        thread_start(&call->thread, "storm-call", run, call);
    }
}

void storm_calls_start(struct storm_calls *pool, struct storm_call *call, msec deadline)
{
    call->pool = pool;
    call->session = (struct nimbus_session){ pool->access, .deadline = deadline };
    g_queue_push_tail(&pool->waiting, call);
    start_waiting(pool);
}

static struct storm_call *find_in(const GQueue *calls, uint64_t id)
{
    GList *link = calls->head;
    while (link && ((struct storm_call *)link->data)->id != id)
        link = link->next;
    return link ? link->data : NULL;
}

struct storm_call *storm_calls_find(const struct storm_calls *pool, uint64_t id)
{
    struct storm_call *running = find_in(&pool->running, id);
    return running ? running : find_in(&pool->waiting, id);
}

void storm_call_cancel(struct storm_call *call)
{
    if (call->session.cancel) {
        mailbox_post(call->session.cancel, call);
    } else if (g_queue_remove(&call->pool->waiting, call)) {
        fail(&call->error, FAULT_INTERRUPTED, "interrupted");
        call->finish(call);
    }
}

void storm_calls_collect(struct storm_calls *pool)
{
    for (struct storm_call *call; (call = mailbox_take(pool->ended));) {
        pthread_join(call->thread, NULL);
        g_queue_remove(&pool->running, call);
        g_clear_pointer(&call->session.cancel, mailbox_free);
        call->finish(call);
    }
    start_waiting(pool);
}

void storm_calls_clear(struct storm_calls *pool)
{
    pool->limit = 0;
    for (GList *link = pool->running.head; link; link = link->next)
        storm_call_cancel(link->data);
    while (pool->running.length > 0) {
        mailbox_wait(pool->ended, NEVER);
        storm_calls_collect(pool);
    }
    while (pool->waiting.length > 0)
        storm_call_cancel(pool->waiting.head->data);
    mailbox_free(pool->ended);
}
