/* Finds a template where Transformers would, and parses it. */
#include <stdlib.h>

#include "base/unicode.h"
#include "text/chat/internal.h"
#include "text/tokenizer/config.h"

#define MAX_TEMPLATE_BYTES ((size_t)1 << 20)
#define REMEDY                                                                                     \
    "give --chat-template a Jinja file or a name (" MLPC_BUILT_IN_TEMPLATES "), read the "         \
    "documents as running text with --raw, or give them as input_ids"

typedef struct found_template {
    mlpc_path path;
    const char *text; /* NULL if there is none */
} found_template;

typedef struct found_templates {
    found_template usual;
    found_template for_tools;
} found_templates;

static bool is_jinja(const char *text) {
    return strstr(text, "{{") != NULL || strstr(text, "{%") != NULL;
}

/* Such as tokenizer_config.json, which holds a template but would be run as one itself. */
static bool is_json(const char *text) {
    cJSON *parsed = cJSON_ParseWithOpts(text, NULL, true);
    const bool is_object = cJSON_IsObject(parsed);
    cJSON_Delete(parsed);
    return is_object;
}

static mlpc_status read_text(mlpc_pool *pool, const char *path, const char **result,
                             mlpc_error *error) {
    char *text;
    size_t size;
    MLPC_TRY(mlpc_file_read(pool, path, MAX_TEMPLATE_BYTES, &text, &size, error));
    MLPC_FAIL_IF(strlen(text) != size || mlpc_utf8_size(text, size) != size, error,
                 MLPC_ERROR_INPUT, "%s: is not text in UTF-8; save the template in that encoding",
                 path);
    *result = text;
    return MLPC_OK;
}

mlpc_status mlpc_chat_template_read_flag(mlpc_pool *pool, const char *given, const char **choice,
                                         mlpc_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (mlpc_built_in_template(given) != NULL) {
        *choice = given;
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!mlpc_path_exists(given), error, MLPC_ERROR_USAGE,
                 "--chat-template: there is no file and no template called \"%s\"; give a Jinja "
                 "file, or choose " MLPC_BUILT_IN_TEMPLATES,
                 given);
    const char *text;
    MLPC_TRY(read_text(pool, given, &text, error));
    text +=
        strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    MLPC_FAIL_IF(!is_jinja(text) || is_json(text), error, MLPC_ERROR_INPUT,
                 "%s: is no Jinja template; give --chat-template a file such as a model's "
                 "chat_template.jinja",
                 given);
    const mlpc_jinja_template *parsed;
    MLPC_TRY(mlpc_jinja_parse(pool, given, text, strlen(text), &parsed, error));
    *choice = text;
    return MLPC_OK;
}

/* A model's own files */

/* "chat_template" is one template, a list of named ones, or an object of them. */
static const char *named_template(const cJSON *templates, const char *name) {
    if (cJSON_IsString(templates)) {
        return strcmp(name, "default") == 0 ? templates->valuestring : NULL;
    }
    const char *text = cJSON_GetStringValue(mlpc_json_get(templates, name));
    const cJSON *item;
    cJSON_ArrayForEach(item, templates) {
        const char *own = cJSON_GetStringValue(mlpc_json_get(item, "name"));
        if (own != NULL && strcmp(own, name) == 0) {
            text = cJSON_GetStringValue(mlpc_json_get(item, "template"));
        }
    }
    return text;
}

static mlpc_status read_json(mlpc_pool *pool, mlpc_path path, found_templates *found,
                             mlpc_error *error) {
    cJSON *root;
    MLPC_TRY(mlpc_tokenizer_read_optional(pool, path.text, &root, error));
    const cJSON *templates = mlpc_json_get(root, "chat_template");
    found->usual = (found_template){path, named_template(templates, "default")};
    found->for_tools = (found_template){path, named_template(templates, "tool_use")};
    return MLPC_OK;
}

static mlpc_status read_if_any(mlpc_pool *pool, const char *folder, const char *name,
                               found_template *found, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(folder, name);
    if (!mlpc_path_exists(path.text)) {
        return MLPC_OK;
    }
    found->path = path;
    return read_text(pool, path.text, &found->text, error);
}

static mlpc_status read_jinja(mlpc_pool *pool, const char *folder, found_templates *found,
                              mlpc_error *error) {
    MLPC_TRY(read_if_any(pool, folder, "chat_template.jinja", &found->usual, error));
    MLPC_TRY(
        read_if_any(pool, folder, "additional_chat_templates/default.jinja", &found->usual, error));
    return read_if_any(pool, folder, "additional_chat_templates/tool_use.jinja", &found->for_tools,
                       error);
}

/* A model that sees has a processor, whose files come first. NULL stands for the Jinja files. */
static mlpc_status find_templates(mlpc_pool *pool, const char *folder, bool has_processor,
                                  found_templates *found, mlpc_error *error) {
    static const char *const places[] = {"processor_config.json", "chat_template.json", NULL,
                                         "tokenizer_config.json", "chat_template.json"};
    for (size_t index = has_processor ? 0 : 2;
         index < MLPC_COUNT(places) && found->usual.text == NULL && found->for_tools.text == NULL;
         index++) {
        MLPC_TRY(places[index] != NULL
                     ? read_json(pool, mlpc_path_join(folder, places[index]), found, error)
                     : read_jinja(pool, folder, found, error));
    }
    MLPC_FAIL_IF(found->usual.text == NULL, error, MLPC_ERROR_INPUT,
                 "%s: the model has no %schat template", folder,
                 found->for_tools.text != NULL ? "default " : "");
    return MLPC_OK;
}

/* Loading */

/* SOURCE_DATE_EPOCH is the convention for builds that must give the same bytes on another day. */
static time_t time_of_loading(void) {
    const char *fixed = getenv("SOURCE_DATE_EPOCH");
    return fixed != NULL && *fixed != '\0' ? (time_t)strtoll(fixed, NULL, 10) : time(NULL);
}

static mlpc_status create(mlpc_pool *pool, const found_templates *found, const cJSON *config,
                          mlpc_chat_template **result, mlpc_error *error) {
    const found_template *usual = &found->usual;
    const found_template *for_tools = &found->for_tools;
    mlpc_chat_template *chat = MLPC_NEW(pool, mlpc_chat_template, 1);
    const char *name = mlpc_pool_format(pool, "%s", usual->path.text);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *chat = (mlpc_chat_template){.name = name,
                                 .text = usual->text,
                                 .text_for_tools = usual->text,
                                 .config = config,
                                 .loaded = time_of_loading()};
    MLPC_TRY(mlpc_jinja_parse(pool, name, usual->text, strlen(usual->text), &chat->usual, error));
    chat->for_tools = chat->usual;
    if (for_tools->text != NULL) {
        chat->text_for_tools = for_tools->text;
        MLPC_TRY(mlpc_jinja_parse(pool, for_tools->path.text, for_tools->text,
                                  strlen(for_tools->text), &chat->for_tools, error));
    }
    *result = chat;
    return mlpc_chat_probe(pool, chat, error);
}

mlpc_status mlpc_chat_template_create(mlpc_pool *pool, const char *name, const char *text,
                                      const cJSON *config, mlpc_chat_template **chat,
                                      mlpc_error *error) {
    const found_templates found = {
        .usual = {mlpc_path_format("%s", name), mlpc_pool_format(pool, "%s", text)}};
    MLPC_TRY(mlpc_pool_check(pool, error));
    return create(pool, &found, config, chat, error);
}

static mlpc_status load(mlpc_pool *pool, const char *folder, const char *choice,
                        const mlpc_tokenizer_config *config, mlpc_chat_template **chat,
                        mlpc_error *error) {
    if (choice == NULL) {
        found_templates found = {0};
        MLPC_TRY(find_templates(pool, folder, config->has_processor, &found, error));
        return create(pool, &found, config->root, chat, error);
    }
    if (is_jinja(choice)) {
        return mlpc_chat_template_create(pool, "the file given as --chat-template", choice,
                                         config->root, chat, error);
    }
    const char *text = mlpc_built_in_template(choice);
    MLPC_FAIL_IF(text == NULL, error, MLPC_ERROR_INPUT, "there is no chat template called \"%s\"",
                 choice);
    return mlpc_chat_template_create(pool, mlpc_path_format("--chat-template %s", choice).text,
                                     text, config->root, chat, error);
}

mlpc_status mlpc_chat_template_load(mlpc_pool *pool, const char *folder, const char *choice,
                                    mlpc_chat_template **chat, mlpc_error *error) {
    mlpc_tokenizer_config config;
    MLPC_TRY(mlpc_tokenizer_config_read(pool, folder, &config, error));
    const mlpc_status status = load(pool, folder, choice, &config, chat, error);
    if (status == MLPC_ERROR_INPUT) {
        mlpc_error_append(error, "; " REMEDY);
    }
    return status;
}

const char *mlpc_chat_template_name(const mlpc_chat_template *chat) {
    return chat->name;
}
