/*
 * Where the records are in ZooKeeper, and how they are encoded: see docs/zookeeper.md.
 *
 * Decoders ignore keys that they do not know, and check every value that the rest of the program
 * relies on. If one is wrong, they return NULL with the cause. Encoders make free text valid UTF-8,
 * and cut it to the length that the decoders accept. Pure.
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/records/records.h"

#define LAYOUT_DEFAULT_ROOT "/topofs"

#define NODE_ROOT ""
#define NODE_HEAD "head"
/* In format 1 the leader's ephemeral node is `leader`, and in format 2 it is `elected`. */
#define NODE_LEADER "leader"
#define NODE_ELECTED "elected"
#define NODE_FENCE NODE_LEADER "/fence"
#define NODE_TERM "term"
#define FOLDER_TOPOLOGIES "topologies"
#define FOLDER_ASSIGNMENTS "assignments"
#define FOLDER_ERRORS "errors"
#define FOLDER_ENDPOINTS "endpoints"
#define FOLDER_SPECS "specs"
#define FOLDER_FILES "files"
#define FOLDER_SUPERVISORS "supervisors"
#define FOLDER_ORDERS "orders"
#define FOLDER_REPORTS "reports"
#define FOLDER_LEASES "leases"
#define FOLDER_FETCHES "fetches"
#define FOLDER_REQUESTS "requests"
#define FOLDER_JOURNAL "journal"
#define FOLDER_AUDIT "audit"
/* See chain.h. A load relies on the first being sorted after FOLDER_ASSIGNMENTS. */
#define PARTS_OF "parts-of-"
#define FOLDER_ASSIGNMENT_PARTS PARTS_OF FOLDER_ASSIGNMENTS
#define FOLDER_ORDER_PARTS PARTS_OF FOLDER_ORDERS
#define FOLDER_REPORT_PARTS PARTS_OF FOLDER_REPORTS

/* The caller frees these: FOLDER/NAME, and FOLDER/ID.SOURCE for a spec or its files. */
char *layout_path(const char *folder, const char *name);
char *layout_version_path(const char *folder, const char *topology_id, int source);

/* The path of the leader's ephemeral node. */
const char *layout_election_path(int format);

/* Fails with FAULT_UNSUPPORTED if the format is newer than this release. */
bool layout_check_format(int64_t format, GError **error);

GBytes *root_encode(const char *cluster, int format);
/* Returns the cluster's id. `format` may be NULL. A root of a newer format is FAULT_UNSUPPORTED. */
char *root_decode(GBytes *bytes, int *format, GError **error);

GBytes *topology_encode(const struct topology *topology);
struct topology *topology_decode(GBytes *bytes, GError **error);

GBytes *assignment_encode(const struct assignment *assignment);
struct assignment *assignment_decode(GBytes *bytes, GError **error);

GBytes *endpoint_list_encode(const struct endpoint_list *list);
struct endpoint_list *endpoint_list_decode(GBytes *bytes, GError **error);

GBytes *errors_encode(const struct errors *errors);
struct errors *errors_decode(GBytes *bytes, GError **error);

/* A spec that is resolved is stored with its values, and decoded without parsing its text. */
GBytes *spec_encode(const struct spec *spec);
struct spec *spec_decode(GBytes *bytes, GError **error);

GBytes *supervisor_encode(const struct supervisor *supervisor);
struct supervisor *supervisor_decode(GBytes *bytes, GError **error);

GBytes *orders_encode(const struct orders *orders);
struct orders *orders_decode(GBytes *bytes, GError **error);

/* Leaves out messages and outputs if the node would be too large. */
GBytes *report_encode(const struct report *report);
struct report *report_decode(GBytes *bytes, GError **error);
/*
 * Whether two encoded reports differ at most in their clocks and in the orders that they confirm,
 * without decoding them. If so, `*beat` becomes the later one's.
 */
bool report_is_repeat(GBytes *earlier, GBytes *later, struct beat *beat);

/*
 * A `_diff` returns a patch, or NULL if nothing differs. That of a report leaves out what a beat
 * carries. After a `_patch` has failed, the record is only fit to be freed.
 */
GBytes *assignment_diff(const struct assignment *before, const struct assignment *after);
bool assignment_patch(struct assignment *assignment, GBytes *patch, GError **error);
GBytes *orders_diff(const struct orders *before, const struct orders *after);
uint64_t order_digest(const struct order *order);
bool orders_patch(struct orders *orders, GBytes *patch, GError **error);
GBytes *report_diff(const struct report *before, const struct report *after);
bool report_patch(struct report *report, GBytes *patch, GError **error);

/* A node in FOLDER_LEASES has the clock of the report that last renewed them. UNKNOWN if damaged.
 */
GBytes *renewal_encode(msec clock);
msec renewal_decode(GBytes *bytes);

bool data_id_is_valid(const char *id);

/* One worker's part of a report, as its keeper sends it. */
GBytes *worker_report_encode(const struct worker_report *worker);
struct worker_report *worker_report_decode(GBytes *bytes, GError **error);
