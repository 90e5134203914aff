/* A planted fault, linked in with --wrap=lease_renew: a keeper's lease never ends. */
#include "../../src/keeper/lease.h"

void real_renew(struct lease *lease, msec end, bool may_begin) __asm__("__real_lease_renew");
void endless_renew(struct lease *lease, msec end, bool may_begin) __asm__("__wrap_lease_renew");

void endless_renew(struct lease *lease, msec end, bool may_begin)
{
    real_renew(lease, end + DAY, may_begin);
}
