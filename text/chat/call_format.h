/* How a model writes calls of tools. */
#ifndef MLPC_TEXT_CHAT_CALL_FORMAT_H
#define MLPC_TEXT_CHAT_CALL_FORMAT_H

#define MLPC_TOOL_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

/*     opening NAME middle ARGUMENTS { between NAME middle ARGUMENTS } closing
 *
 * The arguments are a JSON object or, if there is a `key_opening`, any number of
 *
 *     key_opening KEY value_opening VALUE value_closing
 *
 * in which a string stands bare, and any other value is JSON. */
typedef struct mlpc_call_format {
    const char *opening;
    const char *middle;
    const char *between; /* NULL if an answer has only one call */
    const char *closing;
    const char *key_opening;
    const char *value_opening;
    const char *value_closing;
} mlpc_call_format;

#endif
