/* `SCOPED(spec) *spec = ...` calls spec_free at the end of the scope, as g_autoptr would. */
#pragma once

#define SCOPED(type) __attribute__((cleanup(type##_scope_end))) struct type

#define DEFINE_SCOPED(type)                                    \
    static inline void type##_scope_end(struct type **pointer) \
    {                                                          \
        if (*pointer)                                          \
            type##_free(*pointer);                             \
    }
