#include "formats/card.h"
#include "formats/plan.h"

#include <math.h>
#include <string.h>

#include "base/size.h"
#include "formats/hub_names.h"
#include "formats/report.h"

#define FINGERPRINT_WORDS "the weights with the fingerprint `"

enum { NAME_CELL, LAYERS_CELL, SIZE_CELL, CELLS = 6, MODEL_LINES = 3 };

static const char *const HEADINGS[CELLS] = {"Table",       "Layers",
                                            "Size",        "Hits on its tune rows",
                                            "Held-out KL", "Certified share of hits above τ"};

struct mlpc_card {
    const char *(*rows)[CELLS];
    size_t count;
    const char *first_table;
    bool is_local;
    const char *model_lines[MODEL_LINES]; /* those that name it; empty where a local one has none */
    mlpc_digest fingerprint;
};

static void describe_model(mlpc_pool *pool, const mlpc_origin *origin, mlpc_card *card) {
    const bool is_local = card->is_local = !mlpc_hub_is_repository(origin->model);
    card->fingerprint = origin->fingerprint;
    card->model_lines[0] =
        is_local ? "" : mlpc_pool_format(pool, "base_model: \"%s\"", origin->model);
    card->model_lines[1] = is_local ? "" : "base_model_relation: adapter";
    card->model_lines[2] = is_local
                               ? "# An MLP cache for a local model"
                               : mlpc_pool_format(pool, "# An MLP cache for `%s`", origin->model);
}

static mlpc_status describe_table(mlpc_pool *pool, const char *cache,
                                  const mlpc_table_config *config, const char **row,
                                  mlpc_error *error) {
    size_t bytes = 0;
    double rows = 0;
    double hits = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        mlpc_manifest manifest = {0};
        MLPC_TRY(config->stored.has[layer]
                     ? mlpc_manifest_open(cache, config, layer, &manifest, error)
                     : MLPC_OK);
        bytes += mlpc_manifest_bytes(&manifest);
        for (mlpc_part part = 0; config->enabled.has[layer] && part < MLPC_PART_COUNT; part++) {
            rows += (double)manifest.parts[part].tune_rows;
            hits += (double)manifest.parts[part].tune_hits;
        }
    }
    const mlpc_certificate *certificate = &config->certificate;
    /* A set with a plan is run by it. */
    const mlpc_plan *plan;
    MLPC_TRY(mlpc_plan_open(pool, cache, config, &plan, error));
    const double kl = plan != NULL                ? plan->summary.test_kl
                      : config->search.max_kl > 0 ? config->search.test_kl
                                                  : NAN;
    const char *const cells[CELLS] = {
        mlpc_pool_format(pool, "`%s`", config->name),
        mlpc_pool_format(pool, "%s", mlpc_layers_format(&config->enabled).text),
        mlpc_pool_format(pool, "%s", mlpc_size_format(bytes).text),
        mlpc_pool_format(pool, "%s", mlpc_percent(rows > 0 ? hits / rows : NAN).text),
        !isnan(kl) ? mlpc_pool_format(pool, "%.2g%s", kl, plan != NULL ? ", by its plan" : "")
                   : "not measured",
        certificate->lack != NULL ? "no certificate"
                                  : mlpc_pool_format(pool, "at most %g%%, with %g%% confidence",
                                                     ceil(certificate->alpha * 1e4 - 1e-6) / 100,
                                                     100 * (1 - certificate->delta))};
    memcpy(row, cells, sizeof cells);
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_card_describe(mlpc_pool *pool, const mlpc_card_table *tables, size_t count,
                               const mlpc_card **result, mlpc_error *error) {
    mlpc_card *card = MLPC_NEW(pool, mlpc_card, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *card = (mlpc_card){.rows = mlpc_pool_alloc(pool, count, sizeof *card->rows),
                        .count = count,
                        .first_table = tables->name};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        mlpc_table_config config;
        MLPC_TRY(mlpc_config_read(pool, tables[index].cache, tables[index].name, &config, error));
        if (index == 0) {
            describe_model(pool, &config.origin, card);
        }
        MLPC_TRY(describe_table(pool, tables[index].cache, &config, card->rows[index], error));
    }
    *result = card;
    return MLPC_OK;
}

static void put_row(const char *const *row, const char *line_end, mlpc_buffer *text) {
    for (size_t cell = 0; cell < CELLS; cell++) {
        mlpc_buffer_format(text, "| %s ", row[cell]);
    }
    mlpc_buffer_format(text, "|%s", line_end);
}

void mlpc_card_render(const mlpc_card *card, mlpc_buffer *text) {
    mlpc_buffer_format(text, "---\nlibrary_name: mlp-cache\ntags:\n- mlp-cache\n");
    if (!card->is_local) {
        mlpc_buffer_format(text, "%s\n%s\n", card->model_lines[0], card->model_lines[1]);
    }
    mlpc_buffer_format(
        text,
        "---\n\n%s\n\n"
        "These lookup tables answer some of a frozen Transformer's MLP calls, on one workload.\n"
        "Decoding is faster, and the output differs somewhat from the model's own. They load in\n"
        "mlp-cache, and through it in Transformers, but not in vLLM or llama.cpp.\n\n"
        "They fit only " FINGERPRINT_WORDS "%s`.\n\n",
        card->model_lines[2], card->fingerprint.hex);
    put_row(HEADINGS, "\n|---|---|---|---|---|---|\n", text);
    for (size_t index = 0; index < card->count; index++) {
        put_row(card->rows[index], "\n", text);
    }
    const char *model = card->is_local ? " -m MODEL" : "";
    mlpc_buffer_format(text,
                       "\nMeasure a table on your own documents before you rely on it:\n\n```sh\n"
                       "mlp-cache download --repo OWNER/NAME --table %s --output cache\n"
                       "mlp-cache verify --cache cache%s -f documents.csv\n"
                       "mlp-cache serve --cache cache%s\n```\n",
                       card->first_table, model, model);
}

typedef struct span {
    const char *start;
    const char *end;
} span;

static size_t size_of(span text) {
    return (size_t)(text.end - text.start);
}

static bool reads(span text, const char *words) {
    return size_of(text) == strlen(words) && memcmp(text.start, words, size_of(text)) == 0;
}

static span find(span text, const char *words) {
    const char *start = memmem(text.start, size_of(text), words, strlen(words));
    return (span){start, start != NULL ? start + strlen(words) : NULL};
}

/* A line's first cells, without their padding. False if it has too few. */
static bool split_row(span line, span *cells) {
    const char *bar = line.start < line.end && *line.start == '|' ? line.start : NULL;
    for (span *cell = cells; bar != NULL && cell < cells + CELLS; cell++) {
        cell->start = bar + 1;
        cell->end = bar = memchr(cell->start, '|', (size_t)(line.end - cell->start));
        while (bar != NULL && cell->start < cell->end && *cell->start == ' ') {
            cell->start++;
        }
        while (bar != NULL && cell->start < cell->end && cell->end[-1] == ' ') {
            cell->end--;
        }
    }
    return bar != NULL;
}

static const char *const *row_named(const mlpc_card *card, span name) {
    for (size_t index = 0; card != NULL && index < card->count; index++) {
        if (reads(name, card->rows[index][NAME_CELL])) {
            return card->rows[index];
        }
    }
    return NULL;
}

typedef struct renewal {
    const mlpc_card *card;
    const mlpc_card *old; /* may be NULL */
    const char *copied;   /* the user's text is in `text` up to here */
    mlpc_buffer *text;
} renewal;

static void replace(renewal *self, span place, const char *words) {
    mlpc_buffer_append(self->text, self->copied, (size_t)(place.start - self->copied));
    mlpc_buffer_append(self->text, words, strlen(words));
    self->copied = place.end;
}

/* As a whole, and not as a part of another number. */
static bool stands_alone(span figure, span cell) {
    return figure.start != NULL &&
           (figure.start == cell.start || strchr(" *_", figure.start[-1]) != NULL) &&
           (figure.end == cell.end || strchr(" *_", *figure.end) != NULL);
}

/* A remark beside the old figure stays. */
static void renew_row(renewal *self, const span *cells) {
    const char *const *row = row_named(self->card, cells[NAME_CELL]);
    const char *const *old = row_named(self->old, cells[NAME_CELL]);
    for (size_t cell = NAME_CELL + 1; row != NULL && cell < CELLS; cell++) {
        const span figure = old != NULL ? find(cells[cell], old[cell]) : (span){0};
        replace(self, stands_alone(figure, cells[cell]) ? figure : cells[cell], row[cell]);
    }
}

static void renew_model(renewal *self, span line, const char *next) {
    const span words = find(line, FINGERPRINT_WORDS);
    mlpc_digest listed;
    if (words.start != NULL && line.end - words.end >= MLPC_DIGEST_LENGTH &&
        mlpc_digest_parse(words.end, &listed)) {
        replace(self, (span){words.end, words.end + MLPC_DIGEST_LENGTH},
                self->card->fingerprint.hex);
    }
    for (size_t index = 0; self->old != NULL && size_of(line) > 0 && index < MODEL_LINES; index++) {
        const char *renewed = self->card->model_lines[index];
        if (reads(line, self->old->model_lines[index])) {
            replace(self, (span){line.start, renewed[0] != '\0' ? line.end : next}, renewed);
        }
    }
}

static span line_at(const char *start, const char **next) {
    const char *end = strchrnul(start, '\n');
    *next = end + (*end == '\n');
    return (span){start, end - (end > start && end[-1] == '\r')};
}

/* By its heading or, if the user has reworded that, by a set's name and size. */
static bool is_ours(const renewal *self, const span *cells) {
    const char *const *old = row_named(self->old, cells[NAME_CELL]);
    return (reads(cells[LAYERS_CELL], HEADINGS[LAYERS_CELL]) &&
            reads(cells[SIZE_CELL], HEADINGS[SIZE_CELL])) ||
           (old != NULL && reads(cells[SIZE_CELL], old[SIZE_CELL]));
}

/* From a row of our table to its end, where it adds the sets that it lacks. Returns what follows.
 */
static const char *renew_table(renewal *self, const char *start) {
    const char *end = start;
    const char *next;
    span cells[CELLS];
    span last = {start, start};
    for (span line; split_row(line = line_at(end, &next), cells); end = next) {
        renew_row(self, cells);
        last = line;
    }
    replace(self, (span){last.end, last.end}, "");
    for (size_t index = 0; index < self->card->count; index++) {
        const char *const *row = self->card->rows[index];
        if (find((span){start, end}, row[NAME_CELL]).start == NULL) {
            mlpc_buffer_format(self->text, "%s\n", *last.end == '\r' ? "\r" : "");
            put_row(row, "", self->text);
        }
    }
    return end;
}

void mlpc_card_renew(const mlpc_card *card, const mlpc_card *old, const char *edited,
                     mlpc_buffer *text) {
    renewal self = {card, old, edited, text};
    for (const char *start = edited, *next; *start != '\0'; start = next) {
        const span line = line_at(start, &next);
        span cells[CELLS];
        if (split_row(line, cells) && is_ours(&self, cells)) {
            next = renew_table(&self, start);
        } else {
            renew_model(&self, line, next);
        }
    }
    mlpc_buffer_append(text, self.copied, strlen(self.copied));
}
