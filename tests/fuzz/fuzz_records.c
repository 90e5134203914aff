#include "fuzz.h"

#include "../unit/recode.h"

static void try_format(recode_fn recode, GBytes *bytes)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) once = recode(bytes, &error);
    if (!accepted(once, error))
        return;
    g_autoptr(GBytes) twice = recode(once, &error);
    g_assert_no_error(error);
    g_assert_true(g_bytes_equal(once, twice));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const recode_fn formats[] = {
        recode_root,          recode_spec,          recode_fetch_request, recode_topology,
        recode_assignment,    recode_errors,        recode_supervisor,    recode_orders,
        recode_report,        recode_worker_report, recode_head,          recode_leader_node,
        recode_event,         recode_journal_entry, recode_request,       recode_fetch_answer,
        recode_endpoint_list,
    };
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        try_format(formats[i], bytes);

    /* These two follow indexes and offsets that come from the input. */
    SCOPED(assignment) *assignment = assignment_decode(bytes, NULL);
    if (assignment)
        g_ptr_array_unref(assignment_to_model(assignment));
    report_is_repeat(bytes, bytes, &(struct beat){ 0 });
    return 0;
}
