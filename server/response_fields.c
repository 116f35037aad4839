/* The Responses API, without the state that it can keep on a server. */
#include "server/fields.h"
#include "server/prompt_fields.h"

/* Gives a member to another object, which spares a copy of any image. */
static void move(cJSON *from, const char *key, cJSON *to, const char *new_key) {
    cJSON *item = cJSON_DetachItemFromObjectCaseSensitive(from, key);
    if (item != NULL) {
        cJSON_DeleteItemFromObjectCaseSensitive(to, new_key);
        mlpc_json_put_item(to, new_key, item);
    }
}

typedef struct conversation {
    cJSON *messages;
    cJSON *answer; /* the last of them, if it is the assistant's */
} conversation;

static cJSON *add_turn(conversation *self, const char *role) {
    cJSON *turn = mlpc_json_put_object(self->messages, NULL);
    mlpc_json_put_string(turn, "role", role);
    self->answer = strcmp(role, "assistant") == 0 ? turn : NULL;
    return turn;
}

/* One turn's reasoning, text and calls are separate items, in that order. */
static cJSON *answer_without(conversation *self, const char *key, const char *later_key) {
    const bool goes_on = self->answer != NULL && mlpc_json_get(self->answer, key) == NULL &&
                         mlpc_json_get(self->answer, later_key) == NULL;
    return goes_on ? self->answer : add_turn(self, "assistant");
}

static void add_call(conversation *self, cJSON *item) {
    cJSON *turn = self->answer != NULL ? self->answer : add_turn(self, "assistant");
    cJSON *calls = cJSON_GetObjectItemCaseSensitive(turn, "tool_calls");
    cJSON *call =
        mlpc_json_put_object(calls != NULL ? calls : mlpc_json_put_array(turn, "tool_calls"), NULL);
    move(item, "call_id", call, "id");
    mlpc_json_put_string(call, "type", "function");
    cJSON *function = mlpc_json_put_object(call, "function");
    move(item, "name", function, "name");
    move(item, "arguments", function, "arguments");
}

static mlpc_status add_item(conversation *self, cJSON *item, mlpc_error *error) {
    const char *type = mlpc_field_text(item, "type");
    if (strcmp(type, "function_call") == 0) {
        add_call(self, item);
    } else if (strcmp(type, "function_call_output") == 0) {
        cJSON *turn = add_turn(self, "tool");
        move(item, "call_id", turn, "tool_call_id");
        move(item, "output", turn, "content");
    } else if (strcmp(type, "reasoning") == 0) {
        cJSON *part = cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(item, "content"), 0);
        move(part, "text", add_turn(self, "assistant"), "reasoning_content");
    } else {
        MLPC_FAIL_IF(*type != '\0' && strcmp(type, "message") != 0, error, MLPC_ERROR_INPUT,
                     "\"input\" has an item of the type \"%.80s\"; send only messages, reasoning, "
                     "function calls and their outputs",
                     type);
        cJSON *turn = mlpc_field_is(item, "role", "assistant")
                          ? answer_without(self, "content", "tool_calls")
                          : add_turn(self, mlpc_field_text(item, "role"));
        move(item, "content", turn, "content");
    }
    return MLPC_OK;
}

static mlpc_status translate_input(cJSON *root, mlpc_error *error) {
    cJSON *input = cJSON_GetObjectItemCaseSensitive(root, "input");
    MLPC_FAIL_IF(!mlpc_json_has_content(input) || !(cJSON_IsString(input) || cJSON_IsArray(input)),
                 error, MLPC_ERROR_INPUT,
                 "\"input\" must be a string, or a list such as [{\"role\": \"user\", \"content\": "
                 "\"Hi\"}]");
    cJSON_DeleteItemFromObjectCaseSensitive(root, "messages");
    conversation self = {.messages = mlpc_json_put_array(root, "messages")};
    if (mlpc_json_has_content(mlpc_json_get(root, "instructions"))) {
        move(root, "instructions", add_turn(&self, "system"), "content");
    }
    if (cJSON_IsString(input)) {
        move(root, "input", add_turn(&self, "user"), "content");
        return MLPC_OK;
    }
    for (cJSON *item = input->child; item != NULL; item = item->next) {
        MLPC_TRY(add_item(&self, item, error));
    }
    return MLPC_OK;
}

static const cJSON *copy_echoed(mlpc_pool *pool, const cJSON *root) {
    static const char *const keys[] = {
        "instructions", "max_output_tokens", "metadata", "temperature", "text", "top_p"};
    cJSON *echoed = mlpc_json_new(pool);
    for (size_t index = 0; index < MLPC_COUNT(keys); index++) {
        mlpc_json_put_copy(echoed, keys[index], mlpc_json_get(root, keys[index]));
    }
    const cJSON *tools = mlpc_json_get(root, "tools");
    const cJSON *choice = mlpc_json_get(root, "tool_choice");
    mlpc_json_put_copy(echoed, "tools", tools != NULL ? tools : &(cJSON){.type = cJSON_Array});
    mlpc_json_put_copy(
        echoed, "tool_choice",
        choice != NULL ? choice : &(cJSON){.type = cJSON_String, .valuestring = (char *)"auto"});
    mlpc_json_put_bool(echoed, "parallel_tool_calls",
                       !cJSON_IsFalse(mlpc_json_get(root, "parallel_tool_calls")));
    return echoed;
}

mlpc_status mlpc_translate_response_fields(mlpc_pool *pool, cJSON *root, mlpc_api_request *request,
                                           mlpc_error *error) {
    request->echoed = copy_echoed(pool, root);
    MLPC_TRY(
        mlpc_field_whole(root, "max_output_tokens", 1, SIZE_MAX, &request->max_new_tokens, error));
    cJSON_DeleteItemFromObjectCaseSensitive(root, "max_output_tokens");
    cJSON *text = cJSON_GetObjectItemCaseSensitive(root, "text");
    move(text, "verbosity", root, "verbosity");
    move(text, "format", root, "response_format");
    cJSON *format = cJSON_GetObjectItemCaseSensitive(root, "response_format");
    if (mlpc_field_is(format, "type", "json_schema") && mlpc_json_get(format, "schema") != NULL) {
        move(format, "schema", mlpc_json_put_object(format, "json_schema"), "schema");
    }
    cJSON *choice = cJSON_GetObjectItemCaseSensitive(root, "tool_choice");
    if (mlpc_field_is(choice, "type", "function")) {
        move(choice, "name", mlpc_json_put_object(choice, "function"), "name");
    }
    move(cJSON_GetObjectItemCaseSensitive(root, "reasoning"), "effort", root, "reasoning_effort");
    cJSON_DeleteItemFromObjectCaseSensitive(root, "reasoning");
    MLPC_TRY(translate_input(root, error));
    /* A put that failed has spoiled its parent, which printing finds. */
    mlpc_json_print(pool, root, false);
    return mlpc_pool_check(pool, error);
}
