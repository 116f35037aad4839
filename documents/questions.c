/* Documents that are made of a question from the command line and of image files. */
#include <string.h>

#include "documents/documents.h"
#include "documents/images.h"

typedef struct walk {
    const char *question;
    mlpc_document_visitor visit;
    void *context;
    size_t images;
    size_t others;
} walk;

static mlpc_status ask(const walk *work, const char *path, mlpc_names images, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    mlpc_image_file *files = MLPC_NEW(&pool, mlpc_image_file, images.count);
    MLPC_TRY(mlpc_pool_check(&pool, error));
    for (size_t index = 0; index < images.count; index++) {
        files[index].name = images.items[index];
    }
    mlpc_document document = {.path = path,
                              .line = work->images + 1,
                              .form = MLPC_DOCUMENT_TEXT,
                              .text = {work->question, strlen(work->question)},
                              .images = files,
                              .image_count = images.count};
    MLPC_TRY(mlpc_document_finish_images(&pool, NULL, &document, error));
    return work->visit(work->context, &document, error);
}

mlpc_status mlpc_question_visit(const char *question, mlpc_names images,
                                mlpc_document_visitor visit, void *context, mlpc_error *error) {
    return ask(&(walk){question, visit, context, 0, 0}, MLPC_QUESTION_PATH, images, error);
}

bool mlpc_path_holds_images(const char *path) {
    return mlpc_path_is_folder(path) || mlpc_is_image_name(path);
}

/* Hidden files are the system's own, such as the "._photo.jpg" of a Mac. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the folders, whose paths have a limit
static mlpc_status walk_path(mlpc_pool *pool, walk *work, const char *root, const char *path,
                             mlpc_error *error) {
    if (!mlpc_path_is_folder(path)) {
        const bool is_image = mlpc_is_image_name(path);
        MLPC_TRY(is_image ? ask(work, root, (mlpc_names){&path, 1}, error) : MLPC_OK);
        ++*(is_image ? &work->images : &work->others);
        return MLPC_OK;
    }
    mlpc_names names;
    MLPC_TRY(mlpc_folder_list(pool, path, &names, error));
    for (size_t index = 0; index < names.count; index++) {
        const char *inner =
            mlpc_pool_format(pool, "%s", mlpc_path_join(path, names.items[index]).text);
        MLPC_TRY(mlpc_pool_check(pool, error));
        const bool leads_back = mlpc_path_is_folder(inner) && mlpc_path_lies_within(path, inner);
        MLPC_TRY(names.items[index][0] == '.' || leads_back
                     ? MLPC_OK
                     : walk_path(pool, work, root, inner, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_image_folder_read(const char *path, const char *question,
                                   const mlpc_progress *progress, mlpc_document_visitor visit,
                                   void *context, mlpc_error *error) {
    walk work = {question, visit, context, 0, 0};
    MLPC_SCOPED_POOL pool = {0};
    MLPC_TRY(walk_path(&pool, &work, path, path, error));
    MLPC_FAIL_IF(
        work.images == 0, error, MLPC_ERROR_INPUT,
        "%s: is a folder with no images; give one with PNG or JPEG files, or a file of documents",
        path);
    if (work.others > 0) {
        mlpc_progress_note(progress, "%s: leaving out %zu files that are not images", path,
                           work.others);
    }
    return MLPC_OK;
}
