/* The kinds of value that the keys of [topology] take. */
#pragma once

#include "topofs/spec/spec.h"

/* Overwrites `field`, which has the key's default. The caller adds the key's name to an error. */
typedef bool parse_fn(const char *text, void *field, GError **error);

parse_fn parse_text, parse_path;                           /* char * */
parse_fn parse_selector, parse_label_key;                  /* char * */
parse_fn parse_schedule, parse_timezone;                   /* char * */
parse_fn parse_workers_or_0, parse_retries;                /* int */
parse_fn parse_pause_signal, parse_stop_signal;            /* int */
parse_fn parse_duration, parse_period, parse_check_period; /* msec */
parse_fn parse_timeout;                                    /* msec */
parse_fn parse_kind;                                       /* enum topology_kind */
parse_fn parse_switch;                                     /* bool */
parse_fn parse_log_size;                                   /* int64_t */
parse_fn parse_promotion;                                  /* enum promotion */
parse_fn parse_names;                                      /* GPtrArray *, to which it adds */
/* Their field is the whole struct spec, since they set several members. */
parse_fn parse_workers, parse_heartbeat;
