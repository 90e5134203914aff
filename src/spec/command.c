/* Parses a command line, from a table of verbs and a table of their arguments. */
#include "topofs/spec/command.h"

#include "topofs/base/each.h"
#include "topofs/base/format.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/spec/package.h"

#define BIT(number) (1U << (number))

/* Each setter is given the argument's text, or NULL for a switch. */
typedef bool (*set_fn)(struct command *command, const char *text, GError **error);

static bool set_wait(struct command *command, const char *text, GError **error)
{
    return text_parse_duration(text, LIMIT_WAIT, &command->wait, error);
}

static bool set_workers(struct command *command, const char *text, GError **error)
{
    return text_parse_count(text, 1, LIMIT_WORKERS, &command->workers, error);
}

static bool set_scale(struct command *command, const char *text, GError **error)
{
    return text_parse_count(text, 0, LIMIT_WORKERS, &command->workers, error);
}

static bool add_executors(struct command *command, const char *text, GError **error)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return fail(error, FAULT_INVALID, "\"%s\" is not COMPONENT=N", text);
    g_autofree char *component = g_strndup(text, (size_t)(equals - text));
    EACH (const struct executor_count, earlier, command->executors) {
        if (g_ascii_strcasecmp(earlier->component, component) == 0)
            return fail(error, FAULT_INVALID, "\"%s\" is given twice", component);
    }
    int count = 0;
    if (!text_parse_count(equals + 1, 1, LIMIT_TASKS, &count, error))
        return false;
    struct executor_count entry = { g_steal_pointer(&component), count };
    g_ptr_array_add(command->executors, g_memdup2(&entry, sizeof entry));
    return true;
}

static bool set_number(struct command *command, const char *text, GError **error)
{
    return text_parse_count(text, 1, INT_MAX, &command->number, error);
}

static bool set_worker(struct command *command, const char *text, GError **error)
{
    return text_parse_count(text, 0, INT_MAX, &command->number, error);
}

static bool set_signal(struct command *command, const char *text, GError **error)
{
    return signal_parse(text, &command->signal, error);
}

static bool set_inactive(struct command *command, G_GNUC_UNUSED const char *text,
                         G_GNUC_UNUSED GError **error)
{
    command->inactive = true;
    return true;
}

static bool set_force(struct command *command, G_GNUC_UNUSED const char *text,
                      G_GNUC_UNUSED GError **error)
{
    command->force = true;
    return true;
}

static bool set_dry_run(struct command *command, G_GNUC_UNUSED const char *text,
                        G_GNUC_UNUSED GError **error)
{
    command->dry_run = true;
    return true;
}

static bool set_without_data(struct command *command, G_GNUC_UNUSED const char *text,
                             G_GNUC_UNUSED GError **error)
{
    command->without_data = true;
    return true;
}

static bool set_to(struct command *command, const char *text, GError **error)
{
    if (!text[0])
        return fail(error, FAULT_INVALID, "its id is empty");
    command->to = g_strdup(text);
    return true;
}

static bool set_topology(struct command *command, const char *text, GError **error)
{
    command->topology = g_strdup(text);
    return topology_name_check(text, error);
}

static bool set_level(struct command *command, const char *text, GError **error)
{
    static const char *const levels[] = { "ALL",  "TRACE", "DEBUG", "INFO",
                                          "WARN", "ERROR", "FATAL", "OFF" };
    int found = text_find(text, TEXT_TABLE(levels));
    command->level = found < 0 ? NULL : levels[found];
    return command->level || text_same_keyword(text, "reset") ||
           fail(error, FAULT_INVALID,
                "\"%s\" is none of all, trace, debug, info, warn, error, fatal, off and reset",
                text);
}

/* To Storm, a time of 0 means for ever. */
static bool set_time(struct command *command, const char *text, GError **error)
{
    return set_wait(command, text, error) &&
           (command->wait > 0 || fail(error, FAULT_INVALID, "it must be more than 0"));
}

static bool set_logger(struct command *command, const char *text, GError **error)
{
    if (!text[0])
        return fail(error, FAULT_INVALID, "its name is empty");
    command->logger = g_strdup(text);
    return true;
}

static bool set_from(struct command *command, const char *text, GError **error)
{
    if (!text[0])
        return fail(error, FAULT_INVALID, "its name is empty");
    command->from = g_strdup(text);
    return true;
}

static bool set_reason(struct command *command, const char *text, G_GNUC_UNUSED GError **error)
{
    command->reason = text[0] ? g_strdup(text) : NULL;
    return true;
}

enum argument_kind {
    ARG_NONE,
    ARG_WAIT,
    ARG_WORKERS,
    ARG_SCALE,
    ARG_EXECUTORS,
    ARG_VERSION,
    ARG_WORKER,
    ARG_FORMAT,
    ARG_SIGNAL,
    ARG_TOPOLOGY,
    ARG_LEVEL,
    ARG_TIME,
    ARG_LOGGER,
    ARG_TO,
    ARG_WITHOUT_DATA,
    ARG_INACTIVE,
    ARG_FORCE,
    ARG_FROM,
    ARG_REASON,
    ARG_DRY_RUN,
    ARG_COUNT
};

static const struct verb_argument {
    const char *option; /* NULL if only its position names it */
    const char *noun;   /* what an error calls it */
    set_fn set;
    char letter;
    bool is_switch;
    bool repeats;
} arguments[ARG_COUNT] = {
    /* clang-format off */
    [ARG_WAIT]      = { "--wait",        "the wait",         set_wait,      .letter = 'w' },
    [ARG_WORKERS]   = { "--num-workers", "the worker count", set_workers,   .letter = 'n' },
    [ARG_SCALE]     = { "--num-workers", "the worker count", set_scale,     .letter = 'n' },
    [ARG_EXECUTORS] = { "--executor",    "the executors",    add_executors, 'e', .repeats = true },
    [ARG_VERSION]   = { NULL,            "the version",      .set = set_number },
    [ARG_WORKER]    = { NULL,            "the worker",       .set = set_worker },
    [ARG_FORMAT]    = { NULL,            "the format",       .set = set_number },
    [ARG_SIGNAL]    = { NULL,            "the signal",       .set = set_signal },
    [ARG_TOPOLOGY]  = { NULL,            "the topology",     .set = set_topology },
    [ARG_LEVEL]     = { NULL,            "the level",        .set = set_level },
    [ARG_TIME]      = { NULL,            "the time",         .set = set_time },
    [ARG_LOGGER]    = { "--logger",      "the logger",       .set = set_logger },
    [ARG_TO]        = { "--to",          "the supervisor",   .set = set_to },
    [ARG_WITHOUT_DATA] = { "--without-data", "--without-data", set_without_data, .is_switch = true },
    [ARG_INACTIVE]  = { "--inactive",    "--inactive",       set_inactive,  .is_switch = true },
    [ARG_FORCE]     = { "--force",       "--force",          set_force,     .is_switch = true },
    [ARG_FROM]      = { "--from",        "the inbox entry",  .set = set_from },
    [ARG_REASON]    = { "--reason",      "the reason",       .set = set_reason },
    [ARG_DRY_RUN]   = { "--dry-run",     "--dry-run",        set_dry_run,   .is_switch = true },
    /* clang-format on */
};

/* Each verb's syntax and help. All take --reason and --dry-run. At the root, most take a name. */
static const struct verb_form {
    const char *name;
    const char *usage; /* what follows the verb and the name, with a leading space */
    const char *meaning;
    enum control control; /* the file that takes it, besides the root's */
    enum argument_kind positional;
    unsigned options; /* these two are masks of BIT(ARG_...) */
    unsigned required;
    enum argument_kind second_positional;
    bool is_for_cluster; /* it takes no name */
} forms[VERB_COUNT] = {
    /* clang-format off */
    [VERB_SUBMIT]     = { "submit", " [--inactive] [--from ENTRY]",
                          "start inbox/NAME.ini or inbox/NAME/",
                          CONTROL_ROOT, .options = BIT(ARG_INACTIVE) | BIT(ARG_FROM) },
    [VERB_ACTIVATE]   = { "activate", "", "tell the workers to work",
                          .control = CONTROL_TOPOLOGY },
    [VERB_DEACTIVATE] = { "deactivate", "", "tell the workers to pause",
                          .control = CONTROL_TOPOLOGY },
    [VERB_REBALANCE]  = { "rebalance", " [SECS] [-n WORKERS] [-e COMPONENT=N]...",
                          "pause, wait, then place from scratch", CONTROL_TOPOLOGY,
                          ARG_WAIT, .options = BIT(ARG_WORKERS) | BIT(ARG_EXECUTORS) },
    [VERB_KILL]       = { "kill", " [SECS]", "pause, wait, then remove",
                          CONTROL_TOPOLOGY, .positional = ARG_WAIT },
    [VERB_APPLY]      = { "apply", " [--from ENTRY]", "submit, or roll out a new version",
                          CONTROL_TOPOLOGY, .options = BIT(ARG_FROM) },
    [VERB_ROLLBACK]   = { "rollback", " [VERSION]", "roll out an earlier version",
                          CONTROL_TOPOLOGY, .positional = ARG_VERSION },
    [VERB_SCALE]      = { "scale", " WORKERS", "set the count, with no pause: scale 0 stops them all",
                          CONTROL_TOPOLOGY, ARG_SCALE, .required = BIT(ARG_SCALE) },
    [VERB_RESTART]    = { "restart", " [WORKER]", "restart one worker, or all in turn",
                          CONTROL_TOPOLOGY, .positional = ARG_WORKER },
    [VERB_DRAIN]      = { "drain", " [SECS] [--force]", "move a supervisor's workers away",
                          CONTROL_SUPERVISOR, ARG_WAIT, .options = BIT(ARG_FORCE) },
    [VERB_RESUME]     = { "resume", "", "let a supervisor take workers again",
                          .control = CONTROL_SUPERVISOR },
    [VERB_FORGET]     = { "forget", "", "drop a supervisor that is away",
                          .control = CONTROL_SUPERVISOR },
    [VERB_UPGRADE_FORMAT] = { "upgrade-format", " FORMAT",
                          "move ZooKeeper to a newer format, for good", CONTROL_ROOT,
                          ARG_FORMAT, .required = BIT(ARG_FORMAT), .is_for_cluster = true },
    [VERB_PROMOTE]    = { "promote", "", "let a paused rollout go on",
                          .control = CONTROL_TOPOLOGY },
    [VERB_SIGNAL]     = { "signal", " SIGNAL [WORKER]", "send one worker a signal, or all",
                          CONTROL_TOPOLOGY, ARG_SIGNAL, .required = BIT(ARG_SIGNAL),
                          .second_positional = ARG_WORKER },
    [VERB_MOVE]       = { "move", " WORKER [--to ID] [--without-data]", "move one worker to another host",
                          CONTROL_TOPOLOGY, ARG_WORKER, BIT(ARG_TO) | BIT(ARG_WITHOUT_DATA),
                          .required = BIT(ARG_WORKER) },
    [VERB_DISCARD]    = { "discard", " NAME WORKER", "delete a data folder that is not in use",
                          CONTROL_SUPERVISOR, ARG_TOPOLOGY, .second_positional = ARG_WORKER,
                          .required = BIT(ARG_TOPOLOGY) | BIT(ARG_WORKER) },
    [VERB_RUN]        = { "run", "", "start a run of a job", .control = CONTROL_TOPOLOGY },
    [VERB_LOG_LEVEL]  = { "log-level", " LEVEL [SECS] [--logger LOGGER]",
                          "set the workers' log level for SECS, or 10m", CONTROL_TOPOLOGY,
                          ARG_LEVEL, BIT(ARG_LOGGER), BIT(ARG_LEVEL), .second_positional = ARG_TIME },
    /* clang-format on */
};

const char *verb_name(enum verb verb)
{
    g_assert(verb < VERB_COUNT && forms[verb].name);
    return forms[verb].name;
}

bool verb_takes_files(enum verb verb)
{
    return forms[verb].options & BIT(ARG_FROM);
}

bool verb_is_for_supervisor(enum verb verb)
{
    return forms[verb].control == CONTROL_SUPERVISOR;
}

bool verb_is_for_cluster(enum verb verb)
{
    return forms[verb].is_for_cluster;
}

static bool is_taken_by(enum control control, enum verb verb)
{
    return control == CONTROL_ROOT || control == forms[verb].control;
}

static char *usage_of(enum control control, enum verb verb)
{
    const char *name = verb_is_for_supervisor(verb) ? " ID" : " NAME";
    bool takes_name = control == CONTROL_ROOT && !verb_is_for_cluster(verb);
    return g_strconcat(forms[verb].name, takes_name ? name : "", forms[verb].usage, NULL);
}

void command_describe(enum control control, unsigned verbs, GString *out)
{
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        if (!(verbs & VERB_BIT(verb)) || !is_taken_by(control, verb))
            continue;
        g_autofree char *usage = usage_of(control, verb);
        g_string_append_printf(out, "%-39s  %s\n", usage, forms[verb].meaning);
    }
}

static bool fail_unknown_verb(const char *word, enum control control, unsigned verbs,
                              GError **error)
{
    const char *names[VERB_COUNT + 1] = { NULL };
    size_t count = 0;
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        if ((verbs & VERB_BIT(verb)) && is_taken_by(control, verb))
            names[count++] = forms[verb].name;
    }
    g_autofree char *list = g_strjoinv(", ", (char **)names);
    return fail(error, FAULT_INVALID, "unknown verb \"%s\"%s: this file takes %s", word,
                text_suggest(word, TEXT_TABLE(names)).text, list);
}

static bool take_verb(struct command *command, const char *word, unsigned verbs, GError **error)
{
    int found = text_same_keyword(word, "inactivate") ? VERB_DEACTIVATE
                                                      : text_find(word, TEXT_TABLE(forms));
    if (found < 0)
        return fail_unknown_verb(word, command->control, verbs, error);
    command->verb = (enum verb)found;
    if (!(verbs & VERB_BIT(found)))
        return fail(error, FAULT_UNSUPPORTED, "this kind of cluster has no \"%s\"",
                    forms[found].name);
    if (!is_taken_by(command->control, command->verb)) {
        g_autofree char *usage = usage_of(CONTROL_ROOT, command->verb);
        return fail(
            error, FAULT_INVALID,
            "this file does not take \"%s\": write \"%s\" to the control at the mount's root",
            forms[found].name, usage);
    }
    return true;
}

struct command_parser {
    struct command *command;
    const struct verb_form *form;
    char **next; /* the next word to parse */
    unsigned seen;
};

static bool take_argument(struct command_parser *parser, enum argument_kind kind, const char *text,
                          GError **error)
{
    const struct verb_argument *argument = &arguments[kind];
    if ((parser->seen & BIT(kind)) && !argument->repeats)
        return fail(error, FAULT_INVALID, "%s is given twice", argument->noun);
    parser->seen |= BIT(kind);
    if (argument->set(parser->command, text, error))
        return true;
    g_prefix_error(error, "%s: ", argument->noun);
    return false;
}

static enum argument_kind find_option(const struct verb_form *form, const char *option)
{
    unsigned allowed = form->options | BIT(form->positional) | BIT(ARG_REASON) | BIT(ARG_DRY_RUN);
    for (enum argument_kind kind = 0; kind < ARG_COUNT; kind++) {
        const struct verb_argument *argument = &arguments[kind];
        if ((allowed & BIT(kind)) && argument->option &&
            (text_same_keyword(option, argument->option) ||
             g_ascii_tolower(option[1]) == argument->letter))
            return kind;
    }
    return ARG_NONE;
}

/* Takes "--wait 5", "--wait=5", "-w 5", "-w=5" and "-w5". */
static bool take_option(struct command_parser *parser, const char *word, GError **error)
{
    size_t length = word[1] == '-' ? strcspn(word, "=") : strlen("-w");
    g_autofree char *option = g_strndup(word, length);
    const char *value = word[length] ? word + length + (word[length] == '=') : NULL;

    enum argument_kind kind = find_option(parser->form, option);
    if (kind == ARG_NONE)
        return fail(error, FAULT_INVALID, "unknown option \"%s\"", word);
    if (arguments[kind].is_switch && value)
        return fail(error, FAULT_INVALID, "%s takes no value", option);
    if (!arguments[kind].is_switch && !value) {
        /* In `--reason $WHY --dry-run`, an empty variable must not make the command real. */
        if (!*parser->next || text_same_keyword(*parser->next, arguments[ARG_DRY_RUN].option))
            return fail(error, FAULT_INVALID, "%s needs a value", option);
        value = *parser->next++;
    }
    return take_argument(parser, kind, value, error);
}

static bool take_word(struct command_parser *parser, const char *word, GError **error)
{
    /* "-5" is not taken for an option, so that it is refused as a negative number. */
    if (word[0] == '-' && (word[1] == '-' || g_ascii_isalpha(word[1])))
        return take_option(parser, word, error);
    if (!parser->command->name) {
        parser->command->name = g_strdup(word);
        return true;
    }
    enum argument_kind kind = parser->form->positional;
    if (parser->seen & BIT(kind))
        kind = parser->form->second_positional;
    if (kind == ARG_NONE || (parser->seen & BIT(kind)))
        return fail(error, FAULT_INVALID, "\"%s\" is one word too many", word);
    return take_argument(parser, kind, word, error);
}

static bool take_arguments(struct command *command, char **words, GError **error)
{
    struct command_parser parser = { command, &forms[command->verb], .next = words };
    if (parser.form->is_for_cluster)
        command->name = g_strdup("");
    while (*parser.next) {
        if (!take_word(&parser, *parser.next++, error))
            return false;
    }
    if (!command->name || (!command->name[0] && !parser.form->is_for_cluster))
        return fail(error, FAULT_INVALID, "the %s is missing",
                    verb_is_for_supervisor(command->verb) ? "supervisor's id" : "topology's name");
    unsigned missing = parser.form->required & ~parser.seen;
    const struct verb_form *form = parser.form;
    enum argument_kind first =
        missing & BIT(form->positional) ? form->positional : form->second_positional;
    return !missing || fail(error, FAULT_INVALID, "%s is missing", arguments[first].noun);
}

static bool take_words(struct command *command, unsigned verbs, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command->line, NULL, &words, NULL))
        return fail(error, FAULT_INVALID,
                    "a quote is not closed, or the line ends in \\: a command is one line");
    if (!take_verb(command, words[0], verbs, error))
        return false;

    g_autoptr(GError) cause = NULL;
    if (!take_arguments(command, words + 1, &cause)) {
        g_autofree char *usage = usage_of(command->control, command->verb);
        return fail(error, fault_of(cause), "%s; usage: %s", cause->message, usage);
    }
    return !verb_takes_files(command->verb) || topology_name_check(command->name, error);
}

/* The length of any byte order mark and spaces before the first word. */
static size_t margin_of(const char *line, size_t length)
{
    size_t margin = text_mark_length(line, length);
    while (margin < length && g_ascii_isspace(line[margin]))
        margin++;
    return margin;
}

bool command_is_blank(const char *line, size_t length)
{
    size_t margin = margin_of(line, length);
    return margin == length || line[margin] == '#';
}

static bool check_line(const char *line, size_t length, GError **error)
{
    if (length > LIMIT_COMMAND_BYTES)
        return fail(error, FAULT_TOO_BIG, "the command is over the limit of %d KiB",
                    LIMIT_COMMAND_BYTES / KIB);
    if (command_is_blank(line, length))
        return fail(error, FAULT_INVALID, "there is no command: the file help lists the verbs");
    if (!g_utf8_validate_len(line, length, NULL))
        return fail(error, FAULT_INVALID, "the command is not UTF-8 text");
    return true;
}

static void free_executor_count(void *item)
{
    struct executor_count *entry = item;
    g_free(entry->component);
    g_free(entry);
}

struct command *command_parse(const char *line, size_t length, enum control control,
                              const char *name, unsigned verbs, GError **error)
{
    if (!check_line(line, length, error))
        return NULL;
    size_t margin = margin_of(line, length);
    struct command *command = g_new(struct command, 1);
    *command = (struct command){
        .line = g_strchomp(g_strndup(line + margin, length - margin)),
        .control = control,
        .name = control == CONTROL_ROOT ? NULL : g_strdup(name),
        .wait = UNKNOWN,
        .executors = g_ptr_array_new_with_free_func(free_executor_count),
        .number = -1,
        .sender_format = FORMAT_NEWEST,
    };
    if (take_words(command, verbs, error))
        return command;
    command_free(command);
    return NULL;
}

/* Version records store this digest, so its input is part of the format. */
static char *digest_of(const char *spec, const void *files, size_t length)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, (const guchar *)spec, (gssize)strlen(spec) + 1);
    g_checksum_update(sum, files, (gssize)length);
    return g_strdup(g_checksum_get_string(sum));
}

char *command_bundle_digest(const char *spec, GBytes *bundle)
{
    return digest_of(spec, g_bytes_get_data(bundle, NULL), g_bytes_get_size(bundle));
}

/* Each upload has an object of its own, so the digest leaves that name out. */
static bool take_package(struct command *command, const char *spec, GBytes *files, GError **error)
{
    SCOPED(package) *package = package_decode(files, error);
    if (!package)
        return false;
    command->is_package = true;
    command->object = g_steal_pointer(&package->object);
    command->format_1_digest = g_steal_pointer(&package->format_1_digest);
    command->digest = digest_of(spec, package->sha256, strlen(package->sha256));
    return true;
}

bool command_attach_files(struct command *command, const char *spec, GBytes *files, GError **error)
{
    g_assert(verb_takes_files(command->verb) && !command->files);
    if (!package_is_one(files))
        command->digest = command_bundle_digest(spec, files);
    else if (!take_package(command, spec, files, error))
        return false;
    command->spec = g_strdup(spec);
    command->files = g_bytes_ref(files);
    return true;
}

bool command_files_match(const struct command *command, const char *spec, const char *digest)
{
    SCOPED(package) *package = command->is_package ? package_decode(command->files, NULL) : NULL;
    g_autofree char *with_spec = package ? digest_of(spec, package->sha256, strlen(package->sha256))
                                         : command_bundle_digest(spec, command->files);
    return strcmp(with_spec, digest) == 0;
}

struct spec *command_parse_spec(const struct command *command, GError **error)
{
    struct spec *spec = spec_parse(command->name, command->spec, strlen(command->spec), error);
    if (spec && command->is_package)
        spec->keys |= KEY_PACKAGE;
    return spec;
}

void command_free(struct command *command)
{
    if (!command)
        return;
    g_free(command->line);
    g_free(command->name);
    g_ptr_array_unref(command->executors);
    g_free(command->to);
    g_free(command->topology);
    g_free(command->logger);
    g_free(command->from);
    g_free(command->reason);
    g_free(command->id);
    g_free(command->user);
    g_free(command->host);
    g_free(command->spec);
    g_bytes_unref(command->files);
    g_free(command->digest);
    g_free(command->object);
    g_free(command->format_1_digest);
    g_clear_pointer(&command->account, account_free);
    g_clear_pointer(&command->followers, g_ptr_array_unref);
    g_free(command);
}

void command_add_follower(struct command *command, struct command *follower)
{
    if (!command->followers)
        command->followers = g_ptr_array_new_with_free_func((GDestroyNotify)command_free);
    g_ptr_array_add(command->followers, follower);
}
