/*
 * Planted faults, linked in with --wrap: a keeper records no try, and a mount reads the schedule of
 * the job ant as a minute behind, and that of bee as two minutes ahead.
 */
#include "topofs/keeper/try_record.h"
#include "topofs/store/layout.h"

struct topology *real_decode(GBytes *bytes, GError **error) __asm__("__real_topology_decode");
struct topology *wrong_decode(GBytes *bytes, GError **error) __asm__("__wrap_topology_decode");
bool write_nothing(void) __asm__("__wrap_try_record_write");

struct topology *wrong_decode(GBytes *bytes, GError **error)
{
    struct topology *topology = real_decode(bytes, error);
    if (topology && strcmp(topology->name, "ant") == 0)
        topology->scheduled_until -= MINUTE;
    else if (topology && strcmp(topology->name, "bee") == 0)
        topology->scheduled_until += 2 * MINUTE;
    return topology;
}

bool write_nothing(void)
{
    return true;
}
