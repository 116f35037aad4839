#include "runtime/certificate.h"

#include <math.h>

mlpc_path mlpc_certificate_sentence(const mlpc_certificate *certificate) {
    if (certificate->lack != NULL) {
        return mlpc_path_format("The table is not certified: %s.", certificate->lack);
    }
    /* Rounded up, since it is a bound. */
    return mlpc_path_format(
        "With %g%% confidence, at most %g%% of the hits on traffic like the calibration documents, "
        "each weighing the same, "
        "have an error above their layer's τ (%zu of %zu hits in %zu held-out documents did).",
        100 * (1 - certificate->delta), ceil(certificate->alpha * 1e4 - 1e-6) / 100,
        certificate->violations, certificate->hits, certificate->documents);
}

bool mlpc_has_certified_layers(const mlpc_table *table) {
    bool same = true;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        same &= table->config.enabled.has[layer] == (table->layers[layer] != NULL);
    }
    return same;
}

bool mlpc_certificate_applies(const mlpc_table *table, const mlpc_model *model,
                              const mlpc_progress *progress) {
    const mlpc_table_config *config = &table->config;
    if (config->certificate.lack != NULL) {
        return false;
    }
    const bool same_layers = mlpc_has_certified_layers(table);
    if (same_layers &&
        strcmp(config->certificate.weights, mlpc_weights_name(&model->choices)) == 0) {
        return true;
    }
    mlpc_progress_note(progress, "%s was certified with other %s, so its certificate is void here",
                       config->name, same_layers ? "--weights" : "--layers");
    return false;
}
