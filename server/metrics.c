#include "server/metrics.h"

void mlpc_metrics_count_request(mlpc_metrics *metrics, mlpc_result result) {
    pthread_mutex_lock(&metrics->lock);
    metrics->requests[result]++;
    pthread_mutex_unlock(&metrics->lock);
}

void mlpc_metrics_count_time(mlpc_metrics *metrics, double seconds) {
    pthread_mutex_lock(&metrics->lock);
    metrics->seconds += seconds;
    pthread_mutex_unlock(&metrics->lock);
}

static void add_work(mlpc_cache_work *work, const mlpc_cache_setup *setup) {
    for (mlpc_kind kind = 0; kind < MLPC_KIND_COUNT; kind++) {
        work->kinds[kind] =
            mlpc_counts_add(work->kinds[kind], mlpc_tally_of_kind(&setup->tally, kind));
    }
    for (size_t source = 0; source < MLPC_DRAFTERS; source++) {
        work->drafted[source] += setup->draft_tally.drafted[source];
        work->accepted[source] += setup->draft_tally.accepted[source];
    }
}

void mlpc_metrics_retire(mlpc_metrics *metrics, const mlpc_cache_setup *setup) {
    add_work(&metrics->retired, setup);
}

void mlpc_metrics_count_work(mlpc_metrics *metrics, const mlpc_outcome *outcome,
                             const mlpc_instance *newest) {
    pthread_mutex_lock(&metrics->lock);
    metrics->prompt_tokens += outcome->prompt_tokens;
    metrics->reused_tokens += outcome->reused_tokens;
    metrics->answer_tokens += outcome->answer_tokens;
    metrics->reloads += outcome->has_reloaded;
    metrics->has_drifted = mlpc_watch_is_drifting(&newest->setup.watch);
    metrics->work = metrics->retired;
    for (const mlpc_instance *each = newest; each != NULL; each = each->older) {
        add_work(&metrics->work, &each->setup);
    }
    pthread_mutex_unlock(&metrics->lock);
}

static void introduce(mlpc_buffer *out, const char *name, const char *help) {
    mlpc_buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                       strstr(name, "_total") != NULL ? "counter" : "gauge");
}

static void write_one(mlpc_buffer *out, const char *name, const char *help, double value) {
    introduce(out, name, help);
    mlpc_buffer_format(out, "%s %.16g\n", name, value);
}

/* A label, and its values up to a NULL. */
typedef const char *const labelling[];

static void write_each(mlpc_buffer *out, const char *name, const char *help, labelling labels,
                       const size_t *values) {
    introduce(out, name, help);
    for (size_t index = 0; labels[index + 1] != NULL; index++) {
        mlpc_buffer_format(out, "%s{%s=\"%s\"} %zu\n", name, labels[0], labels[index + 1],
                           values[index]);
    }
}

static void write_table(const mlpc_metrics *metrics, mlpc_buffer *out) {
    static labelling kinds = {"kind", "prompt", "generated", "vision", NULL};
    size_t calls[MLPC_KIND_COUNT];
    size_t hits[MLPC_KIND_COUNT];
    mlpc_counts total = {0};
    for (mlpc_kind kind = 0; kind < MLPC_KIND_COUNT; kind++) {
        calls[kind] = metrics->work.kinds[kind].calls;
        hits[kind] = metrics->work.kinds[kind].hits;
        total = mlpc_counts_add(total, metrics->work.kinds[kind]);
    }
    write_each(out, "mlp_cache_calls_total", "MLP calls, those of uncached layers too.", kinds,
               calls);
    write_each(out, "mlp_cache_hits_total", "MLP calls that the table answered.", kinds, hits);
    write_one(out, "mlp_cache_partial_hits_total", "MLP calls that started from an anchor.",
              (double)total.partial_hits);
    write_one(out, "mlp_cache_saved_calls", "The work saved less that of lookups, in MLP calls.",
              total.saved);
    write_one(out, "mlp_cache_audited_total", "Hits that were compared with the MLP.",
              (double)total.audited);
    write_one(out, "mlp_cache_violations_total", "Audited hits with an error above tau.",
              (double)total.violations);
    write_one(out, "mlp_cache_drifted", "1 while the audit finds that recent traffic has drifted.",
              metrics->has_drifted);
}

void mlpc_metrics_write(mlpc_metrics *metrics, size_t queue_length, mlpc_buffer *out) {
    static labelling results = {"result", "answered", "abandoned", "refused",
                                "busy",   "failed",   NULL};
    static labelling sources = {"source", "table", "text", "plan", "schema", NULL};
    pthread_mutex_lock(&metrics->lock);
    write_each(out, "mlp_cache_requests_total", "Requests that have ended.", results,
               metrics->requests);
    write_one(out, "mlp_cache_requests_open", "Requests that wait or are being answered.",
              (double)queue_length);
    write_one(out, "mlp_cache_prompt_tokens_total", "Tokens of prompts.",
              (double)metrics->prompt_tokens);
    write_one(out, "mlp_cache_reused_tokens_total", "Tokens of prompts whose state was reused.",
              (double)metrics->reused_tokens);
    write_one(out, "mlp_cache_generated_tokens_total", "Tokens that the model wrote.",
              (double)metrics->answer_tokens);
    write_one(out, "mlp_cache_busy_seconds_total", "Time that the model worked.", metrics->seconds);
    write_one(out, "mlp_cache_reloads_total", "Times that it took a changed cache.",
              (double)metrics->reloads);
    write_table(metrics, out);
    write_each(out, "mlp_cache_drafted_tokens_total", "Tokens that were drafted.", sources,
               metrics->work.drafted);
    write_each(out, "mlp_cache_accepted_tokens_total", "Drafted tokens that the model accepted.",
               sources, metrics->work.accepted);
    pthread_mutex_unlock(&metrics->lock);
}
