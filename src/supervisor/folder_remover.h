/* A thread that removes folders: a worker may leave a million files, and reports must not wait. */
#pragma once

struct janitor;

/* `trash` is a folder of its own. What an earlier janitor left there goes first. */
struct janitor *janitor_start(const char *trash);
/* Finishes its work first. */
void janitor_stop(struct janitor *janitor);

/* On return nothing has that name. It need not exist. */
void janitor_discard(struct janitor *janitor, const char *path);
