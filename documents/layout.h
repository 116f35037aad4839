/* Works out how a table was saved: its delimiter, its quoting and where its header is. */
#ifndef MLPC_DOCUMENTS_LAYOUT_H
#define MLPC_DOCUMENTS_LAYOUT_H

#include "documents/rows.h"

typedef struct mlpc_layout {
    mlpc_dialect dialect;
    mlpc_cursor header;
    size_t title_count; /* rows above the header */
    size_t width;       /* 0 if no row could be read */

    /* The evidence for it. */
    bool has_field;        /* the header has the column that is wanted */
    bool looks_like_names; /* its cells are short and unlike sentences */
    bool rows_agree;       /* most rows below it have its width */
    bool is_prose;         /* a space follows a comma in it */
    bool may_be_data;      /* it may only happen to hold a usual name, and --column is not given */
} mlpc_layout;

/* The likeliest layout, judged by the first rows. `column` may be NULL. The `preferred` delimiter
 * wins where the rows leave a choice, as with a single column. */
mlpc_status mlpc_layout_guess(mlpc_cursor text, const char *column, char preferred,
                              mlpc_layout *layout, mlpc_error *error);

/* Spreadsheets quote tab-separated cells and most other programs do not. Reads the whole table
 * both ways to set `dialect.ignores_quotes`, and refuses one that is sound either way. */
mlpc_status mlpc_layout_settle_quotes(mlpc_layout *layout, mlpc_error *error);

/* Under a header of one cell, programs leave delimiters unquoted. Reads the rows below it to set
 * `is_one_column`, unless they are a grid of their own, as under a title or a header that is short.
 */
mlpc_status mlpc_layout_settle_one_column(mlpc_cursor text, mlpc_dialect *dialect,
                                          mlpc_error *error);

#endif
