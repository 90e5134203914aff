/* A thread that removes folders: a worker may leave a million files, and reports must not wait. */
#pragma once

struct folder_remover;

/* `trash` is a folder of its own. What an earlier janitor left there goes first. */
struct folder_remover *folder_remover_start(const char *trash);
/* Finishes its work first. */
void folder_remover_stop(struct folder_remover *remover);

/* On return nothing has that name. It need not exist. */
void folder_remover_discard(struct folder_remover *remover, const char *path);
