#include "verify/eval_set.h"

bool mlpc_scores_all(const mlpc_origin *origin, const mlpc_corpus *corpus) {
    return origin->settings.raw ||
           memchr(corpus->kinds, MLPC_KIND_GENERATED, corpus->token_count) == NULL ||
           origin->settings.max_new_tokens == 1;
}

mlpc_status mlpc_eval_set_create(mlpc_pool *pool, const mlpc_model *model, mlpc_passages passages,
                                 bool scores_all, const mlpc_progress *progress,
                                 mlpc_eval_set *eval_set, mlpc_error *error) {
    *eval_set = (mlpc_eval_set){.passages = passages,
                                .scores_all = scores_all,
                                .positions = mlpc_passages_positions(passages, scores_all),
                                .variant = {.model = model}};
    MLPC_TRY(mlpc_session_create(pool, model, &eval_set->variant.session, error));
    MLPC_TRY(mlpc_evaluator_create(pool, model, passages, scores_all, &eval_set->evaluator, error));
    return mlpc_evaluator_remember(pool, eval_set->evaluator, progress, error);
}

mlpc_status mlpc_eval_set_open(mlpc_pool *pool, const mlpc_model *model, const mlpc_origin *origin,
                               const mlpc_corpus *corpus, mlpc_split split, size_t positions,
                               const mlpc_progress *progress, mlpc_eval_set *eval_set,
                               mlpc_error *error) {
    mlpc_passages all;
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, split, &all, error));
    const bool scores_all = mlpc_scores_all(origin, corpus);
    return mlpc_eval_set_create(pool, model, mlpc_passages_first(all, scores_all, positions),
                                scores_all, progress, eval_set, error);
}

mlpc_status mlpc_eval_set_open_like(mlpc_pool *pool, const mlpc_eval_set *eval_set,
                                    mlpc_passages passages, mlpc_eval_set *other,
                                    mlpc_error *error) {
    *other = *eval_set;
    other->passages = passages;
    other->positions = mlpc_passages_positions(passages, eval_set->scores_all);
    MLPC_TRY(mlpc_evaluator_create(pool, eval_set->variant.model, passages, eval_set->scores_all,
                                   &other->evaluator, error));
    return mlpc_evaluator_remember(pool, other->evaluator, NULL, error);
}

static mlpc_status judge(mlpc_pool *pool, const mlpc_eval_set *eval_set, const mlpc_table *table,
                         const mlpc_auditor *auditor, mlpc_eval_part part,
                         mlpc_eval_metrics *metrics, mlpc_error *error) {
    mlpc_mlp_hook hook;
    mlpc_generation cached = eval_set->variant;
    cached.hook = &hook;
    memset(metrics, 0, sizeof *metrics);
    MLPC_TRY(mlpc_attach(pool, cached.model,
                         (mlpc_attach_options){.table = table, .auditor = auditor}, &metrics->tally,
                         &hook, error));
    MLPC_TRY(mlpc_evaluator_compare_part(eval_set->evaluator, &cached, part, &metrics->comparison,
                                         error));
    metrics->hit_rate = mlpc_hit_rate(
        eval_set->scores_all ? mlpc_tally_total(&metrics->tally)
                             : mlpc_tally_of_kind(&metrics->tally, MLPC_KIND_GENERATED));
    return MLPC_OK;
}

mlpc_status mlpc_eval_set_measure_part(const mlpc_eval_set *eval_set, const mlpc_table *table,
                                       const mlpc_auditor *auditor, mlpc_eval_part part,
                                       mlpc_eval_metrics *metrics, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = judge(&pool, eval_set, table, auditor, part, metrics, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_eval_set_measure(const mlpc_eval_set *eval_set, const mlpc_table *table,
                                  const mlpc_auditor *auditor, size_t count,
                                  mlpc_eval_metrics *metrics, mlpc_error *error) {
    return mlpc_eval_set_measure_part(eval_set, table, auditor, (mlpc_eval_part){.count = count},
                                      metrics, error);
}
