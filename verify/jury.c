#include "verify/jury.h"

bool mlpc_scores_all(const mlpc_origin *origin, const mlpc_corpus *corpus) {
    return origin->settings.raw ||
           memchr(corpus->kinds, MLPC_KIND_GENERATED, corpus->token_count) == NULL ||
           origin->settings.max_new_tokens == 1;
}

mlpc_status mlpc_jury_create(mlpc_pool *pool, const mlpc_model *model, mlpc_passages passages,
                             bool scores_all, const mlpc_progress *progress, mlpc_jury *jury,
                             mlpc_error *error) {
    *jury = (mlpc_jury){.passages = passages,
                        .scores_all = scores_all,
                        .positions = mlpc_passages_positions(passages, scores_all),
                        .variant = {.model = model}};
    MLPC_TRY(mlpc_session_create(pool, model, &jury->variant.session, error));
    MLPC_TRY(mlpc_study_create(pool, model, passages, scores_all, &jury->study, error));
    return mlpc_study_remember(pool, jury->study, progress, error);
}

mlpc_status mlpc_jury_open(mlpc_pool *pool, const mlpc_model *model, const mlpc_origin *origin,
                           const mlpc_corpus *corpus, mlpc_split split, size_t positions,
                           const mlpc_progress *progress, mlpc_jury *jury, mlpc_error *error) {
    mlpc_passages all;
    MLPC_TRY(mlpc_passages_of_split(pool, corpus, split, &all, error));
    const bool scores_all = mlpc_scores_all(origin, corpus);
    return mlpc_jury_create(pool, model, mlpc_passages_first(all, scores_all, positions),
                            scores_all, progress, jury, error);
}

mlpc_status mlpc_jury_open_like(mlpc_pool *pool, const mlpc_jury *jury, mlpc_passages passages,
                                mlpc_jury *other, mlpc_error *error) {
    *other = *jury;
    other->passages = passages;
    other->positions = mlpc_passages_positions(passages, jury->scores_all);
    MLPC_TRY(mlpc_study_create(pool, jury->variant.model, passages, jury->scores_all, &other->study,
                               error));
    return mlpc_study_remember(pool, other->study, NULL, error);
}

static mlpc_status judge(mlpc_pool *pool, const mlpc_jury *jury, const mlpc_table *table,
                         const mlpc_auditor *auditor, mlpc_study_part part, mlpc_verdict *verdict,
                         mlpc_error *error) {
    mlpc_mlp_hook hook;
    mlpc_generation cached = jury->variant;
    cached.hook = &hook;
    memset(verdict, 0, sizeof *verdict);
    MLPC_TRY(mlpc_attach(pool, cached.model, table, auditor, &verdict->tally, &hook, error));
    MLPC_TRY(mlpc_study_compare_part(jury->study, &cached, part, &verdict->comparison, error));
    verdict->hit_rate =
        mlpc_hit_rate(jury->scores_all ? mlpc_tally_total(&verdict->tally)
                                       : mlpc_tally_of_kind(&verdict->tally, MLPC_KIND_GENERATED));
    return MLPC_OK;
}

mlpc_status mlpc_jury_judge_part(const mlpc_jury *jury, const mlpc_table *table,
                                 const mlpc_auditor *auditor, mlpc_study_part part,
                                 mlpc_verdict *verdict, mlpc_error *error) {
    mlpc_pool pool = {0};
    const mlpc_status status = judge(&pool, jury, table, auditor, part, verdict, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_status mlpc_jury_judge(const mlpc_jury *jury, const mlpc_table *table,
                            const mlpc_auditor *auditor, size_t count, mlpc_verdict *verdict,
                            mlpc_error *error) {
    return mlpc_jury_judge_part(jury, table, auditor, (mlpc_study_part){.count = count}, verdict,
                                error);
}
