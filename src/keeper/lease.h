/*
 * The lease of an exclusive worker, and two measures in the kernel for when the keeper
 * does not act: it is killed soon after its lease, and its worker's process group is killed with
 * it. Times are of clock_boot.
 */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/error.h"

struct lease;

/* The new lease is not held yet. */
struct lease *lease_new(GError **error);
void lease_free(struct lease *lease);

/* Without `may_begin`, it only extends a lease that is still held. */
void lease_renew(struct lease *lease, msec end, bool may_begin);
bool lease_is_held(const struct lease *lease);
/* It is readable from the end of the lease until lease_confirm_end. */
int lease_fd(const struct lease *lease);
/* Call it once every process of the worker has had SIGKILL, or the keeper is killed too. */
void lease_confirm_end(struct lease *lease);

/* Call it in the worker's main process, once that leads its process group. */
bool lease_bind_process_group(const struct lease *lease, GError **error);
