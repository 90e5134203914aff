/*
 * A worker's further ports. A spec has their names as "admin metrics", and a placement has them
 * with their numbers, as "admin:7701,metrics:7702". NULL stands for none. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/limits.h"

struct port_numbers {
    int at[LIMIT_NAMED_PORTS];
    int count;
};

/* Reads the key `ports` into a `char *`. */
bool port_names_parse(const char *text, void *field, GError **error);
bool port_names_are_valid(const char *names);
int port_names_count(const char *names);

/* There must be a number for each name. The caller frees the result. */
char *named_ports_format(const char *names, const struct port_numbers *numbers);
bool named_ports_are_valid(const char *ports);
/* The text must be valid. */
struct port_numbers named_ports_numbers(const char *ports);
