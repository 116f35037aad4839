/* locate_model MODEL [REVISION]
 * Prints what mlpc_hub_locate found and said, as one JSON object, and exits with its status. */
#include <stdio.h>

#include "formats/json.h"
#include "hub/hub.h"

enum { EXIT_DRIVER_FAILED = 100 };

typedef struct transcript {
    cJSON *updates;
    cJSON *notes;
} transcript;

static void record_update(void *context, const char *task, const char *unit, size_t done,
                          size_t total) {
    cJSON *update = mlpc_json_put_object(((transcript *)context)->updates, NULL);
    mlpc_json_put_string(update, "task", task);
    mlpc_json_put_string(update, "unit", unit);
    mlpc_json_put_size(update, "done", done);
    mlpc_json_put_size(update, "total", total);
}

static void record_note(void *context, const char *message) {
    mlpc_json_put_string(((transcript *)context)->notes, NULL, message);
}

int main(int count, char **arguments) {
    if (count != 2 && count != 3) {
        fputs("usage: locate_model MODEL [REVISION]\n", stderr);
        return EXIT_DRIVER_FAILED;
    }
    mlpc_pool pool = {0};
    cJSON *report = mlpc_json_new(&pool);
    transcript heard = {mlpc_json_put_array(report, "updates"),
                        mlpc_json_put_array(report, "notes")};
    const mlpc_progress progress = {record_update, record_note, &heard};
    mlpc_model_location location;
    mlpc_error error = {0};
    const mlpc_status status =
        mlpc_hub_locate(arguments[1], arguments[2], NULL, &progress, &location, &error);

    mlpc_json_put_string(report, "error", error.message);
    mlpc_json_put_string(report, "folder", location.folder.text);
    mlpc_json_put_string(report, "name", location.name.text);
    mlpc_json_put_string(report, "commit", location.commit);
    const char *text = mlpc_json_print(&pool, report, false);
    const bool printed = text != NULL && puts(text) >= 0;
    mlpc_pool_clear(&pool);
    return printed ? (int)status : EXIT_DRIVER_FAILED;
}
