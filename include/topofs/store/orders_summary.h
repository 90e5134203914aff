/* What a leader keeps of the orders that it has stored: enough to make the next patch. Pure. */
#pragma once

#include "topofs/store/layout.h"

struct orders_summary;

struct orders_summary *orders_summary_new(const struct orders *orders);
void orders_summary_free(struct orders_summary *summary);
DEFINE_SCOPED(orders_summary)

/*
 * The summary of later orders, which have a worker at each of the rising `ports`. `after` may leave
 * out workers that are as before. `*patch` becomes what orders_diff would give.
 */
struct orders_summary *orders_summary_next(const struct orders_summary *before, const GArray *ports,
                                           const struct orders *after, GBytes **patch);
