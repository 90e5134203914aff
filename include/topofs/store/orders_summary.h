/* What a leader keeps of the orders that it has stored: enough to make the next patch. Pure. */
#pragma once

#include "topofs/store/layout.h"

struct orders_summary;

/* Takes the orders. */
struct orders_summary *orders_summary_new(struct orders *orders);
void orders_summary_free(struct orders_summary *summary);
/* What orders_diff would give for the orders that were summarized. */
GBytes *orders_summary_diff(const struct orders_summary *before, const struct orders *after);
