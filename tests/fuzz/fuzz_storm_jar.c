/* Every input is tried as a jar's topology file, as a call from its main, and as a configuration.
 */
#include "fuzz.h"

#include "../../src/storm/wire/conf.h"
#include "../../src/storm/wire/submission.h"
#include "topofs/spec/jar_spec.h"

static void try_spec(const char *text, size_t size)
{
    g_autoptr(GError) error = NULL;
    SCOPED(jar_spec) *spec = jar_spec_parse("fuzz", text, size, &error);
    if (accepted(spec, error))
        g_assert_true(spec->args && !strchr("-@", spec->main[0]) && !strchr(spec->jar, ':'));
}

/* What an apply stores must read back the same. */
static void try_call(GBytes *frame)
{
    SCOPED(stand_in_call) *call = stand_in_answer(frame, 1);
    if (!call || !call->submission)
        return;
    SCOPED(nimbus_request) *request = nimbus_request_submit(call->submission, "");
    g_autoptr(GBytes) stored = g_bytes_new_from_bytes(
        request->frame, sizeof(int32_t), g_bytes_get_size(request->frame) - sizeof(int32_t));
    SCOPED(stand_in_call) *again = stand_in_answer(stored, 1);
    SCOPED(nimbus_request) *second = nimbus_request_submit(again->submission, "");
    g_assert_true(g_bytes_equal(request->frame, second->frame));
}

static void try_conf(const char *conf)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *lines = storm_conf_describe(conf, &error);
    if (!accepted(lines, error))
        return;
    for (const char *at = lines; *at; at++)
        g_assert_true(*at == '\n' || !g_ascii_iscntrl(*at));
    g_autofree char *edited = storm_conf_for_submit(conf, 1, false, NULL);
    g_autofree char *again = storm_conf_without(edited, (const char *[]){ NULL }, NULL);
    g_assert_cmpstr(edited, ==, again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) frame = g_bytes_new(data, size);
    g_autofree char *text = g_strndup((const char *)data, size);
    try_spec((const char *)data, size);
    try_call(frame);
    try_conf(text ? text : "");
    return 0;
}
