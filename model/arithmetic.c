/* The settings that change what a model computes with its weights, as docs/formats/common.md spells
 * them. python/mlp_cache/_arithmetic.py does the same for a Transformers config. */
#include <math.h>

#include "model/architecture.h"

/* False if it is recorded already, as each layer of a kind would have it. */
static bool begin(mlpc_loader *loader, const char *name) {
    mlpc_buffer *text = &loader->arithmetic;
    const mlpc_path whole =
        mlpc_path_format("%s%s", loader->is_in_tower ? "vision_config." : "", name);
    if (mlpc_arithmetic_find(text->data, whole.text, strlen(whole.text)) != NULL) {
        return false;
    }
    mlpc_buffer_format(text, "%s%s=", text->size > 0 ? " " : "", whole.text);
    return true;
}

static void put_number(mlpc_buffer *text, double value) {
    if (value == floor(value)) {
        mlpc_buffer_format(text, "%.0f", value);
    } else {
        mlpc_buffer_format(text, "%.7g", (double)(float)value);
    }
}

void mlpc_loader_record_word(mlpc_loader *loader, const char *name, const char *word) {
    if (begin(loader, name)) {
        mlpc_buffer_format(&loader->arithmetic, "%s", word);
    }
}

double mlpc_loader_record(mlpc_loader *loader, const char *name, double value) {
    if (begin(loader, name)) {
        put_number(&loader->arithmetic, value);
    }
    return value;
}

/* Recurses once for each level of the tree, which the parser bounds. */
void mlpc_loader_record_numbers(mlpc_loader *loader, const char *name, const cJSON *item) {
    enum { LONGEST_NAME = 100 };
    if (item == NULL || strlen(name) > LONGEST_NAME) {
        return;
    }
    if (cJSON_IsNumber(item)) {
        mlpc_loader_record(loader, name, item->valuedouble);
    } else if (!cJSON_IsArray(item) || !cJSON_IsNumber(item->child)) {
        size_t index = 0;
        for (const cJSON *each = item->child; each != NULL; each = each->next, index++) {
            const mlpc_path inner = each->string != NULL
                                        ? mlpc_path_format("%s.%s", name, each->string)
                                        : mlpc_path_format("%s.%zu", name, index);
            mlpc_loader_record_numbers(loader, inner.text, each);
        }
    } else if (begin(loader, name)) {
        for (const cJSON *each = item->child; each != NULL; each = each->next) {
            mlpc_buffer_format(&loader->arithmetic, "%s", each != item->child ? "," : "");
            put_number(&loader->arithmetic, each->valuedouble);
        }
    }
}
