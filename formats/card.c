#include "formats/card.h"

#include <math.h>

#include "base/size.h"
#include "formats/hub/names.h"
#include "formats/report.h"

static void describe_model(const mlpc_origin *origin, mlpc_buffer *text) {
    mlpc_buffer_format(text, "---\nlibrary_name: mlp-cache\ntags:\n- mlp-cache\n");
    if (mlpc_hub_is_repository(origin->model)) {
        mlpc_buffer_format(text,
                           "base_model: \"%s\"\nbase_model_relation: adapter\n---\n\n"
                           "# An MLP cache for `%s`\n\n",
                           origin->model, origin->model);
    } else {
        mlpc_buffer_format(text, "---\n\n# An MLP cache for a local model\n\n");
    }
    mlpc_buffer_format(
        text,
        "These lookup tables answer some of a frozen Transformer's MLP calls, on one workload.\n"
        "Decoding is faster, and the output differs somewhat from the model's own. They load in\n"
        "mlp-cache, and through it in Transformers, but not in vLLM or llama.cpp.\n\n"
        "They fit only the weights with the fingerprint `%s`.\n\n"
        "| Table | Layers | Size | Hits on its tune rows | Held-out KL | Certified share of hits "
        "above τ |\n|---|---|---|---|---|---|\n",
        origin->fingerprint.hex);
}

static mlpc_status describe_table(const char *cache, const mlpc_table_config *config,
                                  mlpc_buffer *text, mlpc_error *error) {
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
    const bool has_kl = config->search.max_kl > 0 && !isnan(config->search.test_kl);
    mlpc_buffer_format(
        text, "| `%s` | %s | %s | %s | %s | %s |\n", config->name,
        mlpc_layers_format(&config->enabled).text, mlpc_size_format(bytes).text,
        mlpc_percent(rows > 0 ? hits / rows : NAN).text,
        has_kl ? mlpc_path_format("%.2g", config->search.test_kl).text : "not measured",
        certificate->lack != NULL ? "no certificate"
                                  : mlpc_path_format("at most %g%%, with %g%% confidence",
                                                     ceil(certificate->alpha * 1e4 - 1e-6) / 100,
                                                     100 * (1 - certificate->delta))
                                        .text);
    return MLPC_OK;
}

static mlpc_status describe(mlpc_pool *pool, const mlpc_card_table *tables, size_t count,
                            mlpc_buffer *text, mlpc_error *error) {
    bool is_local = false;
    for (size_t index = 0; index < count; index++) {
        mlpc_table_config config;
        MLPC_TRY(mlpc_config_read(pool, tables[index].cache, tables[index].name, &config, error));
        if (index == 0) {
            describe_model(&config.origin, text);
            is_local = !mlpc_hub_is_repository(config.origin.model);
        }
        MLPC_TRY(describe_table(tables[index].cache, &config, text, error));
    }
    const char *model = is_local ? " -m MODEL" : "";
    mlpc_buffer_format(text,
                       "\nMeasure a table on your own documents before you rely on it:\n\n```sh\n"
                       "mlp-cache download --repo OWNER/NAME --table %s --output cache\n"
                       "mlp-cache verify --cache cache%s -f documents.csv\n"
                       "mlp-cache serve --cache cache%s\n```\n",
                       tables->name, model, model);
    return mlpc_buffer_check(text, error);
}

mlpc_status mlpc_card_write(const char *folder, const mlpc_card_table *tables, size_t count,
                            mlpc_error *error) {
    mlpc_pool pool = {0};
    mlpc_buffer text = {0};
    mlpc_status status = describe(&pool, tables, count, &text, error);
    if (status == MLPC_OK) {
        status = mlpc_file_write(mlpc_path_join(folder, MLPC_CARD_NAME).text, text.data, text.size,
                                 error);
    }
    mlpc_buffer_free(&text);
    mlpc_pool_clear(&pool);
    return status;
}
