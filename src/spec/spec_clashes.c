#include "spec_clashes.h"

#define ONLY_FOR_JOBS "only a job has that: add \"kind = job\", or remove this key"
#define NO_ROLLOUT "a job has no rollout, since each run keeps its version: remove this key"
#define NO_PAUSE "a job's workers are never paused: remove this key"

struct clash spec_find_clash(const struct spec *spec, bool sets_stop_signal)
{
    bool has_tasks = spec->components->len > 0;
    bool is_job = spec_is_job(spec);
    bool surges = spec->max_surge > 0;
    bool shares_signal =
        spec->stop_signal == spec->pause_signal || spec->stop_signal == spec->resume_signal;
    const struct {
        bool applies;
        const char *key;
        const char *problem;
    } rules[] = {
        { !is_job && spec->schedule, "schedule", ONLY_FOR_JOBS },
        { !is_job && spec->retries > 0, "retries", ONLY_FOR_JOBS },
        { !is_job && spec->timeout > 0, "timeout", ONLY_FOR_JOBS },
        { is_job && surges, "max-surge", NO_ROLLOUT },
        { is_job && spec->max_unavailable == 0, "max-unavailable", NO_ROLLOUT },
        { is_job && spec->canary > 0, "canary", NO_ROLLOUT },
        { is_job && spec->promote == PROMOTE_MANUAL, "promote", NO_ROLLOUT },
        { is_job && spec->auto_rollback, "auto-rollback", NO_ROLLOUT },
        { is_job && spec->pause_signal, "pause-signal", NO_PAUSE },
        { is_job && spec->resume_signal, "resume-signal", NO_PAUSE },
        { surges && spec->data, "max-surge",
          "a worker and its replacement would use the same folder: remove this key, or data" },
        { surges && spec->exclusive, "max-surge",
          "a replacement would run beside its worker: remove this key, or exclusive" },
        { spec->max_unavailable == 0 && (spec->data || spec->exclusive), "max-unavailable",
          "with data or exclusive, a worker must stop before it is replaced: use 1" },
        { spec->max_unavailable == 0 && !surges, "max-unavailable",
          "with 0, no worker could be replaced: add \"max-surge = 1\", or use 1" },
        { surges && has_tasks, "max-surge",
          "a worker and its replacement would own the same tasks: remove this key, or "
          "[executors]" },
        { spec->promote == PROMOTE_MANUAL && spec->canary == 0, "promote",
          "a rollout pauses only after its canaries: add \"canary = 1\", or remove this key" },
        { sets_stop_signal && shares_signal, "stop-signal",
          "pause-signal or resume-signal is the same signal, and would end the worker: use "
          "another" },
        { spec->each && has_tasks, "workers",
          "with each, the hosts decide the count, and tasks need one: give a number, or remove "
          "[executors]" },
        { spec->each && spec->spread, "spread",
          "\"workers = each\" puts one worker on every host: remove this key, or give a number" },
        { spec->data && has_tasks, "data",
          "tasks move between workers, and would leave their data behind: remove this key, or "
          "[executors]" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (rules[i].applies)
            return (struct clash){ rules[i].key, rules[i].problem };
    }
    return (struct clash){ 0 };
}
