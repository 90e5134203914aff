/* What one check has found. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Starts as all zeros. Each text is valid UTF-8, or NULL. */
struct check_result {
    bool is_known;
    char *cause;  /* of a miss, in our own words; NULL for a pass */
    char *detail; /* the first line of a command's standard output. Like `cause`, it is public */
    char *errors; /* the start of its standard error, which only the private log may show */
};

static inline void check_result_clear(struct check_result *result)
{
    g_free(result->cause);
    g_free(result->detail);
    g_free(result->errors);
    *result = (struct check_result){ 0 };
}
