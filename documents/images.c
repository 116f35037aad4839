#include "documents/images.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/files.h"
#include "base/unicode.h"
#include "documents/fields.h"
#include "formats/json.h"

#define TAG "<image>"
#define BASE64 ";base64,"
#define FILE_SCHEME "file://"

static bool decode_base64(mlpc_pool *pool, const char *text, mlpc_image_file *file) {
    const size_t length = strlen(text);
    unsigned char *bytes = MLPC_NEW(pool, unsigned char, length);
    EVP_ENCODE_CTX *context = bytes != NULL && length <= INT32_MAX ? EVP_ENCODE_CTX_new() : NULL;
    if (context == NULL) {
        pool->failed |= length <= INT32_MAX;
        return false;
    }
    int size = 0;
    int last = 0;
    EVP_DecodeInit(context);
    const bool is_valid =
        EVP_DecodeUpdate(context, bytes, &size, (const unsigned char *)text, (int)length) >= 0 &&
        EVP_DecodeFinal(context, bytes + size, &last) >= 0;
    EVP_ENCODE_CTX_free(context);
    *file = (mlpc_image_file){"its data: URL", bytes, (size_t)size + (size_t)last};
    return is_valid;
}

static const char *locate(mlpc_pool *pool, const char *reference, const char *source,
                          mlpc_image_file *file) {
    if (mlpc_starts_with(reference, "data:")) {
        const char *text = strstr(reference, BASE64);
        return text != NULL && decode_base64(pool, text + strlen(BASE64), file)
                   ? NULL
                   : "a data: URL that is not base64";
    }
    reference += mlpc_starts_with(reference, FILE_SCHEME) ? strlen(FILE_SCHEME) : 0;
    if (strstr(reference, "://") != NULL) {
        return "an image on the web; download it, and give its path";
    }
    const bool is_relative = reference[0] != '/' && strchr(source, '/') != NULL;
    mlpc_path path = is_relative ? mlpc_path_join(mlpc_path_parent(source).text, reference)
                                 : mlpc_path_format("%s", reference);
    /* A file that was written on Windows. */
    const bool is_found = mlpc_path_exists(path.text);
    for (char *slash = strchr(path.text, '\\'); !is_found && slash != NULL;
         slash = strchr(slash, '\\')) {
        *slash = '/';
    }
    *file = (mlpc_image_file){.name = mlpc_pool_format(pool, "%s", path.text)};
    return NULL;
}

const char *mlpc_document_add_image(mlpc_pool *pool, const char *reference,
                                    mlpc_document *document) {
    enum { MAX_IMAGES = 1024 };
    const size_t count = document->image_count;
    if (count == MAX_IMAGES) {
        return "more than 1,024 images";
    }
    mlpc_image_file *files = MLPC_NEW(pool, mlpc_image_file, count + 1);
    if (files == NULL) {
        return NULL;
    }
    for (size_t index = 0; index < count; index++) {
        files[index] = document->images[index];
    }
    document->images = files;
    document->image_count++;
    return locate(pool, reference, document->path, &files[count]);
}

const char *mlpc_image_reference(const cJSON *value) {
    static const char *const keys[] = {"image_url", "image", "url", "path"};
    for (size_t index = 0; index < MLPC_COUNT(keys) && cJSON_IsObject(value); index++) {
        value =
            mlpc_json_get(value, keys[index]) != NULL ? mlpc_json_get(value, keys[index]) : value;
    }
    return cJSON_GetStringValue(value);
}

const char *mlpc_document_add_images(mlpc_pool *pool, const cJSON *value, mlpc_document *document) {
    const char *reason = NULL;
    for (const cJSON *item = cJSON_IsArray(value) ? value->child : value;
         item != NULL && reason == NULL; item = item == value ? NULL : item->next) {
        const char *reference = mlpc_image_reference(item);
        reason = reference != NULL ? mlpc_document_add_image(pool, reference, document)
                                   : "an image that is neither a path nor a data: URL";
    }
    return reason;
}

const cJSON *mlpc_record_images(const cJSON *record) {
    for (const cJSON *member = record->child; member != NULL; member = member->next) {
        if ((mlpc_column_matches(member->string, "image") ||
             mlpc_column_matches(member->string, "images")) &&
            mlpc_json_has_content(member)) {
            return member;
        }
    }
    return NULL;
}

static size_t count_in(const mlpc_message *turns, size_t count, const char *wanted) {
    size_t found = 0;
    for (const mlpc_message *turn = turns; turn < turns + count; turn++) {
        const char *end = turn->content.bytes + turn->content.size;
        for (const char *next = turn->content.bytes;
             (next = memmem(next, (size_t)(end - next), wanted, strlen(wanted))) != NULL; next++) {
            found++;
        }
    }
    return found;
}

static mlpc_text mark(mlpc_pool *pool, mlpc_text text, size_t leading, bool replaces_tags) {
    char *bytes = MLPC_NEW(pool, char, leading + text.size + 1);
    if (bytes == NULL) {
        return text;
    }
    memset(bytes, MLPC_IMAGE_MARK, leading);
    size_t size = leading;
    for (size_t index = 0; index < text.size; size++) {
        const bool is_tag = replaces_tags && mlpc_starts_with(text.bytes + index, TAG);
        bytes[size] = (char)(is_tag ? MLPC_IMAGE_MARK : text.bytes[index]);
        index += is_tag ? strlen(TAG) : 1;
    }
    return (mlpc_text){bytes, size};
}

static const char *place_images(mlpc_pool *pool, mlpc_document *document) {
    const bool is_text = document->form == MLPC_DOCUMENT_TEXT;
    if (!is_text && document->form != MLPC_DOCUMENT_MESSAGES) {
        return NULL;
    }
    const mlpc_message question = {"user", .content = document->text};
    const mlpc_message *turns = is_text ? &question : document->messages;
    const size_t count = is_text ? 1 : document->message_count;
    const size_t marks = count_in(turns, count, (char[]){MLPC_IMAGE_MARK, '\0'});
    if (marks > 0 || document->image_count == 0) {
        return marks == document->image_count
                   ? NULL
                   : "more or fewer images than its turns have places for";
    }
    const bool has_tags = count_in(turns, count, TAG) == document->image_count;
    mlpc_message *marked = MLPC_NEW(pool, mlpc_message, count);
    size_t unplaced = has_tags ? 0 : document->image_count;
    for (size_t index = 0; marked != NULL && index < count; index++) {
        const size_t leading = strcmp(turns[index].role, "user") == 0 ? unplaced : 0;
        marked[index] = turns[index];
        marked[index].content = mark(pool, turns[index].content, leading, has_tags);
        unplaced -= leading;
    }
    document->messages = is_text ? NULL : marked;
    document->text = is_text && marked != NULL ? marked->content : document->text;
    return unplaced == 0 ? NULL : "a conversation with no question";
}

mlpc_status mlpc_document_finish_images(mlpc_pool *pool, const char *reason,
                                        mlpc_document *document, mlpc_error *error) {
    reason = reason != NULL ? reason : place_images(pool, document);
    if (reason != NULL) {
        mlpc_document_set_unusable(document, reason);
    }
    return mlpc_pool_check(pool, error);
}
