#include "base/unicode.h"
#include "documents/conversation.h"
#include "documents/images.h"
#include "documents/tool_turns.h"
#include "server/fields.h"
#include "server/prompt_fields.h"

#define THINKING "enable_thinking"

enum { MAX_TOOLS = 512, MAX_NAME_BYTES = 128 };

static mlpc_status read_variables(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                  mlpc_error *error) {
    cJSON *variables = cJSON_GetObjectItemCaseSensitive(root, "chat_template_kwargs");
    MLPC_FAIL_IF(mlpc_json_has_content(variables) && !cJSON_IsObject(variables), error,
                 MLPC_ERROR_INPUT,
                 "\"chat_template_kwargs\" must be an object, such as {\"" THINKING "\": false}");
    if (mlpc_json_get(variables, THINKING) == NULL) {
        cJSON_DeleteItemFromObjectCaseSensitive(variables, THINKING);
    }
    const char *reason =
        mlpc_read_variables(pool, variables, &request->documents->extras.variables);
    MLPC_FAIL_IF(reason != NULL, error, MLPC_ERROR_INPUT, "\"chat_template_kwargs\" has %s",
                 reason);
    /* Any other effort has been refused. */
    bool is_said = mlpc_json_has_content(mlpc_json_get(root, "reasoning_effort"));
    const cJSON *places[] = {root, variables};
    for (size_t index = 0; index < MLPC_COUNT(places); index++) {
        const bool before = request->thinking;
        MLPC_TRY(mlpc_field_switch(places[index], THINKING, &request->thinking, error));
        MLPC_FAIL_IF(is_said && request->thinking != before, error, MLPC_ERROR_INPUT,
                     "\"" THINKING
                     "\", \"chat_template_kwargs\" and \"reasoning_effort\" contradict "
                     "each other; give one");
        is_said |= mlpc_json_get(places[index], THINKING) != NULL;
    }
    request->says_thinking = is_said;
    return MLPC_OK;
}

static mlpc_status check_names(const cJSON *tools, const char *wanted, mlpc_error *error) {
    MLPC_FAIL_IF(cJSON_GetArraySize(tools) > MAX_TOOLS, error, MLPC_ERROR_INPUT,
                 "\"tools\" has more than %d; send fewer", MAX_TOOLS);
    bool is_found = wanted == NULL;
    for (const cJSON *tool = tools != NULL ? tools->child : NULL; tool != NULL; tool = tool->next) {
        const char *name = mlpc_tool_name(tool);
        const size_t size = strspn(name, MLPC_TOOL_NAME_LETTERS);
        MLPC_FAIL_IF(size == 0 || size > MAX_NAME_BYTES || name[size] != '\0', error,
                     MLPC_ERROR_INPUT,
                     "\"tools\": the name \"%.80s\" must be up to %d letters, digits and _ . -",
                     name, MAX_NAME_BYTES);
        for (const cJSON *other = tools->child; other != tool; other = other->next) {
            MLPC_FAIL_IF(strcmp(name, mlpc_tool_name(other)) == 0, error, MLPC_ERROR_INPUT,
                         "\"tools\" has two that are named %s; rename one", name);
        }
        is_found = is_found || strcmp(name, wanted) == 0;
    }
    MLPC_FAIL_IF(!is_found, error, MLPC_ERROR_INPUT,
                 "\"tool_choice\" names \"%.80s\", which is not among the \"tools\"", wanted);
    return MLPC_OK;
}

static mlpc_status read_tools(mlpc_pool *pool, const cJSON *root, mlpc_api_request *request,
                              mlpc_error *error) {
    mlpc_answer_rules *rules = &request->rules;
    const cJSON *given = mlpc_json_get(root, "tools");
    const char *reason = cJSON_IsString(given) && *given->valuestring != '\0'
                             ? "a string"
                             : mlpc_read_tools(pool, given, &rules->tools);
    MLPC_TRY(mlpc_pool_check(pool, error));
    MLPC_FAIL_IF(
        reason != NULL, error, MLPC_ERROR_INPUT,
        "\"tools\" has %s; give a list of {\"type\": \"function\", \"function\": {\"name\": ...}}",
        reason);
    const cJSON *choice = mlpc_json_get(root, "tool_choice");
    const bool is_none = mlpc_field_is(root, "tool_choice", "none");
    rules->only_tool =
        cJSON_GetStringValue(mlpc_json_get(mlpc_json_get(choice, "function"), "name"));
    rules->must_call = rules->only_tool != NULL || mlpc_field_is(root, "tool_choice", "required");
    MLPC_FAIL_IF(mlpc_json_has_content(choice) && !rules->must_call && !is_none &&
                     !mlpc_field_is(root, "tool_choice", "auto"),
                 error, MLPC_ERROR_INPUT,
                 "\"tool_choice\" must be none, auto, required or {\"type\": \"function\", "
                 "\"function\": {\"name\": ...}}");
    MLPC_FAIL_IF(rules->must_call && rules->tools == NULL, error, MLPC_ERROR_INPUT,
                 "\"tool_choice\" asks for a call; give \"tools\" too");
    MLPC_TRY(check_names(rules->tools, rules->only_tool, error));
    bool is_parallel = rules->only_tool == NULL;
    MLPC_TRY(mlpc_field_switch(root, "parallel_tool_calls", &is_parallel, error));
    rules->calls_once = !is_parallel;
    request->documents->extras.tools = rules->tools = is_none ? NULL : rules->tools;
    return MLPC_OK;
}

/* A document may name a file, which a client must never make the server read. */
static mlpc_status check_images(const cJSON *content, mlpc_error *error) {
    for (const cJSON *part = content != NULL && cJSON_IsArray(content) ? content->child : content;
         part != NULL; part = part == content ? NULL : part->next) {
        const char *reference = cJSON_IsObject(part) ? mlpc_image_reference(part) : NULL;
        MLPC_FAIL_IF(reference != NULL && !mlpc_starts_with(reference, "data:"), error,
                     MLPC_ERROR_INPUT,
                     "this server fetches no URL and reads no file; send each image as a data: URL "
                     "in base64");
    }
    return MLPC_OK;
}

static mlpc_status check_turn(cJSON *turn, mlpc_error *error) {
    const char *role = mlpc_turn_role(turn);
    const cJSON *content = mlpc_json_get(turn, "content");
    /* Go's clients leave out an empty string, such as an earlier answer of no text. */
    if (content == NULL && role != NULL && strcmp(role, "user") != 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(turn, "content");
        MLPC_TRY(cJSON_AddStringToObject(turn, "content", "") != NULL ? MLPC_OK
                                                                      : mlpc_out_of_memory(error));
    }
    return check_images(content, error);
}

static mlpc_status read_messages(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                 mlpc_error *error) {
    cJSON *messages = cJSON_GetObjectItemCaseSensitive(root, "messages");
    MLPC_FAIL_IF(!cJSON_IsArray(messages) || messages->child == NULL, error, MLPC_ERROR_INPUT,
                 "\"messages\" must be a list such as [{\"role\": \"user\", \"content\": \"Hi\"}]");
    for (cJSON *turn = messages->child; turn != NULL; turn = turn->next) {
        MLPC_TRY(check_turn(turn, error));
    }
    const cJSON *system = mlpc_json_get(root, "system");
    MLPC_TRY(check_images(system, error));
    request->messages = messages;
    mlpc_document *document = request->documents;
    mlpc_document_set_messages(pool, messages, document);
    mlpc_document_set_side_field(pool, MLPC_SIDE_SYSTEM, system, document);
    MLPC_TRY(mlpc_document_finish_images(pool, NULL, document, error));
    MLPC_FAIL_IF(document->form == MLPC_DOCUMENT_UNUSABLE, error, MLPC_ERROR_INPUT,
                 "\"messages\" cannot be answered: %s%s", document->reason,
                 strstr(document->reason, " role") != NULL
                     ? "; give each the \"role\" system, user, assistant or tool"
                     : "");
    return MLPC_OK;
}

/* vLLM's clients say it twice. */
static mlpc_status read_continuation(const cJSON *root, mlpc_api_request *request,
                                     mlpc_error *error) {
    mlpc_document *document = request->documents;
    bool continues = false;
    MLPC_TRY(mlpc_field_switch(root, "continue_final_message", &continues, error));
    bool opens = !continues;
    MLPC_TRY(mlpc_field_switch(root, "add_generation_prompt", &opens, error));
    MLPC_FAIL_IF(opens == continues, error, MLPC_ERROR_INPUT,
                 "\"add_generation_prompt\" can only be the opposite of "
                 "\"continue_final_message\"; leave it out");
    const mlpc_message *last = &document->messages[document->message_count - 1];
    MLPC_FAIL_IF(continues && (!mlpc_has_role(last, "assistant") || last->details != NULL), error,
                 MLPC_ERROR_INPUT,
                 "\"continue_final_message\" needs the assistant's text as the last message");
    MLPC_FAIL_IF(
        continues && (request->rules.schema != NULL || request->rules.must_call), error,
        MLPC_ERROR_INPUT,
        "\"continue_final_message\" cannot go with a schema or a required call; leave one out");
    document->continues = continues && last->content.size > 0;
    return MLPC_OK;
}

mlpc_status mlpc_read_chat_fields(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                  mlpc_error *error) {
    request->documents = MLPC_NEW(pool, mlpc_document, request->document_count = 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *request->documents = MLPC_REQUEST_DOCUMENT;
    MLPC_TRY(read_variables(pool, root, request, error));
    MLPC_TRY(read_tools(pool, root, request, error));
    MLPC_TRY(read_messages(pool, root, request, error));
    return read_continuation(root, request, error);
}
