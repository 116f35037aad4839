/* Reads delimited text a row at a time, on libcsv. */
#ifndef MLPC_DOCUMENTS_ROWS_H
#define MLPC_DOCUMENTS_ROWS_H

#include <csv.h>

#include "base/buffer.h"
#include "documents/cursor.h"

typedef struct mlpc_dialect {
    char delimiter;
    bool ignores_quotes; /* a quote is a character like any other */
    bool trims_spaces;   /* spaces around a cell, outside its quotes, are layout */
    bool is_one_column;  /* a line is one cell, unless it is quoted as one or as a row of several */
} mlpc_dialect;

typedef struct mlpc_rows {
    /* The current row. */
    mlpc_cursor start;
    size_t width;  /* 0 after the last row */
    size_t filled; /* cells that are not blank */

    bool saw_bare_quote; /* inside a cell that did not begin with one */
    mlpc_dialect dialect;
    mlpc_cursor cursor;
    struct csv_parser parser;
    mlpc_buffer cells;   /* each followed by a NUL */
    mlpc_buffer offsets; /* size_t [width], into `cells` */
    bool row_ended;
} mlpc_rows;

/* Every open needs a close. */
void mlpc_rows_open(mlpc_rows *rows, mlpc_cursor cursor, mlpc_dialect dialect);
void mlpc_rows_close(mlpc_rows *rows);

/* Moves to the next row that is not wholly blank. Broken quoting is MLPC_ERROR_INPUT. */
mlpc_status mlpc_rows_next(mlpc_rows *rows, mlpc_error *error);

/* A cell of the current row, with a NUL after it. Empty beyond the row's width. */
mlpc_text mlpc_rows_cell(const mlpc_rows *rows, size_t index);

#endif
