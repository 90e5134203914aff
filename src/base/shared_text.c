#include "topofs/base/shared_text.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

struct shared_text {
    atomic_uint references; /* it leaves 0, and reaches 0, only under the lock */
    char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *texts;

static struct shared_text *holder_of(const char *text)
{
    return (struct shared_text *)(text - offsetof(struct shared_text, text));
}

static const char *add(const char *text)
{
    size_t size = strlen(text) + 1;
    struct shared_text *shared = g_malloc(sizeof *shared + size);
    atomic_init(&shared->references, 1);
    memcpy(shared->text, text, size);
    g_hash_table_add(texts, shared->text);
    return shared->text;
}

const char *shared_text_of(const char *text)
{
    if (!text)
        return NULL;
    pthread_mutex_lock(&lock);
    if (!texts)
        texts = g_hash_table_new(g_str_hash, g_str_equal);
    const char *known = g_hash_table_lookup(texts, text);
    const char *shared = known ? shared_text_ref(known) : add(text);
    pthread_mutex_unlock(&lock);
    return shared;
}

const char *shared_text_ref(const char *shared)
{
    if (shared)
        atomic_fetch_add(&holder_of(shared)->references, 1);
    return shared;
}

void shared_text_unref(const char *shared)
{
    if (!shared)
        return;
    atomic_uint *references = &holder_of(shared)->references;
    for (unsigned count = atomic_load(references); count > 1;) {
        if (atomic_compare_exchange_weak(references, &count, count - 1))
            return;
    }
    pthread_mutex_lock(&lock);
    if (atomic_fetch_sub(references, 1) == 1) {
        g_hash_table_remove(texts, shared);
        g_free(holder_of(shared));
    }
    pthread_mutex_unlock(&lock);
}

void shared_text_set(const char **shared, const char *text)
{
    const char *old = *shared;
    *shared = shared_text_of(text);
    shared_text_unref(old);
}
