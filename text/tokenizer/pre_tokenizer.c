/* Every supported pre-tokenizer comes down to a chain of steps, each of which hands its pieces of
 * the text to the next. */
#include "text/tokenizer/pre_tokenizer.h"

#include <string.h>

#include "text/tokenizer/regex.h"

/* How GPT-2, and every ByteLevel pre-tokenizer, finds words. */
#define GPT2_WORD_PATTERN                                                                          \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

enum { MAX_STEPS = 16 };

typedef enum step_kind {
    ISOLATE_MATCHES,
    KEEP_ONLY_MATCHES,
    END_WITH_MATCHES,
    PREFIX_SPACE,
    MARK_SPACES
} step_kind;

typedef struct step {
    step_kind kind;
    mlpc_regex *regex;
    mlpc_metaspace metaspace;
} step;

struct mlpc_pre_tokenizer {
    step steps[MAX_STEPS];
    size_t step_count;
};

/* Encoding */

typedef struct encoder {
    const mlpc_pre_tokenizer *chain;
    mlpc_bpe *bpe;
    const char *start; /* of the whole text, if that is in the text at hand */
    mlpc_buffer *ids;
    mlpc_error *error;
} encoder;

static mlpc_status run_from(const encoder *job, size_t index, mlpc_span text);

/* For the steps after one that has rewritten `text`. */
static encoder moved(const encoder *job, mlpc_span text, const mlpc_buffer *rewritten) {
    encoder next = *job;
    next.start = text.begin == job->start ? rewritten->data : NULL;
    return next;
}

static mlpc_status prefix_space(const encoder *job, size_t index, mlpc_span text) {
    if (*text.begin == ' ') {
        return run_from(job, index + 1, text);
    }
    MLPC_SCOPED_BUFFER prefixed = {0};
    mlpc_buffer_append(&prefixed, " ", 1);
    mlpc_buffer_append(&prefixed, text.begin, mlpc_span_size(text));
    MLPC_TRY(mlpc_buffer_check(&prefixed, job->error));
    const encoder next = moved(job, text, &prefixed);
    return run_from(&next, index + 1, mlpc_span_of_buffer(&prefixed));
}

static mlpc_status mark_spaces(const encoder *job, size_t index, mlpc_span text) {
    const mlpc_metaspace *metaspace = &job->chain->steps[index].metaspace;
    const char *mark = metaspace->replacement;
    const size_t size = strlen(mark);
    const bool is_marked =
        *text.begin == ' ' || (mlpc_span_size(text) >= size && memcmp(text.begin, mark, size) == 0);
    MLPC_SCOPED_BUFFER marked = {0};
    if (!is_marked && (metaspace->scheme == MLPC_PREPEND_ALWAYS ||
                       (metaspace->scheme == MLPC_PREPEND_FIRST && text.begin == job->start))) {
        mlpc_buffer_append(&marked, mark, size);
    }
    for (const char *byte = text.begin; byte < text.end; byte++) {
        mlpc_buffer_append(&marked, *byte == ' ' ? mark : byte, *byte == ' ' ? size : 1);
    }
    MLPC_TRY(mlpc_buffer_check(&marked, job->error));
    const encoder next = moved(job, text, &marked);
    mlpc_span rest = mlpc_span_of_buffer(&marked);
    const char *found;
    while (metaspace->splits &&
           (found = memmem(rest.begin + 1, mlpc_span_size(rest) - 1, mark, size)) != NULL) {
        MLPC_TRY(run_from(&next, index + 1, (mlpc_span){rest.begin, found}));
        rest.begin = found;
    }
    return run_from(&next, index + 1, rest);
}

static mlpc_status split(const encoder *job, size_t index, mlpc_span text) {
    const step *current = &job->chain->steps[index];
    for (const char *next = text.begin; next < text.end;) {
        mlpc_span match;
        MLPC_TRY(mlpc_regex_find(current->regex, text, next, &match, job->error));
        if (current->kind == ISOLATE_MATCHES) {
            MLPC_TRY(run_from(job, index + 1, (mlpc_span){next, match.begin}));
        } else if (current->kind == END_WITH_MATCHES) {
            match.begin = next;
        }
        MLPC_TRY(run_from(job, index + 1, match));
        next = match.end;
    }
    return MLPC_OK;
}

static mlpc_status run_from(const encoder *job, size_t index, mlpc_span text) {
    if (text.begin == text.end) {
        return MLPC_OK;
    }
    if (index == job->chain->step_count) {
        return mlpc_bpe_encode(job->bpe, text, job->ids, job->error);
    }
    switch (job->chain->steps[index].kind) {
    case PREFIX_SPACE:
        return prefix_space(job, index, text);
    case MARK_SPACES:
        return mark_spaces(job, index, text);
    default:
        return split(job, index, text);
    }
}

mlpc_status mlpc_pre_tokenizer_encode(mlpc_pre_tokenizer *pre_tokenizer, mlpc_bpe *bpe,
                                      mlpc_span text, bool is_first, mlpc_buffer *ids,
                                      mlpc_error *error) {
    return run_from(&(encoder){pre_tokenizer, bpe, is_first ? text.begin : NULL, ids, error}, 0,
                    text);
}

/* Reading */

typedef struct builder {
    mlpc_pool *pool;
    const char *path;
    mlpc_error *error;
    mlpc_pre_tokenizer *chain;
    bool byte_level; /* has been read; a later step would see the bytes' spellings */
} builder;

static mlpc_status add_step(builder *build, step_kind kind, const char *pattern, bool literal) {
    MLPC_FAIL_IF(build->chain->step_count == MAX_STEPS, build->error, MLPC_ERROR_INPUT,
                 "%s: the pre-tokenizer has more than %d steps; choose another model", build->path,
                 MAX_STEPS);
    step *added = &build->chain->steps[build->chain->step_count++];
    added->kind = kind;
    return pattern == NULL ? MLPC_OK
                           : mlpc_regex_compile(build->pool, build->path, pattern, literal,
                                                &added->regex, build->error);
}

static mlpc_status add_isolation(builder *build, const char *pattern) {
    return add_step(build, ISOLATE_MATCHES, pattern, false);
}

static mlpc_status add_prefix_if_set(builder *build, const cJSON *options) {
    return cJSON_IsTrue(mlpc_json_get(options, "add_prefix_space"))
               ? add_step(build, PREFIX_SPACE, NULL, false)
               : MLPC_OK;
}

static mlpc_status read_byte_level(builder *build, const cJSON *description) {
    build->byte_level = true;
    MLPC_TRY(add_prefix_if_set(build, description));
    return cJSON_IsFalse(mlpc_json_get(description, "use_regex"))
               ? MLPC_OK
               : add_isolation(build, GPT2_WORD_PATTERN);
}

static mlpc_status read_split(builder *build, const cJSON *description) {
    mlpc_json_reader reader = {build->path, build->error, MLPC_OK};
    const cJSON *pattern = mlpc_json_get(description, "pattern");
    const bool literal = mlpc_json_get(pattern, "String") != NULL;
    const char *text = mlpc_json_string(&reader, pattern, literal ? "String" : "Regex");
    const char *behavior = mlpc_json_string(&reader, description, "behavior");
    const bool invert = mlpc_json_bool(&reader, description, "invert");
    MLPC_TRY(reader.status);
    if (strcmp(behavior, "Isolated") == 0) {
        return add_step(build, ISOLATE_MATCHES, text, literal);
    }
    if (strcmp(behavior, "Removed") == 0 && invert) {
        return add_step(build, KEEP_ONLY_MATCHES, text, literal);
    }
    if (strcmp(behavior, "MergedWithPrevious") == 0 && !invert) {
        return add_step(build, END_WITH_MATCHES, text, literal);
    }
    return mlpc_tokenizer_refuse(build->error, build->path, "Split behavior", behavior);
}

static mlpc_status read_step(builder *build, const cJSON *description) {
    const char *type = mlpc_step_type(description);
    if (build->byte_level) {
        return mlpc_tokenizer_refuse(build->error, build->path, "pre-tokenizer after ByteLevel",
                                     type);
    }
    if (strcmp(type, "Sequence") == 0) {
        const cJSON *member;
        const cJSON *members = mlpc_json_get(description, "pretokenizers");
        cJSON_ArrayForEach(member, members) {
            MLPC_TRY(read_step(build, member));
        }
        return MLPC_OK;
    }
    if (strcmp(type, "ByteLevel") == 0) {
        return read_byte_level(build, description);
    }
    if (strcmp(type, "Split") == 0) {
        return read_split(build, description);
    }
    if (strcmp(type, "Metaspace") == 0) {
        MLPC_TRY(add_step(build, MARK_SPACES, NULL, false));
        step *added = &build->chain->steps[build->chain->step_count - 1];
        return mlpc_metaspace_read(build->path, description, &added->metaspace, build->error);
    }
    if (strcmp(type, "Digits") == 0) {
        const bool singly = cJSON_IsTrue(mlpc_json_get(description, "individual_digits"));
        return add_isolation(build, singly ? "\\p{N}" : "\\p{N}+");
    }
    return mlpc_tokenizer_refuse(build->error, build->path, "pre-tokenizer", type);
}

/* Some of Transformers' classes obey the config's option, where the file must then agree. */
static mlpc_status check_prefix(const mlpc_pre_tokenizer *chain,
                                const mlpc_tokenizer_config *config, mlpc_error *error) {
    bool is_missing = config->class->obeys_prefix_option &&
                      cJSON_IsTrue(mlpc_json_get(config->root, "add_prefix_space"));
    for (size_t index = 0; index < chain->step_count; index++) {
        is_missing = is_missing && chain->steps[index].kind != PREFIX_SPACE;
    }
    MLPC_FAIL_IF(is_missing, error, MLPC_ERROR_INPUT,
                 "%s: \"add_prefix_space\" is true here and false in tokenizer.json; set both to "
                 "what the model was trained with",
                 config->path.text);
    return MLPC_OK;
}

mlpc_status mlpc_pre_tokenizer_read(mlpc_pool *pool, const char *path, const cJSON *description,
                                    bool is_byte_level, const mlpc_tokenizer_config *config,
                                    mlpc_pre_tokenizer **pre_tokenizer, mlpc_error *error) {
    *pre_tokenizer = MLPC_NEW(pool, mlpc_pre_tokenizer, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    builder build = {.pool = pool, .path = path, .error = error, .chain = *pre_tokenizer};
    MLPC_TRY(description != NULL ? read_step(&build, description) : MLPC_OK);
    MLPC_FAIL_IF(build.byte_level != is_byte_level, error, MLPC_ERROR_INPUT,
                 "%s: has a %s without ByteLevel, and a %s with it; restore the file", path,
                 is_byte_level ? "pre-tokenizer" : "decoder",
                 is_byte_level ? "decoder" : "pre-tokenizer");
    return check_prefix(*pre_tokenizer, config, error);
}
