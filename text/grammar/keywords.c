#include "text/grammar/keywords.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { MAX_DEPTH = 32, SCHEMA = cJSON_Object | cJSON_True | cJSON_False };

static const mlpc_keyword KEYWORDS[] = {
    {"type", MLPC_TYPE_ANY, cJSON_String | cJSON_Array},
    {"const", MLPC_TYPE_ANY, ~0},
    {"enum", MLPC_TYPE_ANY, cJSON_Array},
    {"$ref", MLPC_TYPE_ANY, cJSON_String},
    {"allOf", MLPC_TYPE_ANY, cJSON_Array},
    {"anyOf", MLPC_TYPE_ANY, cJSON_Array},
    {"oneOf", MLPC_TYPE_ANY, cJSON_Array},
    {"not", MLPC_TYPE_ANY, 0},
    {"if", MLPC_TYPE_ANY, 0},
    {"$dynamicRef", MLPC_TYPE_ANY, 0},
    {"$recursiveRef", MLPC_TYPE_ANY, 0},
    {"minimum", MLPC_TYPE_NUMBER, cJSON_Number},
    {"maximum", MLPC_TYPE_NUMBER, cJSON_Number},
    {"exclusiveMinimum", MLPC_TYPE_NUMBER, cJSON_Number},
    {"exclusiveMaximum", MLPC_TYPE_NUMBER, cJSON_Number},
    {"multipleOf", MLPC_TYPE_NUMBER, 0},
    {"minLength", MLPC_TYPE_STRING, cJSON_Number},
    {"maxLength", MLPC_TYPE_STRING, cJSON_Number},
    {"pattern", MLPC_TYPE_STRING, cJSON_String},
    {"format", MLPC_TYPE_STRING, cJSON_String},
    {"items", MLPC_TYPE_ARRAY, SCHEMA},
    {"prefixItems", MLPC_TYPE_ARRAY, cJSON_Array},
    {"minItems", MLPC_TYPE_ARRAY, cJSON_Number},
    {"maxItems", MLPC_TYPE_ARRAY, cJSON_Number},
    {"uniqueItems", MLPC_TYPE_ARRAY, 0},
    {"contains", MLPC_TYPE_ARRAY, 0},
    {"unevaluatedItems", MLPC_TYPE_ARRAY, 0},
    {"properties", MLPC_TYPE_OBJECT, cJSON_Object},
    {"required", MLPC_TYPE_OBJECT, cJSON_Array},
    {"additionalProperties", MLPC_TYPE_OBJECT, SCHEMA},
    {"patternProperties", MLPC_TYPE_OBJECT, 0},
    {"propertyNames", MLPC_TYPE_OBJECT, 0},
    {"minProperties", MLPC_TYPE_OBJECT, 0},
    {"maxProperties", MLPC_TYPE_OBJECT, 0},
    {"dependencies", MLPC_TYPE_OBJECT, 0},
    {"dependentRequired", MLPC_TYPE_OBJECT, 0},
    {"dependentSchemas", MLPC_TYPE_OBJECT, 0},
    {"unevaluatedProperties", MLPC_TYPE_OBJECT, 0},
};

/* Generators write these. Zod's records, for one, say that their keys are strings. */
static bool says_nothing(const cJSON *member) {
    if (strcmp(member->string, "propertyNames") == 0 && cJSON_GetArraySize(member) == 1) {
        return mlpc_declared_types(member) == MLPC_TYPE_STRING;
    }
    return (cJSON_IsFalse(member) && strcmp(member->string, "uniqueItems") == 0) ||
           (cJSON_IsNull(member) && strcmp(member->string, "const") != 0);
}

const mlpc_keyword *mlpc_keyword_of(const cJSON *member) {
    if (says_nothing(member)) {
        return NULL;
    }
    for (size_t index = 0; index < MLPC_COUNT(KEYWORDS); index++) {
        if (strcmp(member->string, KEYWORDS[index].name) == 0) {
            return &KEYWORDS[index];
        }
    }
    return NULL;
}

unsigned mlpc_type_of_value(const cJSON *value) {
    if (cJSON_IsNumber(value)) {
        return value->valuedouble == floor(value->valuedouble) ? MLPC_TYPE_INTEGER
                                                               : MLPC_TYPE_FRACTION;
    }
    return cJSON_IsString(value)   ? MLPC_TYPE_STRING
           : cJSON_IsArray(value)  ? MLPC_TYPE_ARRAY
           : cJSON_IsObject(value) ? MLPC_TYPE_OBJECT
           : cJSON_IsBool(value)   ? MLPC_TYPE_BOOLEAN
                                   : MLPC_TYPE_NULL;
}

static unsigned type_named(const cJSON *name) {
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (size_t bit = 0; cJSON_IsString(name) && bit < MLPC_COUNT(names); bit++) {
        if (strcmp(name->valuestring, names[bit]) == 0) {
            return 1U << bit == MLPC_TYPE_FRACTION ? MLPC_TYPE_NUMBER : 1U << bit;
        }
    }
    return 0;
}

unsigned mlpc_declared_types(const cJSON *schema) {
    const cJSON *type = mlpc_json_get(schema, "type");
    if (type == NULL) {
        return MLPC_TYPE_ANY;
    }
    unsigned types = type_named(type);
    for (const cJSON *name = type->child; name != NULL; name = name->next) {
        if (type_named(name) == 0) {
            return 0;
        }
        types |= type_named(name);
    }
    return types;
}

/* A part of a JSON Pointer within a URI's fragment. */
static void unescape(const char *part, size_t size, mlpc_buffer *name) {
    for (size_t index = 0; index < size; index++) {
        char letter = part[index];
        if (letter == '%' && index + 2 < size) {
            letter = (char)strtol((char[]){part[index + 1], part[index + 2], 0}, NULL, 16);
            index += 2;
        } else if (letter == '~' && index + 1 < size) {
            letter = part[++index] == '1' ? '/' : '~';
        }
        mlpc_buffer_append(name, &letter, 1);
    }
}

const cJSON *mlpc_schema_resolve(const cJSON *root, const char *reference) {
    if (reference == NULL || *reference++ != '#') {
        return NULL;
    }
    while (*reference == '/' && root != NULL) {
        const size_t size = strcspn(++reference, "/");
        MLPC_SCOPED_BUFFER name = {0};
        unescape(reference, size, &name);
        const char *key = name.size > 0 ? name.data : "";
        root = cJSON_IsArray(root) ? cJSON_GetArrayItem(root, (int)strtol(key, NULL, 10))
                                   : mlpc_json_get(root, key);
        reference += size;
    }
    return *reference == '\0' ? root : NULL;
}

static const cJSON *referent(const cJSON *root, const cJSON *schema) {
    return mlpc_schema_resolve(root, cJSON_GetStringValue(mlpc_json_get(schema, "$ref")));
}

const cJSON *mlpc_schema_target(const cJSON *root, const cJSON *schema) {
    for (size_t depth = 0; depth < MAX_DEPTH; depth++) {
        const cJSON *all = mlpc_json_get(schema, "allOf");
        const cJSON *next = cJSON_GetArraySize(all) == 1 ? all->child : referent(root, schema);
        if (next == NULL) {
            break;
        }
        schema = next;
    }
    return schema;
}

static bool take_step(mlpc_schema_walk *walk) {
    *walk->steps -= *walk->steps > 0;
    return *walk->steps > 0;
}

/* The first of its constants. `is_list` says whether those after it count too. */
static const cJSON *constants(const cJSON *schema, bool *is_list) {
    const cJSON *only = cJSON_GetObjectItemCaseSensitive(schema, "const");
    const cJSON *list = mlpc_json_get(schema, "enum");
    *is_list = only == NULL;
    return only != NULL ? only : list != NULL ? list->child : NULL;
}

static unsigned find_types(mlpc_schema_walk *walk, const cJSON *schema, size_t depth) {
    static const char *const lists[] = {"anyOf", "oneOf", "allOf"};
    walk->has_cycle |= depth == MAX_DEPTH;
    if (schema == NULL || walk->has_cycle || !take_step(walk)) {
        return MLPC_TYPE_ANY;
    }
    unsigned types = cJSON_IsFalse(schema) ? 0 : mlpc_declared_types(schema);
    types &= find_types(walk, referent(walk->root, schema), depth + 1);
    for (size_t index = 0; index < MLPC_COUNT(lists); index++) {
        const cJSON *list = mlpc_json_get(schema, lists[index]);
        unsigned some = list != NULL ? 0 : MLPC_TYPE_ANY;
        for (const cJSON *each = list != NULL ? list->child : NULL; each != NULL;
             each = each->next) {
            some |= find_types(walk, each, depth + 1);
        }
        types &= some;
    }
    bool is_list;
    const cJSON *value = constants(schema, &is_list);
    unsigned some = value != NULL ? 0 : MLPC_TYPE_ANY;
    for (; value != NULL && take_step(walk); value = is_list ? value->next : NULL) {
        some |= mlpc_type_of_value(value);
    }
    return types & some;
}

unsigned mlpc_schema_types(mlpc_schema_walk *walk, const cJSON *schema) {
    return find_types(walk, schema, 0);
}

bool mlpc_schema_requires(mlpc_schema_walk *walk, const cJSON *schema, const char *key) {
    const cJSON *names = mlpc_json_get(schema, "required");
    for (const cJSON *name = names != NULL ? names->child : NULL; name != NULL && take_step(walk);
         name = name->next) {
        if (cJSON_IsString(name) && strcmp(name->valuestring, key) == 0) {
            return true;
        }
    }
    return false;
}

static bool differ_in_constants(mlpc_schema_walk *walk, const cJSON *left, const cJSON *right) {
    bool is_list[2];
    const cJSON *ours = constants(mlpc_schema_target(walk->root, left), &is_list[0]);
    const cJSON *theirs = constants(mlpc_schema_target(walk->root, right), &is_list[1]);
    bool differ = ours != NULL && theirs != NULL;
    for (; differ && ours != NULL; ours = is_list[0] ? ours->next : NULL) {
        for (const cJSON *other = theirs; differ && other != NULL;
             other = is_list[1] ? other->next : NULL) {
            /* cJSON takes exponential time to compare nested objects. */
            differ = take_step(walk) && ours->child == NULL && !cJSON_Compare(ours, other, true);
        }
    }
    return differ;
}

bool mlpc_schemas_exclude(mlpc_schema_walk *walk, const cJSON *left, const cJSON *right) {
    const unsigned shared = mlpc_schema_types(walk, left) & mlpc_schema_types(walk, right);
    if (shared == 0 || differ_in_constants(walk, left, right)) {
        return true;
    }
    left = mlpc_schema_target(walk->root, left);
    right = mlpc_schema_target(walk->root, right);
    const cJSON *ours = mlpc_json_get(left, "properties");
    for (const cJSON *member = cJSON_IsObject(ours) ? ours->child : NULL;
         shared == MLPC_TYPE_OBJECT && member != NULL && take_step(walk); member = member->next) {
        if (mlpc_schema_requires(walk, left, member->string) &&
            mlpc_schema_requires(walk, right, member->string) &&
            differ_in_constants(
                walk, member, mlpc_json_get(mlpc_json_get(right, "properties"), member->string))) {
            return true;
        }
    }
    return false;
}
