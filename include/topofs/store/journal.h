/* What mounts tell each other through ZooKeeper: the head, the journal, the leader and requests. */
#pragma once

#include "topofs/spec/command.h"
#include "topofs/store/layout.h"

enum {
    /* Past either limit, the oldest entries are trimmed. A mount that needed them reloads. */
    JOURNAL_ENTRIES = 1000,
    JOURNAL_BYTES = 8 * 1024 * 1024,
    TOKEN_SIZE = 17,
};

/* A random id, which is never the same for two daemons or two terms. */
struct token {
    char text[TOKEN_SIZE];
};

struct token token_new(void);

/* Where the journal ends, and which leader wrote that. Every commit rewrites it. */
struct head {
    int64_t commit; /* the number of the last journal entry */
    int64_t seq;    /* of the last event */
    int64_t term;
    struct token writer;
    int format; /* the same commit sets the root's, which supervisors and release 1 read */
};

GBytes *head_encode(const struct head *head);
bool head_decode(GBytes *bytes, struct head *head, GError **error);

/* The outcome of a command, for the mount that named its attempt `request`. */
struct answer {
    char *request;
    enum fault fault;
    char *message;
    char *warning; /* or NULL */
    char *details; /* the further lines of a dry run, or NULL */
    int followers; /* how many of the command's have run too; the texts are of the last one */
};

struct stored_record {
    char *path;
    GBytes *data; /* NULL if it is deleted */
};

/*
 * What one commit changed. It is stored as a line of JSON, and then a line for each record: its
 * path, and its JSON unless it is deleted.
 */
struct journal_entry {
    struct head head;      /* as this commit left it */
    struct token previous; /* the writer of the entry before, which tells two histories apart */
    bool reload;           /* its records did not fit here, so readers must load again */
    GPtrArray *events;
    GPtrArray *answers;
    GPtrArray *records;
};

struct journal_entry *journal_entry_new(void);
void journal_entry_free(struct journal_entry *entry);
DEFINE_SCOPED(journal_entry)
/* Both copy what they add. */
void journal_entry_add_answer(struct journal_entry *entry, const struct answer *answer);
void journal_entry_add_record(struct journal_entry *entry, const char *path, GBytes *data);
GPtrArray *answers_new(void);

GBytes *journal_entry_encode(const struct journal_entry *entry);
struct journal_entry *journal_entry_decode(GBytes *bytes, GError **error);

GBytes *event_encode(const struct event *event);
struct event *event_decode(GBytes *bytes, GError **error);

/* Returns FOLDER/000000000042, for the journal and the audit. The caller frees it. */
char *numbered_path(const char *folder, int64_t number);

/* The content of the leader's ephemeral node, and of `term`. */
struct leader_node {
    char *host;
    char *mount_identity;
    /* What it supports. */
    key_set keys;
    uint64_t verbs; /* a mask of VERB_BIT */
    bool dry_run;
};

void leader_node_free(struct leader_node *leader);
DEFINE_SCOPED(leader_node)
GBytes *leader_node_encode(const struct leader_node *leader);
struct leader_node *leader_node_decode(GBytes *bytes, GError **error);

/* A request is a line of JSON, and then the packed files. The leader parses the command again. */
GBytes *request_encode(const struct command *command);
struct command *request_decode(GBytes *bytes, GError **error);
/*
 * A short request is repeated in its node's name, after `unique`, so that the leader has it from
 * the listing. The caller frees the name.
 */
char *request_name(const char *unique, GBytes *request);
/* NULL if the name does not have it. */
GBytes *request_from_name(const char *name);
