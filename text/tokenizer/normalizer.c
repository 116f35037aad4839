#include "text/tokenizer/normalizer.h"

typedef struct mlpc_normalizer_step step;

/* One step's work. */
typedef struct rewriter {
    mlpc_span text;
    const uint16_t *sources; /* may be NULL */
    mlpc_buffer *output;
    mlpc_buffer *output_sources;
} rewriter;

static const uint16_t *sources_at(const rewriter *job, const char *place) {
    return job->sources + (place - job->text.begin);
}

static void keep(const rewriter *job, mlpc_span part) {
    mlpc_buffer_append(job->output, part.begin, mlpc_span_size(part));
    if (job->sources != NULL) {
        mlpc_buffer_append(job->output_sources, sources_at(job, part.begin),
                           mlpc_span_size(part) * sizeof *job->sources);
    }
}

static void put(const rewriter *job, mlpc_span content, mlpc_span origin) {
    mlpc_buffer_append(job->output, content.begin, mlpc_span_size(content));
    if (job->sources == NULL) {
        return;
    }
    uint16_t source = origin.begin == origin.end; /* nobody vouches for what comes from nothing */
    for (const char *byte = origin.begin; byte < origin.end; byte++) {
        source |= *sources_at(job, byte);
    }
    for (size_t index = 0; index < mlpc_span_size(content); index++) {
        mlpc_buffer_append(job->output_sources, &source, sizeof source);
    }
}

static void put_difference(const rewriter *job, mlpc_span made, mlpc_span run) {
    const mlpc_span whole = run;
    while (made.begin < made.end && run.begin < run.end && *made.begin == *run.begin) {
        made.begin++;
        run.begin++;
    }
    while (made.begin < made.end && run.begin < run.end && made.end[-1] == run.end[-1]) {
        made.end--;
        run.end--;
    }
    keep(job, (mlpc_span){whole.begin, run.begin});
    put(job, made, run);
    keep(job, (mlpc_span){run.end, whole.end});
}

static void compose(const rewriter *job) {
    mlpc_append_nfc(job->output, job->text);
    if (job->sources == NULL || job->output->failed) {
        return;
    }
    const size_t size = mlpc_span_size(job->text);
    if (job->output->size == size && memcmp(job->output->data, job->text.begin, size) == 0) {
        mlpc_buffer_append(job->output_sources, job->sources, size * sizeof *job->sources);
        return;
    }
    /* Nothing combines with what comes before an ASCII character, so NFC can begin anew at each. */
    mlpc_buffer_truncate(job->output, 0);
    MLPC_SCOPED_BUFFER made = {0};
    for (mlpc_span run = {.end = job->text.begin}; run.end < job->text.end;) {
        run = (mlpc_span){run.end, run.end + 1};
        while (run.end < job->text.end && (unsigned char)*run.end >= 0x80) {
            run.end++;
        }
        mlpc_buffer_truncate(&made, 0);
        mlpc_append_nfc(&made, run);
        put_difference(job, mlpc_span_of_buffer(&made), run);
    }
    job->output->failed |= made.failed;
}

static void replace(const rewriter *job, const step *current) {
    const mlpc_span content = mlpc_span_of_string(current->content);
    const size_t size = strlen(current->pattern);
    mlpc_span rest = job->text;
    const char *found;
    while ((found = memmem(rest.begin, mlpc_span_size(rest), current->pattern, size)) != NULL) {
        keep(job, (mlpc_span){rest.begin, found});
        rest.begin = found + size;
        put(job, content, (mlpc_span){found, rest.begin});
    }
    keep(job, rest);
}

/* For text that is not empty, which no step makes it. */
static void apply(const rewriter *job, const step *current) {
    switch (current->kind) {
    case MLPC_NORMALIZE_NFC:
        compose(job);
        break;
    case MLPC_NORMALIZE_PREPEND:
        put(job, mlpc_span_of_string(current->content),
            (mlpc_span){job->text.begin, job->text.begin + 1});
        keep(job, job->text);
        break;
    case MLPC_NORMALIZE_REPLACE:
        replace(job, current);
        break;
    }
}

void mlpc_normalize(const mlpc_normalizer *normalizer, mlpc_span text, const uint16_t *sources,
                    mlpc_buffer *output, mlpc_buffer *output_sources) {
    if (text.begin == text.end) {
        return;
    }
    keep(&(rewriter){text, sources, output, output_sources}, text);
    for (size_t index = 0;
         index < normalizer->step_count && !output->failed && !output_sources->failed; index++) {
        MLPC_SCOPED_BUFFER before = *output;
        MLPC_SCOPED_BUFFER sources_before = *output_sources;
        *output = *output_sources = (mlpc_buffer){0};
        apply(&(rewriter){mlpc_span_of_buffer(&before), (const uint16_t *)sources_before.data,
                          output, output_sources},
              &normalizer->steps[index]);
    }
    output->failed |= output_sources->failed;
}

static mlpc_status read_step(const char *path, const cJSON *description, step *result,
                             mlpc_error *error) {
    const char *type = mlpc_step_type(description);
    if (strcmp(type, "NFC") == 0) {
        *result = (step){.kind = MLPC_NORMALIZE_NFC};
        return MLPC_OK;
    }
    if (strcmp(type, "Prepend") == 0) {
        result->kind = MLPC_NORMALIZE_PREPEND;
        return mlpc_step_text(path, description, "prepend", &result->content, error);
    }
    if (strcmp(type, "Replace") == 0) {
        result->kind = MLPC_NORMALIZE_REPLACE;
        return mlpc_replace_step_read(path, description, &result->pattern, &result->content, error);
    }
    return mlpc_tokenizer_refuse(error, path, "normalizer", type);
}

mlpc_status mlpc_normalizer_read(const char *path, const cJSON *description,
                                 mlpc_normalizer *normalizer, mlpc_error *error) {
    if (description == NULL) {
        return MLPC_OK;
    }
    if (strcmp(mlpc_step_type(description), "Sequence") == 0) {
        const cJSON *member;
        const cJSON *members = mlpc_json_get(description, "normalizers");
        cJSON_ArrayForEach(member, members) {
            MLPC_TRY(mlpc_normalizer_read(path, member, normalizer, error));
        }
        return MLPC_OK;
    }
    MLPC_FAIL_IF(normalizer->step_count == MLPC_MAX_NORMALIZER_STEPS, error, MLPC_ERROR_INPUT,
                 "%s: the normalizer has more than %d steps; choose another model", path,
                 MLPC_MAX_NORMALIZER_STEPS);
    return read_step(path, description, &normalizer->steps[normalizer->step_count++], error);
}
