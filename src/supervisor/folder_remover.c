#include "folder_remover.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

struct janitor {
    char *trash;
    struct mailbox *paths; /* an empty one ends the thread */
    pthread_t thread;
};

static void remove_tree(const char *path)
{
    g_autoptr(GError) error = NULL;
    if (!files_remove_tree(path, &error))
        log_warning("%s", error->message);
}

static void *work(void *context)
{
    struct janitor *janitor = context;
    for (;;) {
        mailbox_wait(janitor->paths, NEVER);
        g_autofree char *path = mailbox_take(janitor->paths);
        if (path && !path[0])
            return NULL;
        if (path)
            remove_tree(path);
    }
}

struct janitor *janitor_start(const char *trash)
{
    struct janitor *janitor = g_new0(struct janitor, 1);
    janitor->trash = g_strdup(trash);
    janitor->paths = mailbox_new(g_free);
    g_autoptr(GDir) folder = g_dir_open(trash, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        mailbox_post(janitor->paths, g_build_filename(trash, name, NULL));
    if (pthread_create(&janitor->thread, NULL, work, janitor) != 0)
        g_error("cannot start a thread");
    return janitor;
}

void janitor_stop(struct janitor *janitor)
{
    mailbox_post(janitor->paths, g_strdup(""));
    pthread_join(janitor->thread, NULL);
    mailbox_free(janitor->paths);
    g_free(janitor->trash);
    g_free(janitor);
}

void janitor_discard(struct janitor *janitor, const char *path)
{
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *moved = g_build_filename(janitor->trash, name, NULL);
    if (rename(path, moved) == 0)
        mailbox_post(janitor->paths, g_steal_pointer(&moved));
    else if (errno != ENOENT)
        remove_tree(path);
}
