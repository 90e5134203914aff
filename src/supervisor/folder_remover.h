/*
 * A thread that removes folders. A worker may leave a million files, and the main loop must not
 * wait for their removal.
 */
#pragma once

struct folder_remover;

/* The remover has the folder `trash` to itself, and first removes what was left there. */
struct folder_remover *folder_remover_start(const char *trash);
/* Waits until every discarded folder has been removed. */
void folder_remover_stop(struct folder_remover *remover);

/* Moves `path` to the trash, so the name is free on return. `path` need not exist. */
void folder_remover_discard(struct folder_remover *remover, const char *path);
