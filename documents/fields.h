/* The names of columns and JSON members: which to look for, and how loosely. */
#ifndef MLPC_DOCUMENTS_FIELDS_H
#define MLPC_DOCUMENTS_FIELDS_H

#include "documents/document.h"

#define MLPC_USUAL_FIELDS "text, prompt, question, messages or input_ids"
enum { MLPC_USUAL_FIELD_COUNT = 5 };

/* The name to try at `rank`, best first: `column` alone or, if that is NULL, the usual names.
 * NULL after the last. */
const char *mlpc_column_candidate(const char *column, size_t rank);

/* Ignores case and surrounding space, and takes space, hyphen and underscore as one. */
bool mlpc_column_matches(const char *name, const char *wanted);

/* The rank of the candidate that `name` matches, or SIZE_MAX. */
size_t mlpc_column_rank(const char *name, const char *column);

/* Whether the first cell of a table's only column is surely a name, and so no document. */
bool mlpc_column_names_text(const char *name);

/* Finds `wanted` among names offered one by one. An exact match beats loose ones. */
typedef struct mlpc_column_search {
    const char *wanted;
    size_t match_count; /* above 1, the choice is ambiguous */
    bool is_exact;
} mlpc_column_search;

/* True if `name` is the best match so far. */
bool mlpc_column_offer(mlpc_column_search *search, const char *name);

/* Names for a message, quoted and shortened. Start with `{0}`. */
typedef struct mlpc_column_list {
    char text[400];
    bool is_full;
} mlpc_column_list;

/* Does nothing for a name that is there already. */
void mlpc_column_list_add(mlpc_column_list *list, const char *name);

#endif
