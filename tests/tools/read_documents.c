/* Prints a file's documents, one JSON object a line.
 *   read_documents [--column NAME] [--group-by NAME] [--encoding NAME] [--lines] FILE
 * Notes and errors go to standard error. Unusable input exits with 2, other failures with 3. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "documents/documents.h"
#include "formats/json.h"

/* Not cJSON, which cannot print a NUL. */
static void print_string(mlpc_text text) {
    putchar('"');
    for (size_t index = 0; index < text.size; index++) {
        const unsigned char byte = (unsigned char)text.bytes[index];
        if (text.bytes[index] == MLPC_IMAGE_MARK) {
            printf("<image>");
        } else if (byte < ' ' || byte == '"' || byte == '\\') {
            printf("\\u%04x", byte);
        } else {
            putchar(byte);
        }
    }
    putchar('"');
}

static void print_member(const char *key, const cJSON *value) {
    MLPC_SCOPED_POOL pool = {0};
    if (value != NULL && !cJSON_IsNull(value)) {
        printf(", \"%s\": %s", key, mlpc_json_print(&pool, value, false));
    }
}

static void print_messages(const mlpc_document *document) {
    printf("\"messages\": [");
    for (size_t index = 0; index < document->message_count; index++) {
        const mlpc_message *message = &document->messages[index];
        printf("%s{\"role\": ", index > 0 ? ", " : "");
        print_string((mlpc_text){message->role, strlen(message->role)});
        printf(", \"content\": ");
        print_string(message->content);
        if (message->reasoning.bytes != NULL) {
            printf(", \"reasoning_content\": ");
            print_string(message->reasoning);
        }
        for (const cJSON *member = message->details != NULL ? message->details->child : NULL;
             member != NULL; member = member->next) {
            print_member(member->string, member);
        }
        putchar('}');
    }
    putchar(']');
    print_member("tools", document->extras.tools);
    print_member("chat_template_kwargs", document->extras.variables);
}

static void print_tokens(const mlpc_document *document) {
    printf("\"input_ids\": [");
    for (size_t index = 0; index < document->token_count; index++) {
        printf("%s%d", index > 0 ? ", " : "", document->tokens[index]);
    }
    putchar(']');
}

static mlpc_status print_document(void *context, const mlpc_document *document, mlpc_error *error) {
    const bool *shows_lines = context;
    putchar('{');
    switch (document->form) {
    case MLPC_DOCUMENT_TEXT:
        printf("\"text\": ");
        print_string(document->text);
        break;
    case MLPC_DOCUMENT_MESSAGES:
        print_messages(document);
        break;
    case MLPC_DOCUMENT_TOKENS:
        print_tokens(document);
        break;
    case MLPC_DOCUMENT_UNUSABLE:
        printf("\"unusable\": ");
        print_string((mlpc_text){document->reason, strlen(document->reason)});
        break;
    }
    if (document->group.size > 0) {
        printf(", \"group\": ");
        print_string(document->group);
    }
    if (document->author != NULL) {
        printf(", \"author\": ");
        print_string((mlpc_text){document->author, strlen(document->author)});
    }
    if (document->is_cut) {
        printf(", \"is_cut\": true");
    }
    if (*shows_lines) {
        printf(", \"line\": %zu", document->line);
    }
    return puts("}") < 0 ? mlpc_fail_errno(error, "standard output", "write") : MLPC_OK;
}

static void print_note(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "note: %s\n", message);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"column", required_argument, NULL, 'c'},
                                            {"group-by", required_argument, NULL, 'g'},
                                            {"encoding", required_argument, NULL, 'e'},
                                            {"lines", no_argument, NULL, 'l'},
                                            {0}};
    mlpc_document_fields fields = {0};
    bool shows_lines = false;
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option != '?') {
        fields.column = option == 'c' ? optarg : fields.column;
        fields.group_by = option == 'g' ? optarg : fields.group_by;
        fields.encoding = option == 'e' ? optarg : fields.encoding;
        shows_lines |= option == 'l';
    }
    if (option == '?' || optind != argc - 1) {
        fputs("usage: read_documents [--column NAME] [--group-by NAME] [--encoding NAME] [--lines] "
              "FILE\n",
              stderr);
        return 2;
    }
    const mlpc_progress progress = {.note = print_note};
    mlpc_error error;
    const mlpc_status status =
        mlpc_documents_read(argv[optind], &fields, &progress, print_document, &shows_lines, &error);
    if (status != MLPC_OK) {
        fprintf(stderr, "error: %s\n", error.message);
        return mlpc_is_system_failure(status) ? 3 : 2;
    }
    return fflush(stdout) == 0 ? 0 : 3;
}
