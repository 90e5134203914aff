#include "topofs/base/shared_text.h"

#include <glib.h>
#include <stdatomic.h>

struct shared_text {
    atomic_uint references;
    char text[];
};

static struct shared_text *holder_of(char *text)
{
    return (struct shared_text *)(text - offsetof(struct shared_text, text));
}

char *shared_text_new(const char *text, size_t length)
{
    struct shared_text *shared = g_malloc(sizeof *shared + length + 1);
    atomic_init(&shared->references, 1);
    memcpy(shared->text, text, length);
    shared->text[length] = '\0';
    return shared->text;
}

char *shared_text_ref(char *text)
{
    if (text)
        atomic_fetch_add(&holder_of(text)->references, 1);
    return text;
}

void shared_text_unref(char *text)
{
    if (text && atomic_fetch_sub(&holder_of(text)->references, 1) == 1)
        g_free(holder_of(text));
}
