#include "control.h"

#include "../backend_call.h"
#include "../fs/attributes.h"
#include "../inotify/notify.h"
#include "line_command.h"
#include "lines.h"

#include "topofs/base/each.h"
#include "topofs/base/format.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <fcntl.h>

enum {
    MOST_WARNINGS = 10,
    /* Each is more than a commit holds, which tells the leader that more will come. */
    MOST_FOLLOWERS = 250,
    MOST_FOLLOWERS_BYTES = 256 * KIB,
};

/* The state of one open `control` file. The kernel sends a file one write at a time. */
struct control_writer {
    struct handle *handle;
    char *topology_id; /* NULL unless the file is in a topology's folder */
    char *outcome;     /* of this descriptor's last command */
    bool outcome_unread;
    bool size_reported; /* stat() has reported the size of the handle's text */
    off_t write_end;    /* the file offset after the last write */
    off_t text_start;   /* the file offset at which reads find the start of the outcome */

    struct lines lines;
    fuse_req_t request; /* the write under way, or NULL */
    size_t size;
    msec write_deadline; /* if the write takes longer, the kernel aborts the whole mount */
    GPtrArray *warnings; /* of this write's accepted commands */
    bool ran_command;    /* a command of this write has been accepted */

    /* The command under way. */
    struct backend_call call;
    struct line_command *current; /* or else the last one; NULL before the first */
    GQueue followers;             /* of struct line_command: the lines that were sent with it */
    guint most_followers;

    /* What a failed write leaves behind for the next one. */
    int failed_errno;
    GBytes *failed_write; /* stdio writes a failed buffer again at close; it must not rerun */
    bool mid_line;        /* the next write starts with the end of a line that was dropped */
};

static void append_line(GString *out, const char *label, const char *text)
{
    g_string_append_printf(out, "%s: ", label);
    text_append_escaped(out, text);
    g_string_append_c(out, '\n');
}

static void append_warnings(GString *out, const GPtrArray *warnings)
{
    for (guint i = 0; i < MIN(warnings->len, MOST_WARNINGS); i++)
        append_line(out, "warning", warnings->pdata[i]);
    if (warnings->len > MOST_WARNINGS)
        g_string_append_printf(out, "warning: and %u more\n", warnings->len - MOST_WARNINGS);
}

static void append_details(GString *out, const char *details)
{
    g_auto(GStrv) lines = g_strsplit(details ? details : "", "\n", 0);
    for (char **line = lines; *line && **line; line++) {
        text_append_escaped(out, *line);
        g_string_append_c(out, '\n');
    }
}

static void keep_outcome(const struct control_writer *writer, struct node *node)
{
    if (!node->data)
        node->data = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(node->data, GUINT_TO_POINTER(writer->handle->user),
                        g_strdup(writer->outcome));
    node->mtime = clock_wall();
}

static void save_outcome(struct control_writer *writer, const char *label, const char *subject,
                         const char *message, const char *details)
{
    g_autofree char *raw =
        g_strdup_printf("%s%s%s", subject, message ? ": " : "", message ? message : "");
    GString *lines = g_string_new(NULL);
    append_line(lines, label, raw);
    append_details(lines, details);
    append_warnings(lines, writer->warnings);
    g_free(writer->outcome);
    writer->outcome = g_string_free(lines, false);
    writer->outcome_unread = true;
    writer->handle->reached_end = NEVER;

    struct node *node = writer->handle->node;
    keep_outcome(writer, node);
    /* On a Storm mount, an apply replaces the folder that it was written in. */
    if (node->gone && writer->current->verb == VERB_APPLY) {
        struct mount *mount = writer->handle->mount;
        struct node *successor = node_child(mount->topologies, writer->current->name);
        if (successor)
            node_add_late_children(mount, successor);
        keep_outcome(writer, node_child(successor ? successor : mount->root, "control"));
    }
}

static void begin_line(struct control_writer *writer, struct line_command *line)
{
    line_command_free(writer->current);
    writer->current = line;
}

static void drop_followers(struct control_writer *writer)
{
    g_queue_clear_full(&writer->followers, (GDestroyNotify)line_command_free);
}

/* A dry run is not counted. */
static void end_command(struct control_writer *writer, enum fault fault)
{
    struct mount *mount = writer->handle->mount;
    line_command_end(writer->current, fault == FAULT_NONE);
    if (writer->current->is_dry_run)
        return;
    mount->cluster.counters.commands[writer->current->verb][fault]++;
    notify_change(mount, node_child(mount->root, "metrics"));
}

static void accept_command(struct control_writer *writer)
{
    writer->ran_command = true;
    end_command(writer, FAULT_NONE);
    EACH (const char, warning, writer->current->warnings)
        g_ptr_array_add(writer->warnings, g_strdup(warning));
}

/* The followers that have not run are prepared again, so few are sent while few get through. */
static void accept_commands(struct control_writer *writer, const struct update *done)
{
    accept_command(writer);
    for (int i = 0; i < done->followers && writer->followers.head; i++) {
        const char *line = NULL;
        size_t length = 0;
        lines_next_command(&writer->lines, &line, &length);
        begin_line(writer, g_queue_pop_head(&writer->followers));
        accept_command(writer);
    }
    writer->most_followers = (guint)MIN(2 * (int64_t)done->followers + 2, MOST_FOLLOWERS);
    drop_followers(writer);

    g_auto(GStrv) warnings = g_strsplit(done->warning ? done->warning : "", "\n", 0);
    for (char **warning = warnings; *warning; warning++)
        g_ptr_array_add(writer->warnings, g_strdup(*warning));
    const struct line_command *last = writer->current;
    g_autofree char *command = g_strchomp(g_strjoin(" ", verb_name(last->verb), last->name, NULL));
    g_autofree char *subject =
        g_strconcat(command, last->is_dry_run ? ": dry run, nothing was done" : NULL, NULL);
    save_outcome(writer, "ok", subject, done->message && done->message[0] ? done->message : NULL,
                 done->details);
}

static void fail_write(struct control_writer *writer, enum fault fault, const char *message,
                       const char *details)
{
    struct lines *lines = &writer->lines;
    fuse_req_t request = g_steal_pointer(&writer->request);
    end_command(writer, fault);
    guint in_doubt = fault == FAULT_IN_DOUBT ? writer->followers.length : 0;
    g_autofree char *others = g_strdup_printf(
        "later commands that were sent with it, and may have run after it: %u", in_doubt);
    save_outcome(writer, "error", writer->current->quoted, message, in_doubt ? others : details);
    drop_followers(writer);
    lines_drop_rest(lines);
    if (fault == FAULT_INTERRUPTED) {
        /*
         * The caller will write the remaining bytes again, so keep any part of a line that came
         * from an earlier write.
         */
        size_t taken = lines_taken(lines);
        if (taken > 0) {
            fuse_reply_write(request, taken);
            return;
        }
        lines_undo_write(lines);
    } else {
        writer->failed_errno = fault_errno(fault);
        writer->mid_line = lines_end_is_cut(lines);
        if (writer->ran_command || fault == FAULT_IN_DOUBT)
            writer->failed_write = g_bytes_new(lines->text->str + lines->carried, writer->size);
    }
    fuse_reply_err(request, fault_errno(fault));
}

/* A follower's files must be at hand, and in an entry that no earlier line will have taken. */
static bool attach_files_now(struct control_writer *writer, struct line_command *follower)
{
    const struct submission_config config = { writer->handle->mount, follower->unsent,
                                              follower->warnings, .deadline = NEVER };
    follower->submission = submission_begin(&config, writer->request, NULL);
    for (const GList *link = writer->followers.head; link; link = link->next) {
        const struct line_command *earlier = link->data;
        if (submission_has_same_entry(earlier->submission, follower->submission))
            return false;
    }
    return follower->submission &&
           !submission_has_same_entry(writer->current->submission, follower->submission);
}

/* Sends the next lines with the current one, up to any that must have a turn of its own. */
static void add_followers(struct control_writer *writer)
{
    if (writer->handle->mount->cluster.format < FORMAT_2 || writer->current->is_dry_run)
        return;
    struct lines ahead = writer->lines;
    const char *line = NULL;
    size_t length = 0;
    for (size_t bytes = 0; writer->followers.length < writer->most_followers &&
                           bytes < MOST_FOLLOWERS_BYTES &&
                           lines_next_command(&ahead, &line, &length);) {
        SCOPED(line_command) *next = line_command_new(line, length);
        if (!line_command_parse(next, line, length, writer->handle, writer->topology_id, NULL) ||
            next->is_dry_run || (verb_takes_files(next->verb) && !attach_files_now(writer, next)))
            return;
        struct command *command = g_steal_pointer(&next->unsent);
        bytes += command->files ? strlen(command->spec) + g_bytes_get_size(command->files) : 0;
        command_add_follower(writer->current->unsent, command);
        g_queue_push_tail(&writer->followers, g_steal_pointer(&next));
    }
}

static void send_unsent(struct control_writer *writer)
{
    struct mount *mount = writer->handle->mount;
    /* A jar's main and the wait of a kill take longer, and the back end limits each step. */
    bool is_jar = verb_takes_files(writer->current->verb) && mount_has_feature(mount, FEATURE_JARS);
    msec deadline = MIN(is_jar ? NEVER : clock_steady() + mount->settings->command_timeout,
                        writer->write_deadline);
    add_followers(writer);
    backend_call_begin(&writer->call, deadline);
    mount->backend_kind->command(mount->backend, writer->call.id,
                                 g_steal_pointer(&writer->current->unsent), deadline);
}

static void on_files_ready(void *context, const GError *error)
{
    struct control_writer *writer = context;
    if (error) {
        fail_write(writer, fault_of(error), error->message, NULL);
        return;
    }
    send_unsent(writer);
    if (fuse_req_interrupted(writer->request))
        backend_call_interrupt(&writer->call);
}

static bool begin_submission(struct control_writer *writer, GError **error)
{
    const struct submission_config config = {
        .mount = writer->handle->mount,
        .command = writer->current->unsent,
        .warnings = writer->current->warnings,
        .deadline = writer->write_deadline,
        .on_ready = on_files_ready,
        .context = writer,
    };
    writer->current->submission = submission_begin(&config, writer->request, error);
    return writer->current->submission != NULL;
}

static bool send_command(struct control_writer *writer, const char *line, size_t length,
                         GError **error)
{
    const struct mount *mount = writer->handle->mount;
    struct line_command *current = line_command_new(line, length);
    begin_line(writer, current);
    if (!line_command_parse(current, line, length, writer->handle, writer->topology_id, error))
        return false;
    if (fuse_req_interrupted(writer->request) && writer->ran_command)
        return fail(error, FAULT_INTERRUPTED, "interrupted by a signal: nothing was done");
    msec deadline = clock_steady() + mount->settings->command_timeout;
    if (deadline > writer->write_deadline && writer->ran_command &&
        writer->write_deadline - clock_steady() < mount->longest_request / 2)
        return fail(error, FAULT_INTERRUPTED, "the kernel limits a write's time: write it again");

    if (verb_takes_files(current->verb) && !begin_submission(writer, error))
        return false;
    if (!current->submission || current->unsent->files)
        send_unsent(writer);
    return true;
}

/*
 * Sends the next command of the write, or answers the write if no whole line is left. on_answer
 * calls this again after each command that is accepted.
 */
static void run_lines(struct control_writer *writer)
{
    const char *line = NULL;
    size_t length = 0;
    if (lines_next_command(&writer->lines, &line, &length)) {
        g_autoptr(GError) error = NULL;
        if (!send_command(writer, line, length, &error))
            fail_write(writer, fault_of(error), error->message, NULL);
        return;
    }
    line = lines_rest(&writer->lines, &length);
    if (length <= LIMIT_COMMAND_BYTES) {
        fuse_reply_write(g_steal_pointer(&writer->request), writer->size);
        return;
    }
    begin_line(writer, line_command_new(line, length));
    fail_write(writer, FAULT_TOO_BIG, "a command line is over the limit of 4 KiB", NULL);
}

static void on_answer(void *context, const struct update *done)
{
    struct control_writer *writer = context;
    g_assert(writer->request);
    if (!done) {
        fail_write(writer, FAULT_IN_DOUBT,
                   "no answer from the cluster, so it may or may not have run: see `events`", NULL);
        return;
    }
    if (done->fault != FAULT_NONE) {
        /* If the user got no signal, the call was cancelled because its deadline passed. */
        bool late = done->fault == FAULT_INTERRUPTED && !fuse_req_interrupted(writer->request);
        fail_write(writer, late ? FAULT_UNAVAILABLE : done->fault,
                   late ? "no answer within command-timeout: nothing was done" : done->message,
                   done->details);
        return;
    }
    accept_commands(writer, done);
    run_lines(writer);
}

static void on_interrupt(G_GNUC_UNUSED fuse_req_t request, void *context)
{
    struct control_writer *writer = context;
    backend_call_interrupt(&writer->call);
    if (writer->current->submission)
        submission_interrupt(writer->current->submission);
}

/* Whether this write repeats or continues the one that failed, and so must fail too. */
static bool continues_failure(struct control_writer *writer, const char *bytes, size_t size)
{
    g_autoptr(GBytes) written = g_bytes_new_static(bytes, size);
    if (writer->failed_write && g_bytes_equal(writer->failed_write, written))
        return true;
    g_clear_pointer(&writer->failed_write, g_bytes_unref);
    if (!writer->mid_line)
        return false;
    writer->mid_line = bytes[size - 1] != '\n';
    return true;
}

static void write_control(struct handle *handle, fuse_req_t request, const char *bytes, size_t size,
                          off_t offset)
{
    struct control_writer *writer = handle->data;
    if (writer->request || continues_failure(writer, bytes, size)) {
        fuse_reply_err(request, writer->request ? EBUSY : writer->failed_errno);
        return;
    }
    writer->request = request;
    writer->size = size;
    writer->write_end = offset + (off_t)size;
    msec longest = handle->mount->longest_request;
    writer->write_deadline = longest == NEVER ? NEVER : clock_steady() + longest;
    writer->ran_command = false;
    g_ptr_array_set_size(writer->warnings, 0);
    writer->most_followers = MOST_FOLLOWERS;
    lines_add_write(&writer->lines, bytes, size);
    run_lines(writer);
    if (writer->request)
        fuse_req_interrupt_func(request, on_interrupt, writer);
}

/* An unfinished line is never run, because a killed writer closes just as a finished one does. */
static int flush_control(struct handle *handle)
{
    struct control_writer *writer = handle->data;
    size_t length = 0;
    const char *rest = lines_rest(&writer->lines, &length);
    if (writer->request || command_is_blank(rest, length))
        return 0;
    begin_line(writer, line_command_new(rest, length));
    save_outcome(writer, "error", writer->current->quoted,
                 "not run: end the last line with a newline", NULL);
    return EINVAL;
}

/* What a handle shows before it has run a command: the user's last outcome here, or the verbs. */
static void default_text(GString *out, const struct mount *mount, const struct node *node,
                         uid_t user)
{
    const char *outcome =
        node->data ? g_hash_table_lookup(node->data, GUINT_TO_POINTER(user)) : NULL;
    g_string_assign(out, outcome ? outcome : "");
    if (!outcome)
        command_describe(control_kind_of(mount, node), mount->backend_kind->verbs, out);
}

static void load_outcome(struct control_writer *writer)
{
    struct handle *handle = writer->handle;
    if (writer->outcome)
        g_string_assign(handle->text, writer->outcome);
    else
        default_text(handle->text, handle->mount, handle->node, handle->user);
    handle_note_text(handle);
}

static bool needs_new_text(struct control_writer *writer, size_t size, off_t offset)
{
    struct handle *handle = writer->handle;
    if (writer->outcome_unread)
        return true;
    if (handle->was_read)
        return handle_starts_again(handle, handle->text->len, size, offset);
    /* A tool that trusts the size from stat() must get the text that had that size. */
    return !writer->size_reported || (size_t)offset + size > handle->text->len;
}

/* A write moves the file offset, so the outcome starts at whatever offset the next read has. */
static void read_control(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    struct control_writer *writer = handle->data;
    if (needs_new_text(writer, size, offset)) {
        writer->text_start = writer->outcome_unread ? offset : 0;
        load_outcome(writer);
    }
    if (offset < writer->text_start)
        writer->text_start = 0;
    writer->outcome_unread = false;
    handle_note_read(handle, handle->text->len, size, offset - writer->text_start);
    handle_reply_text(request, handle->text, size, offset - writer->text_start);
}

static void stat_control(fuse_req_t request, struct node *node, struct handle *open)
{
    if (!open || (open->flags & O_ACCMODE) == O_WRONLY || !handle_is_in_use(open)) {
        g_autoptr(GString) text = g_string_new(NULL);
        default_text(text, fuse_req_userdata(request), node, fuse_req_ctx(request)->uid);
        attributes_reply(request, node, &(struct stat_answer){ text->len, node->mtime, false });
        return;
    }
    struct control_writer *writer = open->data;
    if (writer->outcome_unread || (!open->was_read && !writer->size_reported))
        load_outcome(writer);
    writer->size_reported = true;
    size_t text_start = (size_t)(writer->outcome_unread ? writer->write_end : writer->text_start);
    attributes_reply(request, node,
                     &(struct stat_answer){ text_start + open->text->len, open->mtime, false });
}

static int open_control(struct handle *handle)
{
    struct view view = node_view(handle->mount, handle->node->parent);
    struct control_writer *writer = g_new(struct control_writer, 1);
    *writer = (struct control_writer){
        .handle = handle,
        .topology_id = view.topology ? g_strdup(view.topology->id) : NULL,
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .call = { .mount = handle->mount, .answer = on_answer, .context = writer },
    };
    lines_init(&writer->lines);
    handle->data = writer;
    return 0;
}

static void close_control(struct handle *handle)
{
    struct control_writer *writer = handle->data;
    /* A write is still under way only when the daemon is stopping. */
    backend_call_abandon(&writer->call);
    begin_line(writer, NULL);
    drop_followers(writer);
    if (writer->request)
        fuse_reply_err(writer->request, fault_errno(FAULT_IN_DOUBT));
    lines_clear(&writer->lines);
    g_clear_pointer(&writer->failed_write, g_bytes_unref);
    g_ptr_array_unref(writer->warnings);
    g_free(writer->topology_id);
    g_free(writer->outcome);
    g_free(writer);
}

/* The node's data is a table of each user's last outcome, by uid. */
static void free_outcomes(G_GNUC_UNUSED struct mount *mount, struct node *node)
{
    g_hash_table_unref(node->data);
}

const struct node_ops control_file = {
    .stat = stat_control,
    .free_data = free_outcomes,
    .open = open_control,
    .read = read_control,
    .write = write_control,
    .flush = flush_control,
    .close = close_control,
};
