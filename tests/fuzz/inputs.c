/* What users and clients write: documents, tasks, settings, requests and images. */
#include "base/size.h"
#include "documents/tasks.h"
#include "hub/remote.h"
#include "pipeline/build.h"
#include "server/body.h"
#include "tests/fuzz/fuzz.h"
#include "verify/steps.h"

/* Returns the images that it marks. */
static size_t check_text(mlpc_text text) {
    size_t marks = 0;
    REQUIRE(text.bytes[text.size] == '\0');
    for (const char *mark; (mark = memchr(text.bytes, MLPC_IMAGE_MARK, text.size)) != NULL;
         marks++) {
        const size_t size = (size_t)(mark - text.bytes);
        REQUIRE(fuzz_is_utf8((mlpc_text){text.bytes, size}));
        text = (mlpc_text){mark + 1, text.size - size - 1};
    }
    REQUIRE(fuzz_is_utf8(text));
    return marks;
}

mlpc_status fuzz_check_document(void *context, const mlpc_document *document, mlpc_error *error) {
    (void)context;
    (void)error;
    size_t marks = 0;
    switch (document->form) {
    case MLPC_DOCUMENT_TEXT:
        REQUIRE(check_text(document->text) == document->image_count);
        break;
    case MLPC_DOCUMENT_MESSAGES:
        for (size_t index = 0; index < document->message_count; index++) {
            marks += check_text(document->messages[index].content);
            REQUIRE(strlen(document->messages[index].role) > 0);
        }
        REQUIRE(document->message_count > 0 && marks == document->image_count);
        break;
    case MLPC_DOCUMENT_TOKENS:
        for (size_t index = 0; index < document->token_count; index++) {
            REQUIRE(document->tokens[index] >= 0);
        }
        break;
    case MLPC_DOCUMENT_UNUSABLE:
        REQUIRE(document->reason[0] != '\0');
        break;
    }
    return MLPC_OK;
}

static mlpc_status read_task(mlpc_pool *pool, const char *path, mlpc_error *error) {
    mlpc_task task;
    MLPC_TRY(mlpc_task_read(pool, path, NULL, &task, error));
    for (const mlpc_question *each = task.questions; each < task.questions + task.count; each++) {
        REQUIRE(each->answer < each->choice_count);
        for (size_t index = 0; index < each->choice_count; index++) {
            const mlpc_choice *choice = &each->choices[index];
            REQUIRE(fuzz_is_utf8((mlpc_text){choice->context, strlen(choice->context)}));
            REQUIRE(choice->continuation[0] != '\0');
        }
    }
    return MLPC_OK;
}

mlpc_status fuzz_documents(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    if (strcmp(input.folder, "tasks") == 0) {
        return read_task(pool, input.name, error);
    }
    mlpc_documents_read(input.name, &(mlpc_document_fields){"b", "a", "WINDOWS-1252"}, NULL,
                        fuzz_check_document, NULL, error);
    return mlpc_documents_read(input.name, &(mlpc_document_fields){0}, NULL, fuzz_check_document,
                               NULL, error);
}

static void read_words(mlpc_pool *pool, const char *text) {
    mlpc_layers layers;
    mlpc_layers again;
    const mlpc_layers all = mlpc_layers_first(MLPC_MAX_LAYERS);
    if (mlpc_layers_select(text, &all, "it", &layers, NULL) == MLPC_OK) {
        const char *shown = mlpc_pool_format(pool, "%s", mlpc_layers_format(&layers).text);
        REQUIRE(mlpc_layers_select(shown, &all, "it", &again, NULL) == MLPC_OK);
        REQUIRE(memcmp(&layers, &again, sizeof layers) == 0);
    }
    size_t bytes;
    REQUIRE(!mlpc_size_parse(text, &bytes) || bytes > 0);
    mlpc_shard shard;
    REQUIRE(mlpc_shard_parse(text, &shard, NULL) != MLPC_OK || shard.index < shard.count);
    if (mlpc_hub_is_repository(text) || mlpc_hub_is_relative(text) || mlpc_hub_is_etag(text) ||
        mlpc_table_name_check(text, NULL) == MLPC_OK) {
        REQUIRE(mlpc_path_stays_inside(text));
    }
}

static mlpc_status parse_build(char **arguments, mlpc_error *error) {
    mlpc_command command = {.arguments = arguments};
    mlpc_build *build = MLPC_NEW(&command.pool, mlpc_build, 1);
    const mlpc_status status = mlpc_build_parse(&command, build, error);
    REQUIRE(status != MLPC_OK || (build->table_count > 0 && build->tables->budget > 0));
    mlpc_buffer_free(&command.flags);
    mlpc_pool_clear(&command.pool);
    return status;
}

/* Without the flags that exit, or that lead outside the stage. */
static mlpc_status parse_line(mlpc_pool *pool, char *line, mlpc_error *error) {
    static const char *const unsafe[] = {"-h", "--version", "--config", "--scratch-dir"};
    for (size_t index = 0; index < MLPC_COUNT(unsafe); index++) {
        if (strstr(line, unsafe[index]) != NULL) {
            return MLPC_OK;
        }
    }
    char **words = MLPC_NEW(pool, char *, strlen(line) + 1);
    for (char **word = words; (*word = strtok_r(line, " ", &line)) != NULL; word++) {
    }
    return parse_build(words, error);
}

static mlpc_status read_headers(mlpc_text text, mlpc_error *error) {
    mlpc_http_response response = {.code = 200};
    for (size_t start = 0, end = 0; end < text.size; end++) {
        if (text.bytes[end] == '\n' || end + 1 == text.size) {
            mlpc_http_keep_header(&response, text.bytes + start, end + 1 - start);
            start = end + 1;
        }
    }
    mlpc_remote_file file;
    MLPC_TRY(mlpc_remote_describe(&(mlpc_remote){0}, "file", &response, &file, error));
    /* Both name files of the cache. */
    REQUIRE(mlpc_path_stays_inside(file.etag.text) && mlpc_path_stays_inside(file.commit.hex));
    return MLPC_OK;
}

mlpc_status fuzz_settings(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    char *name = mlpc_pool_format(pool, "%s", input.name);
    if (strcmp(input.folder, "presets") == 0) {
        return parse_build((char *[]){"--config", name, "-o", "cache", "-q", NULL}, error);
    }
    if (strcmp(input.folder, "baselines") == 0) {
        return mlpc_baseline_read(name, true, MLPC_NEW(pool, mlpc_baseline, 1), error);
    }
    if (strcmp(input.folder, "headers") == 0) {
        return read_headers(input.content, error);
    }
    char *text = mlpc_pool_format(pool, "%.*s", (int)input.content.size, input.content.bytes);
    read_words(pool, text);
    return strcmp(input.folder, "flags") == 0 ? parse_line(pool, text, error) : MLPC_OK;
}

mlpc_status fuzz_request(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    const mlpc_api api = strcmp(input.name, "completions") == 0 ? MLPC_API_COMPLETIONS
                         : strcmp(input.name, "responses") == 0 ? MLPC_API_RESPONSES
                                                                : MLPC_API_CHAT;
    mlpc_api_request request = {api, .sampling = MLPC_SAMPLING_DEFAULTS};
    char *body = MLPC_NEW(pool, char, input.content.size + 1);
    memcpy(body, input.content.bytes, input.content.size);
    MLPC_TRY(mlpc_api_request_read(pool, (mlpc_text){body, input.content.size}, &request, error));
    REQUIRE(request.stop_count <= MLPC_MAX_STOP_TEXTS && request.sampling.temperature >= 0);
    REQUIRE(mlpc_choice_count(&request) > 0 && mlpc_choice_count(&request) <= MLPC_MAX_ANSWERS);
    for (size_t index = 0; index < request.documents->image_count; index++) {
        /* A client must not have the server read its files. */
        REQUIRE(request.documents->images[index].bytes != NULL);
    }
    return api == MLPC_API_COMPLETIONS ? MLPC_OK
                                       : fuzz_check_document(NULL, request.documents, error);
}

mlpc_status fuzz_image(mlpc_pool *pool, fuzz_input input, mlpc_error *error) {
    mlpc_pixels pixels;
    MLPC_TRY(mlpc_image_decode(pool, &(mlpc_image_file){.name = input.name}, &pixels, error));
    const size_t count = pixels.width * pixels.height;
    REQUIRE(count > 0 && count <= MLPC_MAX_PIXELS);
    pixels.rgb[3 * count - 1] = pixels.rgb[0];
    return MLPC_OK;
}
