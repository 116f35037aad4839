#include "formats/origin.h"

mlpc_status mlpc_origin_check_model(const mlpc_origin *built, const mlpc_origin *actual,
                                    const char *path, mlpc_error *error) {
    MLPC_FAIL_IF(
        !mlpc_digest_equal(&built->fingerprint, &actual->fingerprint) ||
            built->width != actual->width || built->layer_count != actual->layer_count,
        error, MLPC_ERROR_WRONG_MODEL,
        "%s: has other weights (fingerprint %.12s) than the model that the cache was built "
        "for (%s, fingerprint %.12s); use that model, or build a cache for this one",
        path, actual->fingerprint.hex, built->model, built->fingerprint.hex);
    return MLPC_OK;
}
