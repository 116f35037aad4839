/* What a table's config says was measured with the model: its certificate, and its search. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/cache.h"
#include "formats/stamp.h"

static const char NONE[] = "its config has no certificate";
static const char *const SENSITIVITY_KEYS[MLPC_PART_COUNT] = {"sensitivities",
                                                              "vision_sensitivities"};

/* Of everything that decides a hit. Empty if hashing fails, which voids the certificate. */
static mlpc_digest hash_table(const mlpc_table_config *config) {
    mlpc_hasher hasher = mlpc_hasher_begin();
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        if (config->enabled.has[layer]) {
            mlpc_hasher_add(&hasher, config->manifests[layer].hex, MLPC_DIGEST_LENGTH);
        }
    }
    const float shift = config->gate_shift < 0 ? (float)config->gate_shift : 0;
    mlpc_hasher_add(&hasher, &shift, sizeof shift);
    mlpc_hasher_add(&hasher, &(uint8_t){!config->skips_prompt}, 1);
    mlpc_digest digest;
    return mlpc_hasher_end(&hasher, &digest, NULL) == MLPC_OK ? digest : (mlpc_digest){""};
}

static void put_certificate(cJSON *object, const mlpc_table_config *config) {
    const mlpc_certificate *certificate = &config->certificate;
    const char *lack =
        certificate->lack != NULL || certificate->hits > 0 ? certificate->lack : NONE;
    mlpc_json_put_bool(object, "certified", lack == NULL);
    if (lack != NULL) {
        mlpc_json_put_string(object, "reason", lack);
        return;
    }
    mlpc_json_put_number(object, "alpha", certificate->alpha);
    mlpc_json_put_number(object, "delta", certificate->delta);
    mlpc_json_put_size(object, "documents", certificate->documents);
    mlpc_json_put_size(object, "calls", certificate->calls);
    mlpc_json_put_size(object, "n", certificate->hits);
    mlpc_json_put_size(object, "k", certificate->violations);
    mlpc_json_put_string(object, "weights", certificate->weights);
    mlpc_json_put_string(object, "data_sha256", certificate->data_hash.hex);
    mlpc_json_put_string(object, "table_sha256", hash_table(config).hex);
}

static void put_search(cJSON *object, const mlpc_table_config *config) {
    const mlpc_search_record *search = &config->search;
    mlpc_json_put_number(object, "max_kl", search->max_kl);
    mlpc_json_put_number(object, "tune_kl", search->tune_kl);
    mlpc_json_put_number(object, "test_kl", search->test_kl);
    mlpc_json_put_number(object, "test_hit_rate", search->test_hit_rate);
    mlpc_json_put_number(object, "test_work_saved", search->test_work_saved);
    mlpc_json_put_number(object, "foreign_kl", search->foreign_kl);
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        cJSON *list = mlpc_json_put_array(object, SENSITIVITY_KEYS[part]);
        for (size_t layer = 0; layer < config->origin.layer_count; layer++) {
            mlpc_json_put_number(list, NULL, search->sensitivities[layer][part]);
        }
    }
}

void mlpc_findings_put(cJSON *root, const mlpc_table_config *config) {
    put_certificate(mlpc_json_put_object(root, "certificate"), config);
    if (config->search.max_kl > 0) {
        put_search(mlpc_json_put_object(root, "search"), config);
    } else {
        mlpc_json_put_string(root, "search", NULL);
    }
}

/* A reason is printed, so it must not be able to drive a terminal. */
static const char *get_reason(mlpc_json_reader *reader, const cJSON *object) {
    const char *reason = mlpc_json_string(reader, object, "reason");
    for (const char *letter = reason; *letter != '\0'; letter++) {
        if (*letter < ' ' || *letter > '~') {
            mlpc_json_reject(reader, "reason", "plain ASCII text");
        }
    }
    return reason;
}

static mlpc_certificate get_certificate(mlpc_json_reader *reader, const cJSON *object,
                                        const mlpc_table_config *config) {
    if (object == NULL) {
        return (mlpc_certificate){.lack = NONE};
    }
    if (!mlpc_json_bool(reader, object, "certified")) {
        return (mlpc_certificate){.lack = get_reason(reader, object)};
    }
    mlpc_certificate certificate = {0};
    certificate.alpha = mlpc_json_number(reader, object, "alpha", 0, 1);
    certificate.delta = mlpc_json_number(reader, object, "delta", 0, 1);
    certificate.documents = mlpc_json_size(reader, object, "documents", 1, UINT32_MAX);
    /* Without "calls", each document gave one. */
    certificate.calls = mlpc_json_get(object, "calls") != NULL
                            ? mlpc_json_size(reader, object, "calls", 1, SIZE_MAX)
                            : certificate.documents;
    certificate.hits = mlpc_json_size(reader, object, "n", 1, certificate.calls);
    certificate.violations = mlpc_json_size(reader, object, "k", 0, certificate.hits);
    (void)snprintf(certificate.weights, sizeof certificate.weights, "%s",
                   mlpc_json_string(reader, object, "weights"));
    certificate.data_hash = mlpc_json_digest(reader, object, "data_sha256");
    const mlpc_digest certified = mlpc_json_digest(reader, object, "table_sha256");
    const mlpc_digest actual = hash_table(config);
    if (!mlpc_digest_equal(&certified, &actual)) {
        certificate.lack = "it has changed since it was certified";
    }
    return certificate;
}

static double figure_of(const cJSON *item) {
    return cJSON_IsNumber(item) ? item->valuedouble : NAN;
}

void mlpc_findings_get(mlpc_json_reader *reader, const cJSON *root, mlpc_table_config *config) {
    config->certificate = get_certificate(reader, mlpc_json_get(root, "certificate"), config);
    const cJSON *object = mlpc_json_get(root, "search");
    if (object == NULL) {
        return;
    }
    mlpc_search_record *search = &config->search;
    search->max_kl = mlpc_json_number(reader, object, "max_kl", 0, DBL_MAX);
    search->tune_kl = figure_of(mlpc_json_get(object, "tune_kl"));
    search->test_kl = figure_of(mlpc_json_get(object, "test_kl"));
    search->test_hit_rate = figure_of(mlpc_json_get(object, "test_hit_rate"));
    search->test_work_saved = figure_of(mlpc_json_get(object, "test_work_saved"));
    search->foreign_kl = figure_of(mlpc_json_get(object, "foreign_kl"));
    for (mlpc_part part = 0; part < MLPC_PART_COUNT; part++) {
        const cJSON *list = mlpc_json_get(object, SENSITIVITY_KEYS[part]);
        for (size_t layer = 0; layer < config->origin.layer_count; layer++) {
            search->sensitivities[layer][part] = figure_of(cJSON_GetArrayItem(list, (int)layer));
        }
    }
}
