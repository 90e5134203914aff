#include "fuzz.h"

#include "topofs/base/limits.h"
#include "topofs/spec/command.h"
#include "topofs/spec/package.h"

static void try_control(const char *line, size_t length, enum control control, const char *name)
{
    g_autoptr(GError) error = NULL;
    SCOPED(command) *command = command_parse(line, length, control, name, ALL_VERBS, &error);
    if (!accepted(command, error))
        return;
    g_assert_false(command_is_blank(line, length));
    g_assert_true(command->name && (command->name[0] || verb_is_for_cluster(command->verb)));
    g_assert_true(command->wait == UNKNOWN || (command->wait >= 0 && command->wait <= LIMIT_WAIT));
    g_assert_true(command->workers >= 0 && command->workers <= LIMIT_WORKERS);
    g_assert_true(!verb_takes_files(command->verb) || topology_name_check(command->name, NULL));

    /* The line alone is enough to send the command to another host. */
    SCOPED(command) *again =
        command_parse(command->line, strlen(command->line), control, name, ALL_VERBS, NULL);
    g_assert_true(again && again->verb == command->verb && again->wait == command->wait);
    g_assert_cmpstr(again->name, ==, command->name);
    g_assert_cmpstr(again->reason, ==, command->reason);
}

/* A forwarded request may bring any bytes as its files. */
static void try_files(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) files = g_bytes_new(data, size);
    SCOPED(command) *command = command_parse("apply a", 7, CONTROL_ROOT, NULL, ALL_VERBS, NULL);
    bool attached = command_attach_files(command, "command = a", files, &error);
    if (!accepted(attached ? command : NULL, error))
        return;
    g_assert_true(sha256_is_valid(command->digest));
    g_assert_true(!command->object ||
                  (command->is_package && object_name_is_valid(command->object)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_control((const char *)data, size, CONTROL_ROOT, NULL);
    try_control((const char *)data, size, CONTROL_TOPOLOGY, "web");
    try_control((const char *)data, size, CONTROL_SUPERVISOR, "node1");
    try_files(data, size);
    return 0;
}
