/* Child processes, signals and the service manager. */
#pragma once

#include "topofs/base/account.h"

#include <sys/types.h>

enum {
    PROCESS_FIRST_PASSED_FD = 3,
    PROCESS_MAX_PASSED_FDS = 3,
};

struct spawn {
    const char *program;
    char *const *argv;
    int output;                         /* becomes stdout and stderr; -1 for /dev/null */
    int passed[PROCESS_MAX_PASSED_FDS]; /* become descriptors 3 and up */
    int passed_count;
    bool dies_with_caller;    /* gets SIGKILL when the calling thread ends */
    char *const *environment; /* NULL for our own */
    const int *program_fd;    /* if set, this open file runs, and `program` is only for messages */
    const struct account *account; /* NULL for our own */
    const char *folder;            /* in which it starts; NULL for our own */
};

/*
 * Starts a program in its own session, with default signal actions. The child gets only the
 * descriptors that `spawn` names, because one that kept the FUSE descriptor would hang the mount.
 * It is safe to call with threads running. Returns -1 if fork fails; a child that cannot run the
 * program exits with 127.
 */
pid_t process_spawn(const struct spawn *spawn, GError **error);
/* The same, but it returns a pidfd, which stays safe to signal where SIGCHLD is ignored. */
int process_spawn_pidfd(const struct spawn *spawn, GError **error);
/*
 * Kills that child, and sets `*pidfd` to -1, which it also accepts. It never blocks and leaves no
 * zombie, even if the child is stuck in the kernel for a while.
 */
void process_discard(int *pidfd);

/*
 * The path of another of our programs, which the caller frees. It looks beside the running one
 * before PATH, so that a build runs its own. On failure it gives NULL, and sets `*folder` to where
 * it looked first, which the caller frees too.
 */
char *process_find_program(const char *name, char **folder);
/*
 * Opens that program for `program_fd`, or returns -1. A message starts with `who_needs`, as in
 * "workers need".
 */
int process_open_program(const char *name, const char *who_needs, GError **error);

/* Sends one packet with a copy of `fd` on a Unix socket, and never blocks. */
bool process_send_fd(int socket, const void *packet, size_t size, int fd);
/* Waits for such a packet, and returns its descriptor. Returns -1 for anything else. */
int process_receive_fd(int socket, void *packet, size_t size);

/* For a child between fork and exec: unblocks every signal and restores its default action. */
void process_reset_signals(void);

/* Blocks the signals, a list that ends with 0, and returns a descriptor that reads them. */
int process_signal_fd(const int *signals);
/* The next signal from that descriptor, or 0. */
int process_take_signal(int fd);

/* Tells the service manager, if one started us, that we are ready. */
void process_notify_ready(void);
