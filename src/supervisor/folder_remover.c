#include "folder_remover.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/thread.h"

#include <errno.h>
#include <stdio.h>

struct folder_remover {
    char *trash;
    struct mailbox *paths; /* to remove; an empty path ends the thread */
    pthread_t thread;
};

static void remove_tree(const char *path)
{
    g_autoptr(GError) error = NULL;
    /* A program that has only just been killed may add one more file during the first try. */
    if (!files_remove_tree(path, NULL) && !files_remove_tree(path, &error))
        log_warning("%s", error->message);
}

static void *run(void *context)
{
    struct folder_remover *remover = context;
    for (;;) {
        mailbox_wait(remover->paths, NEVER);
        g_autofree char *path = mailbox_take(remover->paths);
        if (path && !path[0])
            return NULL;
        if (path)
            remove_tree(path);
    }
}

struct folder_remover *folder_remover_start(const char *trash)
{
    struct folder_remover *remover = g_new0(struct folder_remover, 1);
    remover->trash = g_strdup(trash);
    remover->paths = mailbox_new(g_free);
    g_autoptr(GDir) folder = g_dir_open(trash, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        mailbox_post(remover->paths, g_build_filename(trash, name, NULL));
    thread_start(&remover->thread, "remover", run, remover);
    return remover;
}

void folder_remover_stop(struct folder_remover *remover)
{
    mailbox_post(remover->paths, g_strdup(""));
    pthread_join(remover->thread, NULL);
    mailbox_free(remover->paths);
    g_free(remover->trash);
    g_free(remover);
}

void folder_remover_discard(struct folder_remover *remover, const char *path)
{
    g_autofree char *name = g_uuid_string_random();
    g_autofree char *moved = g_build_filename(remover->trash, name, NULL);
    if (rename(path, moved) == 0)
        mailbox_post(remover->paths, g_steal_pointer(&moved));
    else if (errno != ENOENT)
        remove_tree(path);
}
