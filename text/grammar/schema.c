#include "text/grammar/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/size.h"
#include "text/grammar/json_parts.h"
#include "text/grammar/keywords.h"

enum { MAX_DEPTH = 100, MAX_REFERENCES = 2048, LONGEST_LOOSE_LIMIT = 1024 };

typedef struct reference {
    const cJSON *schema;
    unsigned types;
    mlpc_node rule;
} reference;

struct mlpc_schema_compiler {
    mlpc_pool *pool;
    mlpc_grammar *grammar;
    bool is_strict;
    mlpc_schema_walk walk;
    size_t depth;
    const char *member; /* the latest, for messages; or NULL */
    mlpc_error failure;
    mlpc_node character; /* these two are made on first need */
    mlpc_node any;
    reference *references;
    size_t reference_count;
};

typedef mlpc_schema_compiler compiler;

static mlpc_node compile(compiler *self, const cJSON *schema, unsigned types);

static void fail(compiler *self, const char *keyword, const char *cause) {
    if (self->failure.status == MLPC_OK) {
        mlpc_error_set(&self->failure, MLPC_ERROR_INPUT, "\"%s\"%s%.80s%s %s", keyword,
                       self->member != NULL ? ", under \"" : "",
                       self->member != NULL ? self->member : "", self->member != NULL ? "\"," : "",
                       cause != NULL ? cause : "");
    }
}

static void pass_over(compiler *self, const char *keyword, const char *cause) {
    if (self->is_strict) {
        fail(self, keyword, cause);
    }
}

/* NULL if it is absent or malformed. */
static const cJSON *get(const cJSON *schema, const char *name) {
    const cJSON *member = mlpc_json_get(schema, name);
    return member != NULL && (mlpc_keyword_of(member)->values & member->type & 0xFF) != 0 ? member
                                                                                          : NULL;
}

static size_t get_count(compiler *self, const cJSON *schema, const char *name, size_t usual) {
    if (get(schema, name) != NULL && !mlpc_json_as_size(get(schema, name), &usual)) {
        pass_over(self, name, "must be a whole number, from 0 to 2^53");
    }
    return usual;
}

/* Each unit of a limit takes nodes, which is too dear for one that need not be kept. */
static size_t get_limit(compiler *self, const cJSON *schema, const char *name) {
    const size_t limit = get_count(self, schema, name, SIZE_MAX);
    return self->is_strict || limit <= LONGEST_LOOSE_LIMIT ? limit : SIZE_MAX;
}

/* We cannot intersect grammars, so of the keywords on `types`, `own` must stand alone. */
static void check_alone(compiler *self, const cJSON *schema, const char *own, unsigned types) {
    const cJSON *member;
    cJSON_ArrayForEach(member, schema) {
        const mlpc_keyword *keyword = mlpc_keyword_of(member);
        if (keyword != NULL && (keyword->types & types) != 0 && strcmp(keyword->name, own) != 0 &&
            strcmp(keyword->name, "type") != 0) {
            pass_over(self, keyword->name,
                      mlpc_pool_format(self->pool,
                                       "is not enforced beside \"%s\"; give one of them", own));
        }
    }
}

/* Strings, numbers and constants */

static mlpc_node quote(compiler *self, mlpc_node rule, size_t least, size_t most) {
    mlpc_grammar *grammar = self->grammar;
    const mlpc_node end = mlpc_grammar_literal(grammar, "\"", MLPC_RETURN);
    return mlpc_grammar_literal(grammar, "\"",
                                mlpc_grammar_repeat(grammar, rule, least, most, end));
}

/* Beside a pattern, a format is only the annotation that the draft makes it. */
static mlpc_node compile_string(compiler *self, const cJSON *schema) {
    const size_t least = get_count(self, schema, "minLength", 0);
    const size_t most = get_limit(self, schema, "maxLength");
    const cJSON *own = get(schema, get(schema, "pattern") != NULL ? "pattern" : "format");
    const bool is_format = own != NULL && own == get(schema, "format");
    const mlpc_string_format given = {.pattern = cJSON_GetStringValue(own), .longest = SIZE_MAX};
    const mlpc_string_format *format = is_format ? mlpc_json_format(own->valuestring) : &given;
    if (format == NULL) {
        pass_over(self, "format",
                  "is enforced only for date, time, date-time, duration, email, "
                  "hostname, ipv4, ipv6, uri, uuid and uuid4; leave it out");
    } else if (own != NULL) {
        if (least > format->shortest || most < format->longest) {
            pass_over(self, most < format->longest ? "maxLength" : "minLength",
                      "is not enforced beside a pattern or a format; give one of them");
        }
        const char *fault;
        const mlpc_node rule = mlpc_json_pattern(self->grammar, format->pattern, &fault);
        if (fault == NULL) {
            return quote(self, rule, 1, 1);
        }
        pass_over(self, "pattern",
                  mlpc_pool_format(self->pool, "is not enforced with %s; write it without", fault));
    }
    self->character =
        self->character != MLPC_NEVER ? self->character : mlpc_json_character(self->grammar);
    return quote(self, self->character, least, most);
}

/* fmin and fmax pass over the NaN of a keyword that is absent. */
static mlpc_node compile_number(compiler *self, const cJSON *schema, bool is_integer) {
    const double low =
        fmax(cJSON_GetNumberValue(get(schema, "minimum")),
             nextafter(cJSON_GetNumberValue(get(schema, "exclusiveMinimum")), INFINITY));
    const double high =
        fmin(cJSON_GetNumberValue(get(schema, "maximum")),
             nextafter(cJSON_GetNumberValue(get(schema, "exclusiveMaximum")), -INFINITY));
    return mlpc_json_number_in(self->grammar, fmax(low, -INFINITY), fmin(high, INFINITY),
                               is_integer);
}

static const char *spell(compiler *self, const cJSON *value) {
    const char *compact = mlpc_json_print(self->pool, value, false);
    mlpc_buffer text = {0};
    mlpc_json_append_spaced(&text, compact != NULL ? compact : "null");
    const char *spaced = mlpc_buffer_finish(&text, self->pool);
    return spaced != NULL ? spaced : "";
}

/* cJSON keeps 15 digits of a number for sure. */
static bool is_exact(const cJSON *value) {
    bool is = !cJSON_IsNumber(value) || (fabs(value->valuedouble) < 0x1p53 &&
                                         strtod(mlpc_path_format("%.15g", value->valuedouble).text,
                                                NULL) == value->valuedouble);
    for (const cJSON *child = value->child; child != NULL; child = child->next) {
        is &= is_exact(child);
    }
    return is;
}

/* With room for one more. NULL if it has neither "const" nor "enum". */
static const char **list_constants(compiler *self, const cJSON *schema, unsigned types,
                                   bool is_bare, size_t *count) {
    const cJSON *only = cJSON_GetObjectItemCaseSensitive(schema, "const");
    const cJSON *list = get(schema, "enum");
    *count = 0;
    if (only == NULL && list == NULL) {
        return NULL;
    }
    const char *own = only != NULL ? "const" : "enum";
    /* Some versions of Pydantic say it both ways. */
    if (only == NULL || list == NULL || cJSON_GetArraySize(list) != 1 ||
        strcmp(spell(self, only), spell(self, list->child)) != 0) {
        check_alone(self, schema, own, types);
    }
    const char **texts = MLPC_NEW(self->pool, const char *, (size_t)cJSON_GetArraySize(list) + 2);
    for (const cJSON *value = only != NULL ? only : list->child; texts != NULL && value != NULL;
         value = only != NULL ? NULL : value->next) {
        if (!is_exact(value)) {
            pass_over(self, own, "has a number of more than 15 digits; give it as a string");
        }
        if ((mlpc_type_of_value(value) & types) != 0) {
            texts[(*count)++] = is_bare ? value->valuestring : spell(self, value);
        }
    }
    return texts;
}

/* Arrays and objects */

/* From `least` to `most` of them, each after a comma. */
static mlpc_node more_items(compiler *self, mlpc_node rule, size_t least, size_t most,
                            mlpc_node end) {
    return mlpc_grammar_repeat(self->grammar, mlpc_grammar_literal(self->grammar, ", ", rule),
                               least, most, end);
}

static mlpc_node compile_array(compiler *self, const cJSON *schema) {
    mlpc_grammar *grammar = self->grammar;
    const size_t least = get_count(self, schema, "minItems", 0);
    const size_t most = get_limit(self, schema, "maxItems");
    const cJSON *prefix = get(schema, "prefixItems");
    const size_t own = mlpc_min(mlpc_max((size_t)cJSON_GetArraySize(prefix), 1), most);
    mlpc_node *rules = MLPC_NEW(self->pool, mlpc_node, own + 1);
    if (rules == NULL || least > most) {
        return MLPC_NEVER;
    }
    const mlpc_node others = compile(self, get(schema, "items"), MLPC_TYPE_ANY);
    const cJSON *item = prefix != NULL ? prefix->child : NULL;
    for (size_t index = 0; index < own; index++, item = item != NULL ? item->next : NULL) {
        rules[index] = item != NULL ? compile(self, item, MLPC_TYPE_ANY) : others;
    }
    const mlpc_node end = mlpc_grammar_literal(grammar, "]", MLPC_RETURN);
    mlpc_node rest = more_items(self, others, least - mlpc_min(least, own),
                                most == SIZE_MAX ? most : most - own, end);
    for (size_t index = own; index-- > 0;) {
        rest = mlpc_grammar_literal(grammar, index > 0 ? ", " : "",
                                    mlpc_grammar_call(grammar, rules[index], rest));
        rest = index >= least ? mlpc_grammar_either(grammar, rest, end) : rest;
    }
    return mlpc_grammar_literal(grammar, "[", rest);
}

static mlpc_member_form form_of(mlpc_schema_walk *walk, const cJSON *schema) {
    const unsigned types = mlpc_schema_types(walk, schema);
    return types == MLPC_TYPE_STRING                      ? MLPC_MEMBER_BARE
           : types == (MLPC_TYPE_STRING | MLPC_TYPE_NULL) ? MLPC_MEMBER_BARE_OR_NULL
                                                          : MLPC_MEMBER_JSON;
}

/* Of an optional string as Pydantic writes it, the string's own schema. */
static const cJSON *string_within(compiler *self, const cJSON *schema) {
    const cJSON *target = mlpc_schema_target(self->walk.root, schema);
    const cJSON *list = get(target, "anyOf");
    for (int index = 0; cJSON_GetArraySize(list) == 2 && index < 2; index++) {
        if (mlpc_schema_types(&self->walk, cJSON_GetArrayItem(list, index)) == MLPC_TYPE_NULL) {
            return mlpc_schema_target(self->walk.root, cJSON_GetArrayItem(list, 1 - index));
        }
    }
    return target;
}

static mlpc_node compile_bare(compiler *self, const cJSON *schema, const char *closing) {
    static const char *const others[] = {"pattern", "format", "minLength", "maxLength",
                                         "anyOf",   "oneOf",  "allOf"};
    const cJSON *target = string_within(self, schema);
    compile(self, schema, MLPC_TYPE_STRING); /* for what it refuses */
    size_t count;
    const char **texts = list_constants(self, target, MLPC_TYPE_STRING, true, &count);
    if (texts != NULL) {
        texts[count] = "null";
        count += form_of(&self->walk, schema) == MLPC_MEMBER_BARE_OR_NULL;
        return mlpc_grammar_choice(self->grammar, texts, count,
                                   mlpc_grammar_literal(self->grammar, closing, MLPC_RETURN));
    }
    for (size_t index = 0; index < MLPC_COUNT(others); index++) {
        if (get(target, others[index]) != NULL) {
            pass_over(
                self, others[index],
                "is not enforced on a string in this model's calls; leave it or \"strict\" out");
        }
    }
    return mlpc_grammar_until(self->grammar, closing, MLPC_RETURN, MLPC_NEVER);
}

/* The rule for a key and its value. `syntax` is NULL for JSON. */
static mlpc_node compile_member(compiler *self, const char *key, const cJSON *schema,
                                const mlpc_member_syntax *syntax) {
    mlpc_grammar *grammar = self->grammar;
    const char *outer = self->member;
    self->member = key;
    const bool is_bare = syntax != NULL && form_of(&self->walk, schema) != MLPC_MEMBER_JSON;
    mlpc_node rule = is_bare ? compile_bare(self, schema, syntax->value_closing)
                             : compile(self, schema, MLPC_TYPE_ANY);
    self->member = outer;
    if (syntax == NULL) {
        const cJSON name = {.type = cJSON_String, .valuestring = (char *)key};
        return mlpc_grammar_literal(grammar, spell(self, &name),
                                    mlpc_grammar_literal(grammar, ": ", rule));
    }
    if (!is_bare) {
        rule = mlpc_grammar_call(grammar, rule,
                                 mlpc_grammar_literal(grammar, syntax->value_closing, MLPC_RETURN));
    }
    rule = mlpc_grammar_literal(grammar, key,
                                mlpc_grammar_literal(grammar, syntax->value_opening, rule));
    return mlpc_grammar_literal(grammar, syntax->key_opening, rule);
}

/* Where the members from some one on begin: with none before them, and after another. */
typedef struct members {
    mlpc_node first;
    mlpc_node later;
} members;

static members prepend(compiler *self, mlpc_node rule, bool is_required, const char *comma,
                       members rest) {
    mlpc_grammar *grammar = self->grammar;
    const mlpc_node own = mlpc_grammar_call(grammar, rule, rest.later);
    const mlpc_node later = mlpc_grammar_literal(grammar, comma, own);
    rest.first = mlpc_grammar_either(grammar, own, is_required ? MLPC_NEVER : rest.first);
    rest.later = mlpc_grammar_either(grammar, later, is_required ? MLPC_NEVER : rest.later);
    return rest;
}

/* A list's first item points back to its last. */
static const cJSON *before(const cJSON *list, const cJSON *item) {
    return list == NULL || item == list->child ? NULL
           : item == NULL                      ? list->child->prev
                                               : item->prev;
}

/* Its properties, and then what else it requires. No other member is written. */
static mlpc_node compile_members(compiler *self, const cJSON *schema,
                                 const mlpc_member_syntax *syntax, mlpc_node end) {
    const cJSON *properties = get(schema, "properties");
    const cJSON *required = get(schema, "required");
    const char *comma = syntax == NULL ? ", " : "";
    members rest = {end, end};
    for (const cJSON *name = NULL;
         (name = before(required, name)) != NULL && self->grammar->steps > 0;) {
        self->grammar->steps -=
            mlpc_min(self->grammar->steps, (size_t)cJSON_GetArraySize(properties));
        if (!cJSON_IsString(name)) {
            pass_over(self, "required", "must be a list of names");
        } else if (cJSON_GetObjectItemCaseSensitive(properties, name->valuestring) == NULL) {
            const cJSON *others = get(schema, "additionalProperties");
            rest = prepend(self, compile_member(self, name->valuestring, others, syntax), true,
                           comma, rest);
        }
    }
    for (const cJSON *member = NULL; (member = before(properties, member)) != NULL;) {
        const mlpc_node rule = compile_member(self, member->string, member, syntax);
        rest = prepend(self, rule, mlpc_schema_requires(&self->walk, schema, member->string), comma,
                       rest);
    }
    return rest.first;
}

static mlpc_node compile_object(compiler *self, const cJSON *schema) {
    mlpc_grammar *grammar = self->grammar;
    const mlpc_node end = mlpc_grammar_literal(grammar, "}", MLPC_RETURN);
    if (get(schema, "properties") != NULL || mlpc_json_has_content(get(schema, "required"))) {
        return mlpc_grammar_literal(grammar, "{", compile_members(self, schema, NULL, end));
    }
    const mlpc_node value = compile(self, get(schema, "additionalProperties"), MLPC_TYPE_ANY);
    const mlpc_node key = compile_string(self, NULL);
    const mlpc_node member =
        mlpc_grammar_call(grammar, key, mlpc_grammar_literal(grammar, ": ", value));
    const mlpc_node some =
        mlpc_grammar_call(grammar, member, more_items(self, member, 0, SIZE_MAX, end));
    return mlpc_grammar_literal(grammar, "{", mlpc_grammar_either(grammar, some, end));
}

/* Any schema */

static mlpc_node compile_types(compiler *self, const cJSON *schema, unsigned types) {
    const char *words[3];
    size_t count = 0;
    if (types & MLPC_TYPE_NULL) {
        words[count++] = "null";
    }
    if (types & MLPC_TYPE_BOOLEAN) {
        words[count++] = "true";
        words[count++] = "false";
    }
    mlpc_grammar *grammar = self->grammar;
    mlpc_node choices = mlpc_grammar_choice(grammar, words, count, MLPC_RETURN);
    if (types & MLPC_TYPE_NUMBER) {
        choices = mlpc_grammar_either(grammar, choices,
                                      compile_number(self, schema, !(types & MLPC_TYPE_FRACTION)));
    }
    if (types & MLPC_TYPE_STRING) {
        choices = mlpc_grammar_either(grammar, choices, compile_string(self, schema));
    }
    if (types & MLPC_TYPE_ARRAY) {
        choices = mlpc_grammar_either(grammar, choices, compile_array(self, schema));
    }
    if (types & MLPC_TYPE_OBJECT) {
        choices = mlpc_grammar_either(grammar, choices, compile_object(self, schema));
    }
    return choices;
}

static mlpc_node compile_any(compiler *self, unsigned types) {
    if (types != MLPC_TYPE_ANY) {
        return compile_types(self, NULL, types);
    }
    if (self->any == MLPC_NEVER &&
        (self->any = mlpc_grammar_declare(self->grammar)) != MLPC_NEVER) {
        mlpc_grammar_define(self->grammar, self->any, compile_types(self, NULL, types));
    }
    return self->any;
}

static mlpc_node compile_reference(compiler *self, const char *name, unsigned types) {
    const cJSON *target = mlpc_schema_resolve(self->walk.root, name);
    if (target == NULL) {
        pass_over(self, "$ref", "names nothing within the schema; write it like \"#/$defs/Name\"");
        return compile_any(self, types);
    }
    for (size_t index = 0; index < self->reference_count; index++) {
        if (self->references[index].schema == target && self->references[index].types == types) {
            return self->references[index].rule;
        }
    }
    mlpc_schema_types(&self->walk, target);
    if (self->walk.has_cycle || self->reference_count == MAX_REFERENCES) {
        fail(self, "$ref",
             self->walk.has_cycle
                 ? "leads back to itself with no object or array between; break the cycle"
                 : "names too many different schemas; give fewer");
        return MLPC_NEVER;
    }
    reference *own = &self->references[self->reference_count++];
    *own = (reference){target, types, mlpc_grammar_declare(self->grammar)};
    const mlpc_node rule = compile(self, target, types);
    return own->rule = mlpc_grammar_define(self->grammar, own->rule, rule);
}

static mlpc_node compile_alternatives(compiler *self, const cJSON *list, unsigned types) {
    const bool is_one_of = strcmp(list->string, "oneOf") == 0;
    const bool is_all_of = strcmp(list->string, "allOf") == 0;
    if (is_all_of && cJSON_GetArraySize(list) != 1) {
        pass_over(self, "allOf", "is enforced only with one schema; merge them");
        return compile_any(self, types);
    }
    mlpc_node choices = MLPC_NEVER;
    for (const cJSON *each = list->child; each != NULL; each = each->next) {
        for (const cJSON *other = each->next;
             is_one_of && self->is_strict && other != NULL && self->failure.status == MLPC_OK;
             other = other->next) {
            if (!mlpc_schemas_exclude(&self->walk, each, other)) {
                fail(self, "oneOf",
                     "is enforced only where types or constants tell its schemas "
                     "apart; use \"anyOf\"");
            }
        }
        choices = mlpc_grammar_either(self->grammar, choices, compile(self, each, types));
    }
    return choices;
}

/* Returns the types to write: those that it allows or, if it names none, that it speaks of. */
static unsigned check_keywords(compiler *self, const cJSON *schema, unsigned types) {
    const unsigned declared = mlpc_declared_types(schema);
    if (declared == 0) {
        pass_over(self, "type", "must be null, boolean, integer, number, string, array or object");
    }
    types &= declared != 0 ? declared : MLPC_TYPE_ANY;
    unsigned spoken_of = 0;
    for (const cJSON *member = schema->child; member != NULL; member = member->next) {
        const mlpc_keyword *keyword = mlpc_keyword_of(member);
        if (keyword == NULL || (keyword->types & types) == 0) {
            continue;
        }
        spoken_of |= keyword->types;
        if ((keyword->values & member->type & 0xFF) == 0) {
            pass_over(self, keyword->name,
                      keyword->values == 0 ? "is not enforced; leave it out"
                                           : "has a value of the wrong type for draft 2020-12");
        }
    }
    return spoken_of != 0 ? types & spoken_of : types;
}

static mlpc_node compile_keywords(compiler *self, const cJSON *schema, unsigned types) {
    static const char *const combinations[] = {"$ref", "anyOf", "oneOf", "allOf"};
    types = check_keywords(self, schema, types);
    size_t count;
    const char **texts = list_constants(self, schema, types, false, &count);
    if (texts != NULL) {
        return mlpc_grammar_choice(self->grammar, texts, count, MLPC_RETURN);
    }
    for (size_t index = 0; index < MLPC_COUNT(combinations); index++) {
        const cJSON *member = get(schema, combinations[index]);
        if (member == NULL) {
            continue;
        }
        check_alone(self, schema, member->string, types);
        /* Beside properties, alternatives mostly say which of those are required. */
        if (get(schema, "properties") == NULL || !(types & MLPC_TYPE_OBJECT)) {
            return cJSON_IsString(member) ? compile_reference(self, member->valuestring, types)
                                          : compile_alternatives(self, member, types);
        }
    }
    return compile_types(self, schema, types);
}

/* Only for values of these types. */
static mlpc_node compile(compiler *self, const cJSON *schema, unsigned types) {
    if (self->depth == MAX_DEPTH) {
        fail(self, "schema", "is nested too deep; flatten it");
    }
    self->grammar->steps -= mlpc_min(self->grammar->steps, (size_t)cJSON_GetArraySize(schema) + 1);
    self->grammar->is_too_large |= self->grammar->steps == 0;
    if (self->failure.status != MLPC_OK || self->grammar->is_too_large || cJSON_IsFalse(schema)) {
        return MLPC_NEVER;
    }
    if (schema != NULL && !cJSON_IsObject(schema) && !cJSON_IsTrue(schema)) {
        pass_over(self, "schema", "must be an object");
    }
    if (schema == NULL || !cJSON_IsObject(schema) || schema->child == NULL) {
        return compile_any(self, types);
    }
    self->depth++;
    const mlpc_node rule = compile_keywords(self, schema, types);
    self->depth--;
    return rule;
}

compiler *mlpc_schema_compiler_create(mlpc_pool *pool, mlpc_grammar *grammar, const cJSON *root,
                                      bool is_strict) {
    compiler *self = MLPC_NEW(pool, compiler, 1);
    if (self != NULL) {
        *self =
            (compiler){pool, grammar, is_strict, .walk = {.root = root, .steps = &grammar->steps},
                       .references = MLPC_NEW(pool, reference, MAX_REFERENCES)};
    }
    return pool->failed ? NULL : self;
}

mlpc_status mlpc_schema_compiler_check(const compiler *self, mlpc_error *error) {
    MLPC_TRY(mlpc_pool_check(self->pool, error));
    MLPC_FAIL_IF(self->failure.status != MLPC_OK, error, MLPC_ERROR_INPUT, "%s",
                 self->failure.message);
    return MLPC_OK;
}

mlpc_node mlpc_schema_rule(compiler *self, const cJSON *schema) {
    return compile(self, schema, MLPC_TYPE_ANY);
}

mlpc_node mlpc_schema_object_rule(compiler *self, const cJSON *schema) {
    return compile(self, schema, MLPC_TYPE_OBJECT);
}

mlpc_node mlpc_schema_members_rule(compiler *self, const mlpc_member_syntax *syntax) {
    static const char *const others[] = {"anyOf", "oneOf", "enum", "const"};
    const cJSON *schema = mlpc_schema_target(self->walk.root, self->walk.root);
    mlpc_schema_object_rule(self, self->walk.root); /* for what it refuses */
    for (size_t index = 0; index < MLPC_COUNT(others); index++) {
        if (get(schema, others[index]) != NULL) {
            pass_over(self, others[index],
                      "is not enforced on all the parameters in this model's calls; give "
                      "\"properties\"");
        }
    }
    return compile_members(self, schema, syntax, MLPC_RETURN);
}

mlpc_member_form mlpc_schema_member_form(const cJSON *root, const char *key) {
    const cJSON *schema = mlpc_schema_target(root, root);
    const cJSON *own = cJSON_GetObjectItemCaseSensitive(get(schema, "properties"), key);
    return form_of(&(mlpc_schema_walk){.root = root, .steps = &(size_t){SIZE_MAX}},
                   own != NULL ? own : get(schema, "additionalProperties"));
}
