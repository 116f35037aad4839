#include "pack/certify.h"

#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "pack/audit.h"
#include "pack/certificate.h"

/* The tune positions on which the walk's start is chosen. */
enum { SCOUTED_POSITIONS = 2400 };

/* A bound above this many times both the measured rate and the target says nothing of use. */
static const double LOOSEST_BOUND = 2;

typedef struct certifier {
    mlpc_pool *pool;
    mlpc_table *table;
    mlpc_audit audit;
    const uint32_t *conversations;        /* of each document */
    bool *is_taken;                       /* by conversation */
    mlpc_counts *counts;                  /* for each passage, and then for their prefix */
    mlpc_counts totals[MLPC_SHIFT_STEPS]; /* of the latest measurement at each step */
} certifier;

static void count_hits(void *context, const mlpc_mlp_call *call, const float *errors,
                       size_t shared) {
    const certifier *self = context;
    const mlpc_open_part *parts = self->table->layers[call->layer]->parts;
    for (size_t row = 0; row < call->row_count; row++) {
        const mlpc_row *place = &call->rows[row];
        mlpc_counts *counts =
            &self->counts[place->position < shared ? self->audit.passages.count : place->tag];
        counts->hits += isnan(errors[row]) ? 0 : 1;
        counts->violations += errors[row] > parts[mlpc_part_of(place->kind)].content.record.tau;
    }
}

static size_t count_calls(const mlpc_table *table, const mlpc_passage *passage) {
    size_t calls = 0;
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const size_t positions = mlpc_asked_positions(table, passage, part, 0);
        for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
            calls += mlpc_table_part_at(table, layer, part) != NULL ? positions : 0;
        }
    }
    return calls;
}

static mlpc_status measure_at(void *context, size_t step, mlpc_held_out *documents,
                              mlpc_error *error) {
    certifier *self = context;
    const mlpc_passages passages = self->audit.passages;
    mlpc_document_shares *shares = MLPC_NEW(self->pool, mlpc_document_shares, passages.count);
    self->counts = MLPC_NEW(self->pool, mlpc_counts, passages.count + 1);
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    mlpc_table_shift_gates(self->table, mlpc_shift_at(step));
    MLPC_TRY(mlpc_audit_run(&self->audit, error));
    self->totals[step] = (mlpc_counts){0};
    for (size_t index = 0; index < passages.count; index++) {
        mlpc_counts own = mlpc_counts_add(self->counts[index], self->counts[passages.count]);
        own.calls = count_calls(self->table, &passages.items[index]);
        shares[index] = (mlpc_document_shares){mlpc_ratio(own.hits, own.calls),
                                               mlpc_ratio(own.violations, own.calls)};
        self->totals[step] = mlpc_counts_add(self->totals[step], own);
    }
    *documents = (mlpc_held_out){shares, passages.count};
    return MLPC_OK;
}

/* Adds those of a split that the table is asked about. The documents of one conversation are not
 * independent, so one stands for all. */
static mlpc_status add_split(const certifier *self, const mlpc_corpus *corpus, mlpc_split split,
                             size_t most, mlpc_passages *chosen, mlpc_error *error) {
    mlpc_passages all;
    MLPC_TRY(mlpc_passages_of_split(self->pool, corpus, split, &all, error));
    for (size_t index = 0; index < all.count && chosen->count < most; index++) {
        const mlpc_passage *passage = &all.items[index];
        bool *is_taken = &self->is_taken[self->conversations[passage->document]];
        if (!*is_taken && count_calls(self->table, passage) > 0) {
            *is_taken = true;
            chosen->items[chosen->count++] = *passage;
        }
    }
    return MLPC_OK;
}

/* The step whose test looks easiest from the tune documents: a stricter one has too few hits. */
static mlpc_status choose_start(certifier *self, const mlpc_corpus *corpus, size_t held_out,
                                mlpc_walk *walk, mlpc_error *error) {
    mlpc_passages tune = {MLPC_NEW(self->pool, mlpc_passage, corpus->count), 0};
    MLPC_TRY(add_split(self, corpus, MLPC_SPLIT_TUNE, SIZE_MAX, &tune, error));
    self->audit.passages =
        mlpc_passages_first(tune, !self->table->config.skips_prompt, SCOUTED_POSITIONS);
    double easiest = INFINITY;
    for (size_t step = MLPC_SHIFT_STEPS; step-- > 0;) {
        mlpc_held_out documents;
        MLPC_TRY(measure_at(self, step, &documents, error));
        const double scale = mlpc_ratio(held_out, mlpc_max(documents.count, 1));
        const double bound = mlpc_violation_bound(documents, scale, walk->delta);
        if (bound < easiest) {
            easiest = bound;
            walk->first_step = step;
        }
    }
    return MLPC_OK;
}

/* The counts are of all the documents, since those are what the user chooses. */
static mlpc_path name_remedy(const mlpc_corpus *corpus, mlpc_held_out documents, double alpha,
                             double delta) {
    const double scale = mlpc_scale_to_certify(documents, alpha, delta);
    return isinf(scale)
               ? mlpc_path_format("more documents alone will not help: change --tau or "
                                  "--violation-target")
               : mlpc_path_format("too few documents for a bound of %.2g%%: have %zu, need "
                                  "about %.0f; collect more with -f or --limit",
                                  100 * alpha, corpus->count, ceil(scale * (double)corpus->count));
}

static void explain_failure(const mlpc_corpus *corpus, mlpc_claim claim, mlpc_held_out documents,
                            mlpc_counts total, mlpc_certify_result *result) {
    const double bound = mlpc_violation_bound(documents, 1, claim.delta);
    result->lack = mlpc_path_format("the held-out documents do not support its --alpha");
    result->shortfall = mlpc_path_format(
        "--alpha %g: not certified: %zu of %zu hits in %zu held-out documents violated, and the "
        "nearest target is --alpha %g; %s",
        claim.alpha, total.violations, total.hits, documents.count, ceil(1000 * bound) / 1000,
        name_remedy(corpus, documents, claim.alpha, claim.delta).text);
}

static double violation_rate(mlpc_held_out documents) {
    mlpc_document_shares sum = {0};
    for (size_t index = 0; index < documents.count; index++) {
        sum.hits += documents.items[index].hits;
        sum.violations += documents.items[index].violations;
    }
    return sum.violations / sum.hits;
}

static mlpc_status hash_passages(mlpc_passages passages, mlpc_digest *digest, mlpc_error *error) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (const mlpc_passage *each = passages.items; each < passages.items + passages.count;
         each++) {
        mlpc_hasher_add(&hasher, each->tokens, each->read * sizeof *each->tokens);
    }
    return mlpc_hasher_end(&hasher, digest, error);
}

mlpc_status mlpc_certify(mlpc_pool *pool, const mlpc_model *model, mlpc_table *table,
                         const mlpc_corpus *corpus, mlpc_claim claim, const mlpc_progress *progress,
                         mlpc_certify_result *result, mlpc_error *error) {
    certifier self = {.pool = pool, .table = table};
    self.audit = (mlpc_audit){model,
                              table,
                              .measured = count_hits,
                              .context = &self,
                              .progress = progress,
                              .task = "certify"};
    const bool is_asked = !isnan(claim.alpha);
    const size_t most = is_asked ? SIZE_MAX : MLPC_CERTIFIED_DOCUMENTS;
    mlpc_passages passages = {MLPC_NEW(pool, mlpc_passage, corpus->count), 0};
    self.is_taken = MLPC_NEW(pool, bool, corpus->count);
    MLPC_TRY(mlpc_corpus_conversations(pool, corpus, &self.conversations, error));
    MLPC_TRY(add_split(&self, corpus, MLPC_SPLIT_CERTIFY, most, &passages, error));
    MLPC_TRY(add_split(&self, corpus, MLPC_SPLIT_TEST, most, &passages, error));

    const size_t last_step = MLPC_SHIFT_STEPS - 1;
    mlpc_walk walk = {claim.alpha, claim.delta, last_step, measure_at, &self};
    mlpc_walk_end end = {.step = last_step};
    MLPC_TRY(is_asked ? choose_start(&self, corpus, passages.count, &walk, error) : MLPC_OK);
    self.audit.passages = passages;
    MLPC_TRY(is_asked ? mlpc_walk_steps(&walk, &end, error)
                      : measure_at(&self, last_step, &end.documents, error));

    const mlpc_counts total = self.totals[end.step];
    *result = (mlpc_certify_result){{""}, {""}};
    if (!is_asked) {
        const double useful =
            LOOSEST_BOUND * fmax(violation_rate(end.documents), fmax(claim.violation_target, 0.05));
        claim.alpha = mlpc_violation_bound(end.documents, 1, claim.delta);
        end.certified = total.hits > 0 && claim.alpha <= useful;
        result->lack = name_remedy(corpus, end.documents, useful, claim.delta);
    } else if (!end.certified) {
        explain_failure(corpus, claim, end.documents, total, result);
    }
    if (total.hits == 0) {
        end.certified = false;
        result->lack = mlpc_path_format("no call of the held-out documents hit");
    }
    mlpc_table_shift_gates(table, mlpc_shift_at(end.certified ? end.step : last_step));
    table->config.certificate = (mlpc_certificate){.lack = end.certified ? NULL : result->lack.text,
                                                   .alpha = claim.alpha,
                                                   .delta = claim.delta,
                                                   .documents = passages.count,
                                                   .calls = total.calls,
                                                   .hits = total.hits,
                                                   .violations = total.violations};
    (void)snprintf(table->config.certificate.weights, sizeof table->config.certificate.weights,
                   "%s", mlpc_weights_name(&model->choices));
    return hash_passages(passages, &table->config.certificate.data_hash, error);
}
