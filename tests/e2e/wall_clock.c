/* Loaded with LD_PRELOAD, it adds the microseconds in the file $WALL_CLOCK to GLib's wall clock. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int64_t g_get_real_time(void);

int64_t g_get_real_time(void)
{
    char offset[32] = "0";
    const char *path = getenv("WALL_CLOCK");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file || !fgets(offset, sizeof offset, file) || fclose(file) != 0)
        abort();
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000 + strtoll(offset, NULL, 10);
}
