#include "base/layers.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

mlpc_layers mlpc_layers_first(size_t count) {
    mlpc_layers layers;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        layers.has[layer] = layer < count;
    }
    return layers;
}

size_t mlpc_layers_count(const mlpc_layers *layers) {
    size_t count = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        count += layers->has[layer];
    }
    return count;
}

size_t mlpc_layers_end(const mlpc_layers *layers) {
    size_t end = MLPC_MAX_LAYERS;
    while (end > 0 && !layers->has[end - 1]) {
        end--;
    }
    return end;
}

static bool read_number(const char **cursor, size_t *number) {
    const char *digits = *cursor + strspn(*cursor, " ");
    char *end;
    *number = strtoul(digits, &end, 10);
    *cursor = end + strspn(end, " ");
    return isdigit((unsigned char)*digits);
}

static bool read_range(const char **cursor, size_t *first, size_t *last) {
    bool valid = read_number(cursor, first);
    *last = *first;
    if (valid && **cursor == '-') {
        ++*cursor;
        valid = read_number(cursor, last);
    }
    return valid && *first <= *last && (**cursor == ',' || **cursor == '\0');
}

mlpc_status mlpc_layers_select_by(const char *flag, const char *text, const mlpc_layers *available,
                                  const char *owner, mlpc_layers *chosen, mlpc_error *error) {
    if (text == NULL || strcmp(text, "all") == 0) {
        *chosen = *available;
        return MLPC_OK;
    }
    mlpc_layers layers = {0};
    const char *cursor = text;
    for (bool more = strcmp(text, "none") != 0; more; more = *cursor++ == ',') {
        size_t first;
        size_t last;
        MLPC_FAIL_IF(!read_range(&cursor, &first, &last), error, MLPC_ERROR_USAGE,
                     "%s %s: write numbers and ranges such as 2,4-29, or all, or none", flag, text);
        for (size_t layer = first; layer <= last; layer++) {
            MLPC_FAIL_IF(layer >= MLPC_MAX_LAYERS || !available->has[layer], error,
                         MLPC_ERROR_USAGE, "%s %s: %s has no layer %zu; choose from %s", flag, text,
                         owner, layer, mlpc_layers_format(available).text);
            layers.has[layer] = true;
        }
    }
    *chosen = layers;
    return MLPC_OK;
}

mlpc_layers_text mlpc_layers_format(const mlpc_layers *layers) {
    mlpc_layers_text result = {"none"};
    size_t used = 0;
    for (size_t layer = 0; layer < MLPC_MAX_LAYERS; layer++) {
        const bool begins = layer == 0 || !layers->has[layer - 1];
        const bool ends = layer + 1 == MLPC_MAX_LAYERS || !layers->has[layer + 1];
        if (layers->has[layer] && (begins || ends)) {
            const char *comma = used > 0 ? "," : "";
            used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%zu",
                                     begins ? comma : "-", layer);
        }
    }
    return result;
}
