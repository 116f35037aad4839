#include "formats/origin.h"

#include <string.h>

enum { SHOWN_BYTES = 100 };

const char *mlpc_arithmetic_find(const char *arithmetic, const char *name, size_t length) {
    for (const char *entry = arithmetic; entry != NULL && *entry != '\0';) {
        if (strncmp(entry, name, length) == 0 && entry[length] == '=') {
            return entry + length + 1;
        }
        entry += strcspn(entry, " ");
        entry += strspn(entry, " ");
    }
    return NULL;
}

static int shown(size_t length) {
    return length < SHOWN_BYTES ? (int)length : SHOWN_BYTES;
}

bool mlpc_arithmetic_differs(const char *built, const char *actual, mlpc_path *difference) {
    for (const char *entry = built; entry != NULL && *entry != '\0';) {
        const size_t name = strcspn(entry, "= ");
        const char *ours = entry + name + (entry[name] == '=');
        const size_t length = strcspn(ours, " ");
        const char *theirs = mlpc_arithmetic_find(actual, entry, name);
        if (theirs != NULL &&
            (strcspn(theirs, " ") != length || strncmp(ours, theirs, length) != 0)) {
            *difference =
                mlpc_path_format("%.*s is %.*s, not %.*s", shown(name), entry,
                                 shown(strcspn(theirs, " ")), theirs, shown(length), ours);
            return true;
        }
        entry = ours + length + strspn(ours + length, " ");
    }
    return false;
}

mlpc_status mlpc_origin_check_arithmetic(const mlpc_origin *built, const char *arithmetic,
                                         const char *path, mlpc_error *error) {
    mlpc_path difference;
    MLPC_FAIL_IF(mlpc_arithmetic_differs(built->arithmetic, arithmetic, &difference), error,
                 MLPC_ERROR_WRONG_MODEL,
                 "%s: its %s as in the model that the cache was built for (%s); use that model's "
                 "config, or build a cache for this one",
                 path, difference.text, built->model);
    return MLPC_OK;
}

mlpc_status mlpc_origin_check_model(const mlpc_origin *built, const mlpc_origin *actual,
                                    const char *path, mlpc_error *error) {
    MLPC_FAIL_IF(
        !mlpc_digest_equal(&built->fingerprint, &actual->fingerprint) ||
            built->width != actual->width || built->layer_count != actual->layer_count,
        error, MLPC_ERROR_WRONG_MODEL,
        "%s: has other weights (fingerprint %.12s) than the model that the cache was built "
        "for (%s, fingerprint %.12s); use that model, or build a cache for this one",
        path, actual->fingerprint.hex, built->model, built->fingerprint.hex);
    return mlpc_origin_check_arithmetic(built, actual->arithmetic, path, error);
}
